"""The bodies of events that hold the state of frameworks: LangGraph, the Agents SDK, Pydantic AI and eventsourcing.

A framework's messages are ordinary messages of a conversation. Type names and fields are part of the stored format.
"""

from dataclasses import replace
from datetime import datetime
from typing import Any

from msgspec import Struct

from deedlog.events import retention
from deedlog.events.bodies import Body
from deedlog.events.conversation_events import ConversationBody
from deedlog.events.ranges import Pairs

# The key, in a message's metadata, of what ties it to a thread's state.
OF_GRAPH = "langgraph"
# The channel that holds a graph's input.
INPUT = "__start__"


class GraphBody(Body, frozen=True, kw_only=True):
    """The base of the events of a LangGraph thread. A thread's id is also the id of its conversation."""

    STREAM = ("graph", "conversation")
    conversation: str


class GraphCheckpointed(GraphBody, frozen=True, kw_only=True):
    """A graph saved a checkpoint.

    `values` holds only the channels that changed. `messages` counts the thread's messages so far. With
    `is_breakpoint`, the run was told to stop here, as by `interrupt_before`.
    """

    TYPE = "graph.checkpointed"
    RETENTION = retention.OF_CONVERSATION
    MASKED = SEALED = ("values", "metadata", "transcripts")
    namespace: str = ""
    checkpoint: str
    parent: str | None = None
    frame: dict[str, Any]
    metadata: Any
    values: dict[str, Any] = {}
    emptied: list[str] = []
    transcripts: dict[str, Any] = {}
    messages: int = 0
    is_breakpoint: bool = False


class GraphWritten(GraphBody, frozen=True, kw_only=True):
    """A task's writes, each an index and `{channel: value}`.

    Without a task, it is the value of one channel in the checkpoint that follows it: the graph's input, or a value
    that holds a copy of a message, and so may have to be erased by itself.
    """

    TYPE = "graph.written"
    RETENTION = retention.OF_CONVERSATION
    MASKED = SEALED = ("writes",)
    namespace: str = ""
    checkpoint: str
    task: str | None = None
    path: str = ""
    writes: list[tuple[int, dict[str, Any]]]


class GraphPruned(GraphBody, frozen=True, kw_only=True):
    """Checkpoints were deleted, each named by its namespace and id. What later ones are built from stays."""

    TYPE = "graph.pruned"
    RETENTION = retention.OF_CONVERSATION
    checkpoints: list[tuple[str, str]]


class ItemBody(Body, frozen=True, kw_only=True):
    """The base of the events of one item in a LangGraph store."""

    STREAM = ("item", "address")
    namespace: tuple[str, ...]
    name: str

    @property
    def address(self) -> str:
        return item_address(self.namespace, self.name)


def item_address(namespace: tuple[str, ...], name: str) -> str:
    """The name of an item's stream. The lengths keep two different paths from giving one name."""
    return "".join(f"{len(part)}:{part}" for part in (*namespace, name))


class ItemPut(ItemBody, frozen=True, kw_only=True):
    """An item was stored.

    `fields` are those to search, if not the store's own. A vector is little-endian 32-bit floats.
    """

    TYPE = "item.put"
    RETENTION = retention.OF_USER
    MASKED = SEALED = ("value",)
    value: dict[str, Any]
    fields: list[str] | None = None
    vectors: list[bytes] = []
    ttl_minutes: float | None = None


class ItemTouched(ItemBody, frozen=True, kw_only=True):
    """An item was read, so its time to live starts again."""

    TYPE = "item.touched"
    RETENTION = retention.OF_USER


class ItemDeleted(ItemBody, frozen=True, kw_only=True):
    """An item was deleted."""

    TYPE = "item.deleted"
    RETENTION = retention.OF_USER


class SessionBody(ConversationBody, frozen=True, kw_only=True):
    """The base of the events after which a session no longer shows the messages between `after` and the event."""

    after: int


class SessionTrimmed(SessionBody, frozen=True, kw_only=True):
    """A session was cleared, or its newest item was removed."""

    TYPE = "session.trimmed"
    RETENTION = retention.OF_CONVERSATION


class SessionCompacted(SessionBody, frozen=True, kw_only=True):
    """A session's items were replaced by the rest of this batch, such as a summary of them."""

    TYPE = "session.compacted"
    RETENTION = replace(retention.FROM_MESSAGES, erased="with_batch")

    def made_from(self, seq: int) -> Pairs:
        return [(self.after + 1, seq)]


class AgentBody(Body, frozen=True, kw_only=True):
    """The base of the events that hold an Agents SDK run's state.

    They have a stream apart from the run's, so that erasing a message takes the framework's state and leaves the run's
    audit trail.
    """

    STREAM = ("agent", "run")
    run: str
    conversation: str


class AgentBegun(AgentBody, frozen=True, kw_only=True):
    """An agent's run began. The `inputs` events that follow are its input."""

    TYPE = "agent.begun"
    RETENTION = retention.OF_WORK
    inputs: int


class AgentSaved(AgentBody, frozen=True, kw_only=True):
    """The base of an agent's saved states. Each may quote the conversation's messages from `rests_on_from` on."""

    rests_on_from: int

    def made_from(self, seq: int) -> Pairs:
        return [(self.rests_on_from, seq)]


class AgentPaused(AgentSaved, frozen=True, kw_only=True):
    """An agent's run saved its state, to go on later.

    In `history`, a pair stands for the session's items from one event to another, and an object for itself. With
    `awaits_decision`, a call waits for the SDK's own approval, and not for deedlog's.
    """

    TYPE = "agent.paused"
    RETENTION = replace(retention.RUN_STATE, made_from="messages")
    MASKED = SEALED = ("state", "history")
    state: dict[str, Any]
    history: list[tuple[int, int] | dict[str, Any]]
    awaits_decision: bool = False


class AgentFinished(AgentSaved, frozen=True, kw_only=True):
    """An agent's run ended with this output."""

    TYPE = "agent.finished"
    RETENTION = replace(retention.RUN_STATE, made_from="messages", ends_run=True)
    MASKED = SEALED = ("output",)
    agent: str
    output: Any = None


class TurnRecorded(Body, frozen=True, kw_only=True):
    """Where a turn of the user's stands, once it has made a protected call. `scope` is a digest of its conversation.

    `status` is "held" while a process runs it, "waiting" at an approval, "stopped" after an error, "answered" when a
    worker has replied, and "ended" when the application has. `said` is a digest of the user's message, and `since` the
    head of the log before the turn's first call. `agent` began the run, and `needs` names what the run was given that
    deedlog does not store. `group` stands for a conversation that is not known.
    """

    TYPE = "turn.recorded"
    RETENTION = retention.OF_USER
    STREAM = ("turn", "scope")
    scope: str
    turn: str = ""
    status: str = "held"
    said: str
    since: int = 0
    agent: str
    needs: tuple[str, ...] = ()
    conversation: str | None = None
    group: str | None = None
    until: datetime | None = None
    presence: str | None = None


class CallPaused(Body, frozen=True, kw_only=True):
    """A run was interrupted at a protected call. A saved state that is resumed finds its turn and its approval by this.

    `call` is a digest of the call's id, tool and arguments, and `context` of the names in the run's context.
    `listed_as` is the id of the call that the history has for it, and `turn_version` the version of the turn's stream
    after the run.
    """

    TYPE = "call.paused"
    RETENTION = retention.OF_USER
    STREAM = ("pause", "call")
    call: str
    listed_as: str
    approval_id: str | None
    scope: str
    turn: str
    turn_version: int
    context: str
    conversation: str | None = None
    group: str | None = None


# A place in a value, and the type of what is there, which its JSON does not say.
TypeAt = tuple[list[int | str], str]


class HistoryEntry(Struct, frozen=True, array_like=True):
    """One message of a Pydantic AI history. It is the event at `version` of the conversation, and follows `parent`."""

    id: str
    parent: str | None
    version: int
    types: list[TypeAt] = []


class HistorySaved(ConversationBody, frozen=True, kw_only=True):
    """A Pydantic AI store saved a conversation's `record` and its new `entries`. Without a record, it deleted it.

    `head` is the history's last entry, and `paused` the version of the `history.paused` event that goes with it.
    `erased` counts the history's erased events as of the log's first `erasures`. If only the title or the metadata has
    changed, `details_of` is the event that saved the history.
    """

    TYPE = "history.saved"
    RETENTION = retention.OF_CONVERSATION
    MASKED = SEALED = ("record",)
    record: dict[str, Any] | None
    types: list[TypeAt] = []
    head: str | None = None
    entries: list[HistoryEntry] = []
    paused: int | None = None
    erasures: int = 0
    erased: int = 0
    details_of: int | None = None


class HistoryPaused(ConversationBody, frozen=True, kw_only=True):
    """The calls that a saved history waits for: those of its head, and those of its other branches by their heads."""

    TYPE = "history.paused"
    RETENTION = retention.FROM_MESSAGES
    MASKED = SEALED = ("requests",)
    requests: list[Any]
    types: list[TypeAt] = []

    def made_from(self, seq: int) -> Pairs:
        return [(1, seq)]


class HistoryEntryAdded(Body, frozen=True, kw_only=True):
    """An entry of a Pydantic AI history is in this conversation. Pydantic AI asks for an entry by its id alone."""

    TYPE = "history.entry_added"
    RETENTION = retention.OF_CONVERSATION
    STREAM = ("entry", "entry")
    entry: str
    conversation: str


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
