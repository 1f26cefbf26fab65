"""The body of every type of event. Type names and fields are part of the stored format."""

from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct


class Body(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Each body repeats the names that it belongs to, so it makes sense when its neighbours are gone."""

    TYPE: ClassVar[str]
    SCHEMA: ClassVar[int] = 1
    # The kind of stream that the event goes to, and the field that names the stream.
    STREAM: ClassVar[tuple[str, str]]

    # The fields that hold content, in which secrets are masked. Names and keys never are.
    MASKED: ClassVar[tuple[str, ...]] = ()
    # Those of them that a program reads back as its own state. Their secrets are sealed, and not destroyed.
    SEALED: ClassVar[tuple[str, ...]] = ()

    user: str | None = None
    masked: tuple[str, ...] = ()  # The kinds of secret that were found.
    sealed: str | None = None  # What the masks in the SEALED fields stand for, encrypted.

    @classmethod
    def upcast(cls, schema: int, fields: dict[str, Any]) -> dict[str, Any]:
        """Turn the fields of `schema` into those of the next. A class that raises SCHEMA overrides this."""
        raise ValueError(f"{cls.TYPE} never had a schema {schema}")


class Removed(Body, frozen=True, kw_only=True):
    """What a fold gets in place of a body that is no longer in the log."""


class ConversationBody(Body, frozen=True, kw_only=True):
    """`shared` says that `user` only writes here. Each event says so, since an erasure can leave any as the first.

    `author` is a guest who wrote the event in the owner's conversation. It is then both users' to forget.
    """

    STREAM = ("conversation", "conversation")
    conversation: str
    shared: bool = False
    author: str | None = None


def owner_of(body: Body) -> str | None:
    """Whose conversation it is, if this is its first event."""
    return None if isinstance(body, ConversationBody) and body.shared else body.user


class MessageAdded(ConversationBody, frozen=True, kw_only=True):
    """`repeats` is the event that first stored this message, if it was stored again after a rewind."""

    TYPE = "message.added"
    MASKED = ("message", "metadata")
    message: dict[str, Any]
    time: datetime | None = None
    metadata: dict[str, Any] | None = None
    pin: str | None = None
    repeats: int | None = None


class StateMessageAdded(MessageAdded, frozen=True, kw_only=True):
    """How a framework's adapter writes a `message.added`, which it will hand back as the program's state."""

    SEALED = MessageAdded.MASKED


class NoteAdded(ConversationBody, frozen=True, kw_only=True):
    TYPE = "note.added"
    MASKED = ("data",)
    data: dict[str, Any]
    time: datetime | None = None
    repeats: int | None = None


class MessagePinned(ConversationBody, frozen=True, kw_only=True):
    """Without a `place`, it takes the pin away."""

    TYPE = "message.pinned"
    target: int
    place: str | None = None


class SummaryAdded(ConversationBody, frozen=True, kw_only=True):
    TYPE = "summary.added"
    MASKED = ("message",)
    message: dict[str, Any]
    first: int
    last: int


class ConversationForked(ConversationBody, frozen=True, kw_only=True):
    """`parent` holds the event `at`, as its version `at_version`. `root` names the whole tree.

    `all_of` is the conversation that was forked whole, if no event was named. `holds` names the events that a rewind
    of the parent left to this fork, and which are erased with it.
    """

    TYPE = "conversation.forked"
    parent: str
    root: str
    at: int
    at_version: int
    all_of: str | None = None
    holds: tuple[tuple[int, int], ...] = ()


class ConversationRewound(ConversationBody, frozen=True, kw_only=True):
    """The messages and notes in `abandons` are no longer part of the history. `messages` counts its own that are."""

    TYPE = "conversation.rewound"
    abandons: list[tuple[int, int]]
    messages: int


class ConversationDescribed(ConversationBody, frozen=True, kw_only=True):
    TYPE = "conversation.described"
    MASKED = ("metadata",)
    metadata: dict[str, Any]


class ConversationClosed(ConversationBody, frozen=True, kw_only=True):
    TYPE = "conversation.closed"


class ContextSupplied(Body, frozen=True, kw_only=True):
    """What a model was given: ranges of messages, and summaries, in order, from the history up to `upto`.

    The last three fields name the messages that were not sent as they are stored: see `decisions/turns.py`.
    """

    TYPE = "context.supplied"
    STREAM = ("context", "conversation")
    conversation: str
    upto: int
    budget: int
    tokens: int
    ranges: list[tuple[int, int]]
    digest: str
    joined: tuple[int, ...] = ()
    without_thinking: tuple[tuple[int, int], ...] = ()
    without_id: tuple[int, ...] = ()


class ReplyBody(Body, frozen=True, kw_only=True):
    """`chunks` counts those saved so far, this event's included."""

    STREAM = ("reply", "address")
    conversation: str
    reply: str
    chunks: int
    author: str | None = None

    @property
    def address(self) -> str:
        return reply_address(self.conversation, self.reply)


def reply_address(conversation: str, reply: str) -> str:
    return f"{len(conversation)}:{conversation}:{reply}"


class ReplyProgressed(ReplyBody, frozen=True, kw_only=True):
    alive_until: datetime


class ReplyStarted(ReplyProgressed, frozen=True, kw_only=True):
    """Also written on resuming, which fences the earlier writer off."""

    TYPE = "reply.started"
    role: str


class ReplyChunk(ReplyProgressed, frozen=True, kw_only=True):
    TYPE = "reply.chunk"
    text: str


class ReplyEnded(ReplyBody, frozen=True, kw_only=True):
    TYPE = "reply.ended"
    MASKED = ("reason",)
    status: str
    reason: str | None = None


class RunBody(Body, frozen=True, kw_only=True):
    STREAM = ("run", "run")
    run: str


class RunStarted(RunBody, frozen=True, kw_only=True):
    TYPE = "run.started"
    conversation: str | None = None


class StepCompleted(RunBody, frozen=True, kw_only=True):
    TYPE = "step.completed"
    MASKED = ("result",)
    SEALED = ("result",)
    step: str
    digest: str
    result: Any = None


class StepFailed(RunBody, frozen=True, kw_only=True):
    TYPE = "step.failed"
    MASKED = ("error",)
    step: str
    error: str


class RunCheckpointed(RunBody, frozen=True, kw_only=True):
    TYPE = "run.checkpointed"
    MASKED = ("state",)
    SEALED = ("state",)
    state: Any = None


class RunResumed(RunBody, frozen=True, kw_only=True):
    TYPE = "run.resumed"
    checkpoint: int


class RunCalled(RunBody, frozen=True, kw_only=True):
    """Points from a run to an effect's stream."""

    TYPE = "run.called"
    key: str


class RunLeased(RunBody, frozen=True, kw_only=True):
    TYPE = "run.leased"
    owner: str
    token: str
    until: datetime


class RunReleased(RunBody, frozen=True, kw_only=True):
    TYPE = "run.released"


class RunEnded(RunBody, frozen=True, kw_only=True):
    TYPE = "run.ended"
    MASKED = ("result", "reason")
    SEALED = ("result",)
    status: str
    result: Any = None
    reason: str | None = None


class EffectBody(Body, frozen=True, kw_only=True):
    STREAM = ("effect", "key")
    key: str
    provider: str
    tool: str | None = None
    record: str | None = None
    run: str | None = None
    conversation: str | None = None


class EffectRequested(EffectBody, frozen=True, kw_only=True):
    TYPE = "effect.requested"
    MASKED = ("arguments",)
    arguments: dict[str, Any]
    digest: str
    needs_approval: bool


class ApprovalRequested(EffectBody, frozen=True, kw_only=True):
    TYPE = "approval.requested"
    MASKED = ("arguments",)
    arguments: dict[str, Any]
    digest: str
    expires_at: datetime | None = None


class ApprovalDecided(EffectBody, frozen=True, kw_only=True):
    approval_id: str
    by: str
    reason: str | None = None


class ApprovalGranted(ApprovalDecided, frozen=True, kw_only=True):
    TYPE = "approval.granted"
    MASKED = ("reason",)


class ApprovalDenied(ApprovalDecided, frozen=True, kw_only=True):
    TYPE = "approval.denied"
    MASKED = ("reason",)


class ApprovalExpired(EffectBody, frozen=True, kw_only=True):
    TYPE = "approval.expired"
    approval_id: str


class AttemptStarted(EffectBody, frozen=True, kw_only=True):
    TYPE = "attempt.started"
    attempt: int
    lease_until: datetime
    presence: str | None = None


class AttemptSucceeded(EffectBody, frozen=True, kw_only=True):
    TYPE = "attempt.succeeded"
    MASKED = ("result",)
    SEALED = ("result",)
    attempt: int
    result: Any = None


class AttemptFailed(EffectBody, frozen=True, kw_only=True):
    """This attempt certainly did nothing."""

    TYPE = "attempt.failed"
    MASKED = ("error",)
    attempt: int
    error: str


class AttemptUnknown(EffectBody, frozen=True, kw_only=True):
    """The caller has returned or died, and nobody knows what the provider did."""

    TYPE = "attempt.unknown"
    MASKED = ("error",)
    attempt: int
    error: str


class ReceiptFound(EffectBody, frozen=True, kw_only=True):
    TYPE = "receipt.found"
    MASKED = ("arguments", "result")
    SEALED = ("result",)
    id: str
    arguments: dict[str, Any] | None = None
    result: Any = None


class EffectSettled(EffectBody, frozen=True, kw_only=True):
    """Ends all doubt about the attempts so far, or only about `attempt`. Without `by`, the provider's lookup did."""

    TYPE = "effect.settled"
    MASKED = ("reason", "result")
    SEALED = ("result",)
    performed: bool
    reason: str
    by: str | None = None
    result: Any = None
    attempt: int | None = None


class EffectWithheld(EffectBody, frozen=True, kw_only=True):
    """It may have happened in a part of the log that was lost."""

    TYPE = "effect.held"
    reason: str


class EffectReleased(EffectBody, frozen=True, kw_only=True):
    TYPE = "effect.released"
    MASKED = ("reason",)
    by: str
    reason: str


class RecordBody(Body, frozen=True, kw_only=True):
    STREAM = ("record", "record")
    record: str


class RecordLinked(RecordBody, frozen=True, kw_only=True):
    """Points from a business record to an effect's stream."""

    TYPE = "record.linked"
    key: str


class RecordRepaired(RecordBody, frozen=True, kw_only=True):
    TYPE = "record.repaired"
    MASKED = ("before", "after")
    view: str
    before: Any = None
    after: Any = None


class FindingAcknowledged(Body, frozen=True, kw_only=True):
    TYPE = "finding.acknowledged"
    MASKED = ("reason",)
    STREAM = ("finding", "finding")
    finding: str
    by: str
    reason: str


class AggregateRecorded(Body, frozen=True, kw_only=True):
    """An event that an `eventsourcing` application saved through deedlog's recorder."""

    TYPE = "aggregate.recorded"
    SEALED = ("state",)
    STREAM = ("aggregate", "originator_id")
    originator_id: str
    originator_version: int
    topic: str
    state: bytes
    is_uuid: bool = False
