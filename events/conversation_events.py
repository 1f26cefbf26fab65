"""The bodies of events about conversations: messages, summaries, forks, contexts and streamed replies.

Type names and fields are part of the stored format, which docs/reference/format.md describes.
"""

from dataclasses import replace
from datetime import datetime
from typing import Any

from deedlog.events import retention
from deedlog.events.bodies import Body
from deedlog.events.ranges import Pairs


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
