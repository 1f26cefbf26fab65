"""Events that hold the state of agent frameworks: LangGraph and the OpenAI Agents SDK."""

from typing import Any

from deedlog.events.bodies import Body, ConversationBody

# --- The state of LangGraph threads, and the items of its store. Part of the stored format: see docs/format.md.

# The key, in a message's metadata, of what ties it to a thread's state.
OF_GRAPH = "langgraph"
# The channel that holds a graph's input.
INPUT = "__start__"


class GraphBody(Body, frozen=True, kw_only=True):
    """A thread is the conversation of the same name."""

    STREAM = ("graph", "conversation")
    conversation: str


class GraphCheckpointed(GraphBody, frozen=True, kw_only=True):
    """`values` holds only the channels that changed. `messages` counts the thread's messages so far."""

    TYPE = "graph.checkpointed"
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


class GraphWritten(GraphBody, frozen=True, kw_only=True):
    """A task's writes, each an index and `{channel: value}`.

    Without a task, it is the value of one channel in the checkpoint that follows it: the graph's input, or a value
    that holds a copy of a message, and so may have to be erased by itself.
    """

    TYPE = "graph.written"
    MASKED = SEALED = ("writes",)
    namespace: str = ""
    checkpoint: str
    task: str | None = None
    path: str = ""
    writes: list[tuple[int, dict[str, Any]]]


class GraphPruned(GraphBody, frozen=True, kw_only=True):
    """Hides checkpoints, each a namespace and an id. What later ones are built from stays."""

    TYPE = "graph.pruned"
    checkpoints: list[tuple[str, str]]


class ItemBody(Body, frozen=True, kw_only=True):
    STREAM = ("item", "address")
    namespace: tuple[str, ...]
    name: str

    @property
    def address(self) -> str:
        return item_address(self.namespace, self.name)


def item_address(namespace: tuple[str, ...], name: str) -> str:
    return "".join(f"{len(part)}:{part}" for part in (*namespace, name))


class ItemPut(ItemBody, frozen=True, kw_only=True):
    """`fields` are those to search, if not the store's own. A vector is little-endian 32-bit floats."""

    TYPE = "item.put"
    MASKED = SEALED = ("value",)
    value: dict[str, Any]
    fields: list[str] | None = None
    vectors: list[bytes] = []
    ttl_minutes: float | None = None


class ItemTouched(ItemBody, frozen=True, kw_only=True):
    """Its time to live starts again."""

    TYPE = "item.touched"


class ItemDeleted(ItemBody, frozen=True, kw_only=True):
    TYPE = "item.deleted"


# --- Events for agent frameworks' sessions, whose items are the messages of a conversation.


class Hiding(ConversationBody, frozen=True, kw_only=True):
    """The session no longer shows the messages between the event `after` and this one."""

    after: int


class SessionTrimmed(Hiding, frozen=True, kw_only=True):
    TYPE = "session.trimmed"


class SessionCompacted(Hiding, frozen=True, kw_only=True):
    """The rest of its batch stands for what it hides, so the batch goes when any of that is erased."""

    TYPE = "session.compacted"


class AgentBody(Body, frozen=True, kw_only=True):
    """A stream apart from the run's, so that erasing a message takes the framework's state and not the run's audit."""

    STREAM = ("agent", "run")
    run: str
    conversation: str


class AgentBegun(AgentBody, frozen=True, kw_only=True):
    """The `inputs` events that follow it are the run's input."""

    TYPE = "agent.begun"
    inputs: int


class AgentSaved(AgentBody, frozen=True, kw_only=True):
    """It goes when a message of its conversation is erased that is between `rests_on_from` and itself."""

    rests_on_from: int


class AgentPaused(AgentSaved, frozen=True, kw_only=True):
    """In `history`, a pair stands for the session's items from one event to another, and an object for itself."""

    TYPE = "agent.paused"
    MASKED = SEALED = ("state", "history")
    state: dict[str, Any]
    history: list[tuple[int, int] | dict[str, Any]]


class AgentFinished(AgentSaved, frozen=True, kw_only=True):
    TYPE = "agent.finished"
    MASKED = SEALED = ("output",)
    agent: str
    output: Any = None
