"""The bodies of events about conversations, runs and effects.

A body is the part of an event that holds its content. Type names and fields are part of the stored format, which
docs/format.md describes.
"""

from dataclasses import replace
from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct

from deedlog.events import retention
from deedlog.events.ranges import Pairs


class Body(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The base of every event's body.

    Each body repeats the names of its user, conversation or run, so that it still makes sense when the events around it
    have been erased.
    """

    TYPE: ClassVar[str]
    SCHEMA: ClassVar[int] = 1
    RETENTION: ClassVar[retention.Retention]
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

    def made_from(self, seq: int) -> Pairs:
        """The ranges of earlier events that this one, stored at `seq`, was made from. See `Retention.made_from`."""
        return []


class Removed(Body, frozen=True, kw_only=True):
    """The placeholder that a reader gets for a body that has been erased."""


class ConversationBody(Body, frozen=True, kw_only=True):
    """The base of the events in a conversation's own stream.

    `shared` says that `user` writes here but does not own the conversation. Every event says so, because an erasure can
    leave any event as the first. `author` is a guest who wrote the event in the owner's conversation. Forgetting either
    of the two erases it.
    """

    STREAM = ("conversation", "conversation")
    conversation: str
    shared: bool = False
    author: str | None = None


def owner_of(body: Body) -> str | None:
    """The user who owns a conversation, given the body of its first event."""
    return None if isinstance(body, ConversationBody) and body.shared else body.user


class MessageAdded(ConversationBody, frozen=True, kw_only=True):
    """A message was added to a conversation.

    `repeats` is the event that first stored this message, if it was stored again after a rewind.
    """

    TYPE = "message.added"
    RETENTION = retention.MESSAGE
    MASKED = ("message", "metadata")
    message: dict[str, Any]
    time: datetime | None = None
    metadata: dict[str, Any] | None = None
    pin: str | None = None
    repeats: int | None = None


class StateMessageAdded(MessageAdded, frozen=True, kw_only=True):
    """A `message.added` that a framework's adapter writes. The adapter hands it back, so its secrets are sealed."""

    SEALED = MessageAdded.MASKED


class NoteAdded(ConversationBody, frozen=True, kw_only=True):
    """Something that is not a message was recorded in a conversation, such as a line of an imported session."""

    TYPE = "note.added"
    RETENTION = retention.NOTE
    MASKED = ("data",)
    data: dict[str, Any]
    time: datetime | None = None
    repeats: int | None = None


class MessagePinned(ConversationBody, frozen=True, kw_only=True):
    """The message at `target` is to be in every context, at `place`. Without a `place`, its pin is removed."""

    TYPE = "message.pinned"
    RETENTION = replace(retention.OF_CONVERSATION, made_from="events")
    target: int
    place: str | None = None

    def made_from(self, seq: int) -> Pairs:
        return [(self.target, self.target)]


class SummaryAdded(ConversationBody, frozen=True, kw_only=True):
    """A summary was written, which stands in contexts for the messages `first` to `last`."""

    TYPE = "summary.added"
    RETENTION = replace(retention.MESSAGE, made_from="messages")
    MASKED = ("message",)
    message: dict[str, Any]
    first: int
    last: int

    def made_from(self, seq: int) -> Pairs:
        return [(self.first, self.last)]


class ConversationForked(ConversationBody, frozen=True, kw_only=True):
    """A conversation began as a fork, which shares its parent's history up to one event.

    `parent` holds the event `at`, as its version `at_version`. `root` names the whole tree.

    `all_of` is the conversation that was forked whole, if no event was named. `holds` names the events that a rewind of
    the parent left to this fork, and which are erased with it.
    """

    TYPE = "conversation.forked"
    RETENTION = retention.OF_CONVERSATION
    parent: str
    root: str
    at: int
    at_version: int
    all_of: str | None = None
    holds: tuple[tuple[int, int], ...] = ()


class ConversationRewound(ConversationBody, frozen=True, kw_only=True):
    """A conversation went back, because the session that it was imported from did.

    The messages and notes in `abandons` are no longer part of its history. `messages` counts its own messages that
    still are.
    """

    TYPE = "conversation.rewound"
    RETENTION = retention.OF_CONVERSATION
    abandons: list[tuple[int, int]]
    messages: int


class ConversationDescribed(ConversationBody, frozen=True, kw_only=True):
    """A conversation's metadata, such as its title, was replaced."""

    TYPE = "conversation.described"
    RETENTION = retention.OF_CONVERSATION
    MASKED = ("metadata",)
    metadata: dict[str, Any]


class ConversationClosed(ConversationBody, frozen=True, kw_only=True):
    """A conversation was marked as finished."""

    TYPE = "conversation.closed"
    RETENTION = retention.OF_CONVERSATION


class ContextSupplied(Body, frozen=True, kw_only=True):
    """What a model was given: ranges of messages, and summaries, in order, from the history up to `upto`.

    The last three fields name the messages that were not sent as they are stored: see `decisions/context_units.py`.
    """

    TYPE = "context.supplied"
    RETENTION = retention.FROM_MESSAGES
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

    def made_from(self, seq: int) -> Pairs:
        return self.ranges


class ReplyBody(Body, frozen=True, kw_only=True):
    """The base of the events of a streamed reply. `chunks` counts the chunks saved so far, with this event's."""

    STREAM = ("reply", "address")
    conversation: str
    reply: str
    chunks: int
    author: str | None = None

    @property
    def address(self) -> str:
        return reply_address(self.conversation, self.reply)


def reply_address(conversation: str, reply: str) -> str:
    """The name of a reply's stream. The length in front keeps two different pairs from giving one name."""
    return f"{len(conversation)}:{conversation}:{reply}"


class ReplyProgressed(ReplyBody, frozen=True, kw_only=True):
    """The base of a reply's events that show its writer is at work. After `alive_until` it counts as abandoned."""

    alive_until: datetime


class ReplyStarted(ReplyProgressed, frozen=True, kw_only=True):
    """A writer began a reply, or resumed one. An earlier writer can then add no more."""

    TYPE = "reply.started"
    RETENTION = retention.OF_WORK
    role: str


class ReplyChunk(ReplyProgressed, frozen=True, kw_only=True):
    """A piece of a reply's text was saved."""

    TYPE = "reply.chunk"
    RETENTION = replace(retention.OF_WORK, archived="by_age")
    text: str


class ReplyEnded(ReplyBody, frozen=True, kw_only=True):
    """A reply was completed or cancelled."""

    TYPE = "reply.ended"
    RETENTION = replace(retention.OF_WORK, made_from="events")
    MASKED = ("reason",)
    status: str
    reason: str | None = None

    def made_from(self, seq: int) -> Pairs:
        """A completed reply's message is the event just before its end."""
        return [(seq - 1, seq - 1)] if self.status == "completed" else []


class RunBody(Body, frozen=True, kw_only=True):
    """The base of the events in a run's own stream."""

    STREAM = ("run", "run")
    run: str


class RunStarted(RunBody, frozen=True, kw_only=True):
    """A run wrote for the first time."""

    TYPE = "run.started"
    RETENTION = retention.OF_WORK
    conversation: str | None = None


class StepCompleted(RunBody, frozen=True, kw_only=True):
    """A step returned. `digest` is that of its arguments, which a repeat must match."""

    TYPE = "step.completed"
    RETENTION = retention.RUN_STATE
    MASKED = ("result",)
    SEALED = ("result",)
    step: str
    digest: str
    result: Any = None


class StepFailed(RunBody, frozen=True, kw_only=True):
    """A step raised. It may be tried again."""

    TYPE = "step.failed"
    RETENTION = retention.OF_WORK
    MASKED = ("error",)
    step: str
    error: str


class RunCheckpointed(RunBody, frozen=True, kw_only=True):
    """A run saved a value to resume from."""

    TYPE = "run.checkpointed"
    RETENTION = retention.RUN_STATE
    MASKED = ("state",)
    SEALED = ("state",)
    state: Any = None


class RunResumed(RunBody, frozen=True, kw_only=True):
    """A run went on from the checkpoint at that sequence number."""

    TYPE = "run.resumed"
    RETENTION = retention.OF_WORK
    checkpoint: int


class RunCalled(RunBody, frozen=True, kw_only=True):
    """A run asked for the effect with this key. The effect's own events are in another stream."""

    TYPE = "run.called"
    RETENTION = retention.OF_WORK
    key: str


class RunLeased(RunBody, frozen=True, kw_only=True):
    """A worker took or renewed the sole right to write to a run."""

    TYPE = "run.leased"
    RETENTION = retention.OF_WORK
    owner: str
    token: str
    until: datetime


class RunReleased(RunBody, frozen=True, kw_only=True):
    """A worker gave up its lease."""

    TYPE = "run.released"
    RETENTION = retention.OF_WORK


class RunEnded(RunBody, frozen=True, kw_only=True):
    """A run completed, failed or was cancelled."""

    TYPE = "run.ended"
    RETENTION = replace(retention.OF_WORK, ends_run=True)
    MASKED = ("result", "reason")
    SEALED = ("result",)
    status: str
    result: Any = None
    reason: str | None = None


class EffectBody(Body, frozen=True, kw_only=True):
    """The base of the events of one effect. `tool` is the effect's name, and `record` the business record that it
    changes.
    """

    STREAM = ("effect", "key")
    key: str
    provider: str
    tool: str | None = None
    record: str | None = None
    run: str | None = None
    conversation: str | None = None


class EffectRequested(EffectBody, frozen=True, kw_only=True):
    """A run asked for an effect with these arguments. `digest` covers the effect's name, key and arguments."""

    TYPE = "effect.requested"
    RETENTION = retention.OF_WORK
    MASKED = ("arguments",)
    arguments: dict[str, Any]
    digest: str
    needs_approval: bool


class ApprovalRequested(EffectBody, frozen=True, kw_only=True):
    """A person was asked to approve an effect with exactly these arguments."""

    TYPE = "approval.requested"
    RETENTION = retention.OF_WORK
    MASKED = ("arguments",)
    arguments: dict[str, Any]
    digest: str
    expires_at: datetime | None = None


class ApprovalDecided(EffectBody, frozen=True, kw_only=True):
    """The base of a person's answers to a request for approval."""

    approval_id: str
    by: str
    reason: str | None = None


class ApprovalGranted(ApprovalDecided, frozen=True, kw_only=True):
    """A person approved an effect."""

    TYPE = "approval.granted"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)


class ApprovalDenied(ApprovalDecided, frozen=True, kw_only=True):
    """A person denied an effect, or revoked an approval that had not been used."""

    TYPE = "approval.denied"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)


class ApprovalExpired(EffectBody, frozen=True, kw_only=True):
    """An approval's lifetime ended before it was used."""

    TYPE = "approval.expired"
    RETENTION = retention.OF_WORK
    approval_id: str


class AttemptStarted(EffectBody, frozen=True, kw_only=True):
    """An effect's function is about to be called. `presence` names the lock that its caller holds meanwhile."""

    TYPE = "attempt.started"
    RETENTION = retention.OF_WORK
    attempt: int
    lease_until: datetime
    presence: str | None = None


class AttemptSucceeded(EffectBody, frozen=True, kw_only=True):
    """An effect's function returned."""

    TYPE = "attempt.succeeded"
    RETENTION = retention.OF_WORK
    MASKED = ("result",)
    SEALED = ("result",)
    attempt: int
    result: Any = None


class AttemptFailed(EffectBody, frozen=True, kw_only=True):
    """An attempt certainly did nothing."""

    TYPE = "attempt.failed"
    RETENTION = retention.OF_WORK
    MASKED = ("error",)
    attempt: int
    error: str


class AttemptUnknown(EffectBody, frozen=True, kw_only=True):
    """An attempt's caller has returned or died, and nobody knows what the provider did."""

    TYPE = "attempt.unknown"
    RETENTION = retention.OF_WORK
    MASKED = ("error",)
    attempt: int
    error: str


class ReceiptFound(EffectBody, frozen=True, kw_only=True):
    """A provider's own records show that it performed the effect."""

    TYPE = "receipt.found"
    RETENTION = retention.OF_WORK
    MASKED = ("arguments", "result")
    SEALED = ("result",)
    id: str
    arguments: dict[str, Any] | None = None
    result: Any = None


class EffectSettled(EffectBody, frozen=True, kw_only=True):
    """A person said whether an effect was performed. Without `by`, the provider's lookup showed it.

    It ends the doubt about all attempts so far, or only about `attempt`.
    """

    TYPE = "effect.settled"
    RETENTION = retention.OF_WORK
    MASKED = ("reason", "result")
    SEALED = ("result",)
    performed: bool
    reason: str
    by: str | None = None
    result: Any = None
    attempt: int | None = None


class EffectWithheld(EffectBody, frozen=True, kw_only=True):
    """An effect is held, because it may have happened in a part of the log that a rollback lost."""

    TYPE = "effect.held"
    RETENTION = retention.OF_WORK
    reason: str


class EffectReleased(EffectBody, frozen=True, kw_only=True):
    """A person let a held effect go ahead."""

    TYPE = "effect.released"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)
    by: str
    reason: str


class RecordBody(Body, frozen=True, kw_only=True):
    """The base of the events of a business record, such as an order."""

    STREAM = ("record", "record")
    record: str


class RecordLinked(RecordBody, frozen=True, kw_only=True):
    """The effect with this key changes the record. The effect's own events are in another stream."""

    TYPE = "record.linked"
    RETENTION = retention.OF_USER
    key: str


class RecordRepaired(RecordBody, frozen=True, kw_only=True):
    """The reconciler corrected an application's own view of a record."""

    TYPE = "record.repaired"
    RETENTION = retention.OF_USER
    MASKED = ("before", "after")
    view: str
    before: Any = None
    after: Any = None


class FindingAcknowledged(Body, frozen=True, kw_only=True):
    """A person took responsibility for a finding that no repair can undo."""

    TYPE = "finding.acknowledged"
    RETENTION = retention.OF_USER
    MASKED = ("reason",)
    STREAM = ("finding", "finding")
    finding: str
    by: str
    reason: str


class AggregateRecorded(Body, frozen=True, kw_only=True):
    """An event that an `eventsourcing` application saved through deedlog's recorder."""

    TYPE = "aggregate.recorded"
    RETENTION = retention.OF_USER
    SEALED = ("state",)
    STREAM = ("aggregate", "originator_id")
    originator_id: str
    originator_version: int
    topic: str
    state: bytes
    is_uuid: bool = False
