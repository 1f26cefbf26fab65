"""Events for agent frameworks' sessions, whose items are the messages of a conversation."""

from typing import Any

from deedlog.events.bodies import Body, ConversationBody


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
