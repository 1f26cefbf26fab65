"""The bodies of requests. A field that is not known is refused, so that a misspelt one cannot pass unnoticed."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from deedlog.events.effect_terms import ApprovalTerms, Cap, Money
from deedlog.events.provider import ReceiptStatus

Name = Annotated[str, Meta(min_length=1, max_length=1024)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Seconds = Annotated[float, Meta(ge=0, le=10**9)]
Time = Annotated[datetime, Meta(tz=True)]
Object = dict[str, Any]


def seconds(span: timedelta) -> float:
    """A span as the API takes it. The largest value stands for "for ever"."""
    return min(span.total_seconds(), 10**9)


class RequestBody(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The base of every request's body."""


class MessageDetails(RequestBody, frozen=True, kw_only=True):
    """What is kept beside one message. With `is_note`, the object is stored as a note, which no model is shown."""

    time: Time | None = None
    metadata: Object | None = None
    pin: Literal["start", "end"] | None = None
    is_note: bool = False


class Append(RequestBody, frozen=True, kw_only=True):
    """`user` is whose conversation it is, for a token that is bound to none. `time` is when they were said.

    `details`, if given, has one entry for each message.
    """

    messages: Annotated[list[Object], Meta(min_length=1)]
    user: Name | None = None
    time: Time | None = None
    expected_version: Count | None = None
    details: list[MessageDetails] | None = None


class Describe(RequestBody, frozen=True, kw_only=True):
    """The metadata that replaces a conversation's earlier metadata."""

    metadata: Object


class Fork(RequestBody, frozen=True, kw_only=True):
    """The new conversation's id, and the last event that it shares."""

    id: Name
    at: Count | None = None


class Share(RequestBody, frozen=True, kw_only=True):
    """What a guest may do."""

    access: Literal["read", "write"]


class BuildContext(RequestBody, frozen=True, kw_only=True):
    """The most estimated tokens that a context may have."""

    budget: Count


class Pin(RequestBody, frozen=True, kw_only=True):
    """Where a pinned message stands in a context."""

    place: Literal["start", "end"] = "start"


class Summarize(RequestBody, frozen=True, kw_only=True):
    """`read_at` is the head of the log before you read the messages. It is needed if some have been erased."""

    summary: str | Object
    last: Count
    first: Count | None = None
    read_at: Count | None = None


class StartReply(RequestBody, frozen=True, kw_only=True):
    """A reply counts as abandoned after `abandon_after` seconds without text."""

    role: Name | None = None
    user: Name | None = None
    abandon_after: Seconds = 120


class AddText(RequestBody, frozen=True, kw_only=True):
    """More text of a reply, at the position that the last response gave."""

    position: str
    text: str


class FinishReply(RequestBody, frozen=True, kw_only=True):
    """`message` is for a reply that has more than its text, such as tool calls."""

    position: str
    text: str = ""
    message: Object | None = None


class Remark(RequestBody, frozen=True, kw_only=True):
    """A reason, which may be left out."""

    reason: str | None = None


class Justify(RequestBody, frozen=True, kw_only=True):
    """A reason, which is required."""

    reason: Annotated[str, Meta(min_length=1)]


class Remember(RequestBody, frozen=True, kw_only=True):
    """A fact to record."""

    text: Annotated[str, Meta(min_length=1)]
    user: Name | None = None
    topic: Name | None = None
    kind: Literal["fact", "preference", "ruled_out"] = "fact"
    importance: Annotated[float, Meta(ge=0, le=1)] | None = None
    sources: tuple[Count, ...] = ()
    conversation: Name | None = None
    since: Time | None = None
    expires: Time | None = None
    replaces: tuple[Count, ...] = ()


class Search(RequestBody, frozen=True, kw_only=True):
    """A query for recall. `after` is an earlier result's `next` or `previous`."""

    query: str
    user: Name | None = None
    conversation: Name | None = None
    all_users: bool = False
    limit: Count = 10
    on: Time | None = None
    history: bool = False
    at: Count | None = None
    after: str | None = None


class Forget(RequestBody, frozen=True, kw_only=True):
    """Give one of `user`, `conversation`, `seq` and `older_than`, which is in seconds.

    `keep_effects` keeps payments and other effects with their approvals. By default only `older_than` does.
    """

    user: Name | None = None
    conversation: Name | None = None
    seq: Count | None = None
    older_than: Annotated[float, Meta(ge=0, le=10**13)] | None = None
    keep_effects: bool | None = None
    reason: str | None = None
    dry_run: bool = False
    override_hold: bool = False


class InRun(RequestBody, frozen=True, kw_only=True):
    """A run starts with its first write, which fixes `conversation` and `user`. `lease` is from taking its lease."""

    conversation: Name | None = None
    user: Name | None = None
    lease: Name | None = None


class TakeLease(InRun, frozen=True, kw_only=True):
    """Who takes a run's lease, and for how many seconds."""

    owner: Name
    duration: Seconds = 60


class Step(InRun, frozen=True, kw_only=True):
    """Without `result`, it asks whether the step has been done."""

    step: Name
    args: tuple[Any, ...] = ()
    kwargs: Object | None = None
    result: Any | UnsetType = UNSET


class Checkpoint(InRun, frozen=True, kw_only=True):
    """A state to resume from."""

    state: Any


class Resume(InRun, frozen=True, kw_only=True):
    """`at` is the sequence number of a checkpoint. Without it, the newest one is taken."""

    at: Count | None = None


class End(InRun, frozen=True, kw_only=True):
    """How a run ended."""

    status: Literal["completed", "failed", "cancelled"]
    result: Any = None
    reason: str | None = None


class Submit(InRun, frozen=True, kw_only=True):
    """The workflow that a worker is to call, and its arguments."""

    workflow: Name
    arguments: Object = {}


class Undo(InRun, frozen=True, kw_only=True):
    """Why a run is undone."""

    reason: str | None = None


class Withdraw(Undo, frozen=True, kw_only=True):
    """The key of the effect whose approval is withdrawn, and why."""

    key: Name


class Approve(Remark, frozen=True, kw_only=True):
    """`arguments` are new values for those that the approval's rule makes editable."""

    arguments: Object = {}


class Switch(Remark, frozen=True, kw_only=True):
    """One tool, one provider, or with neither all effects."""

    tool: Name | None = None
    provider: Name | None = None


class ProviderTerms(RequestBody, frozen=True, kw_only=True):
    """A provider that the server knows by this name counts instead. `has_lookup` says that you can ask it."""

    name: Name
    has_lookup: bool = False
    key_lifetime: Seconds | None = None
    settle: Seconds = 60
    proves_absence: bool = True


class FoundReceipt(RequestBody, frozen=True, kw_only=True):
    """A provider's record that an effect happened."""

    id: Name
    arguments: Object | None = None
    result: Any = None
    status: ReceiptStatus = "succeeded"


class LookedUp(RequestBody, frozen=True, kw_only=True):
    """What the provider said when you asked it, after you were given `ticket`; or why it could not be asked."""

    ticket: str
    receipts: tuple[FoundReceipt, ...]
    error: Annotated[str, Meta(max_length=10_000)] | None = None


class Call(InRun, frozen=True, kw_only=True):
    """An attempt counts as in progress for `attempt_lease` seconds.

    `nonce` is random text, new for each request. Repeat it only to resend a request that got no answer. Never store
    it or derive it, since whoever repeats it is taken not to have acted.

    `rule` holds for any approval that the call needs, and is recorded with it. `undo` names the tool that compensates
    this one. While a run is undone, `undoes` is the key that this call compensates, and `only_resolves` asks only how
    the key's attempts ended.
    """

    key: Name
    tool: Name
    provider: ProviderTerms
    arguments: Object
    approval: bool = False
    approval_lifetime: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    record: Name | None = None
    attempt_lease: Seconds = 60
    lookup: LookedUp | None = None
    nonce: Annotated[str, Meta(min_length=16, max_length=256)] | None = None
    rule: ApprovalTerms = ApprovalTerms()
    exclude_requester: bool = False
    caps: Annotated[tuple[Cap, ...], Meta(max_length=32)] = ()
    money: Money | None = None
    undo: Name | None = None
    undoes: Name | None = None
    only_resolves: bool = False


class Outcome(RequestBody, frozen=True, kw_only=True):
    """Say "not_performed" only if it is certain that nothing happened outside, and "pending" if it is taken on."""

    outcome: Literal["succeeded", "pending", "not_performed", "unknown"]
    result: Any = None
    error: Annotated[str, Meta(max_length=10_000)] | None = None


class Settle(Justify, frozen=True, kw_only=True):
    """How an unknown outcome really ended."""

    performed: bool
    result: Any = None
    attempt: Count | None = None


class Reconcile(RequestBody, frozen=True, kw_only=True):
    """The options of a reconciliation."""

    repair: bool = False
    full: bool = False
    since: Time | None = None
    archives: bool = False


class Explain(RequestBody, frozen=True, kw_only=True):
    """Give `about`, which is a message's sequence number or some of its words, or else an effect's `key`."""

    about: Count | str | None = None
    conversation: Name | None = None
    context: Count | None = None
    key: Name | None = None


class FinishErasures(RequestBody, frozen=True, kw_only=True):
    """With `give_up`, a copy that cannot be cleared is named as beyond reach."""

    give_up: bool = False


class Unarchive(RequestBody, frozen=True, kw_only=True):
    """Without a `conversation`, all purged bodies come back."""

    conversation: Name | None = None


class Rebuild(RequestBody, frozen=True, kw_only=True):
    """Without `restart`, a rebuild goes on from where an earlier one was cut off."""

    views: tuple[Name, ...] = ()
    restart: bool = False


class Index(RequestBody, frozen=True, kw_only=True):
    """With `rebuild`, the search index is made anew."""

    rebuild: bool = False
