"""Reading a graph's messages: which turn they end in, and which calls of the model's still lack a result."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    RemoveMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from deedlog.adapters.turns import turn_of
from deedlog.events.messages import Message

Messages = Sequence[BaseMessage]
TURN = "deedlog_turn"  # In a model's `response_metadata`: the turn that its calls were made in.
ENDS_TURN = "deedlog_ends_turn"  # In a result's `response_metadata`: the user gets this in place of a reply.
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "HumanMessageChunk": "user"}
_NO_RESULT = "No result was recorded, because the run was stopped. It may or may not have run."


def messages_in(state: object) -> list[BaseMessage]:
    """The messages in a graph's state of any kind, under "messages" or else in the first list that has a model's."""
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {"messages": state})
    lists = (each for each in fields.values() if isinstance(each, list))
    found = fields.get("messages") or next((each for each in lists if any(isinstance(m, AIMessage) for m in each)), [])
    return convert_to_messages(found) if isinstance(found, list) else []


def is_reply(message: BaseMessage) -> bool:
    if isinstance(message, ToolMessage):
        return ENDS_TURN in message.response_metadata
    return isinstance(message, AIMessage) and not (message.tool_calls or message.invalid_tool_calls)


def is_summary(message: BaseMessage) -> bool:
    return message.additional_kwargs.get("lc_source") == "summarization"


def role_of(message: BaseMessage) -> str:
    return getattr(message, "role", None) or _ROLES.get(message.type, message.type)


def last_index(messages: Messages, is_wanted: Callable[[BaseMessage], bool]) -> int:
    """The position of the newest wanted message, or -1."""
    return next((at for at in reversed(range(len(messages))) if is_wanted(messages[at])), -1)


def turn_name(messages: Messages, *, has_ids: bool, last_reply: Callable[[], str | None]) -> str:
    """The name of the turn that the messages end in. Trimming or summarizing them does not change it.

    `has_ids` says that a checkpointer keeps the messages' ids from one run to the next. `last_reply` names the
    conversation's last reply, for a list that has lost it.
    """
    start = last_index(messages, lambda each: is_reply(each) and (bool(each.text) or isinstance(each, ToolMessage)))
    current = [each for each in messages[start + 1 :] if not is_summary(each)]
    if (marked := last_index(current, lambda each: TURN in each.response_metadata)) >= 0:
        plain = [*map(_outline, current)]
        if not any(each["role"] == "user" for each in plain[marked:]) or turn_of(plain[: marked + 1]) == turn_of(plain):
            return str(current[marked].response_metadata[TURN])
    if start >= 0:
        before = messages[start].id if has_ids and messages[start].id else f"{start} {messages[start].text}"
    else:
        before = last_reply()
    return turn_of([{"role": "assistant", "content": "-", "id": before}, *map(_outline, current)])


def _outline(message: BaseMessage) -> Message:
    """As much of a message as `turn_of` reads. What LangChain adds in the user's role opens no turn."""
    role = "system" if message.type == "human" and "lc_source" in message.additional_kwargs else role_of(message)
    calls = [{"id": "-", "function": {"name": "-"}}] if role == "assistant" and not is_reply(message) else []
    return {"role": role, "content": str(message.text), "tool_calls": calls}


class LastCalls:
    """The model's newest message, with what has followed it."""

    def __init__(self, messages: Messages) -> None:
        at = last_index(messages, lambda each: isinstance(each, AIMessage))
        self.until_calls, self._later = messages[: at + 1], messages[at + 1 :] if at >= 0 else []
        self.calls: list[ToolCall] = getattr(messages[at], "tool_calls", []) if at >= 0 else []
        self._results = [each for each in self._later if isinstance(each, ToolMessage)]
        answered = {each.tool_call_id for each in self._results}
        self.open = [call for call in self.calls if call["id"] not in answered]

    @property
    def is_overtaken(self) -> bool:
        """Whether the user has written since the calls were made."""
        return bool(self.calls) and any(each.type == "human" for each in self._later)

    @property
    def is_valid(self) -> bool:
        """Whether each call is directly followed by its result, as a model's API demands."""
        is_in_order = all(isinstance(each, ToolMessage) for each in self._later[: len(self._results)])
        return not self.calls or (not self.open and is_in_order)

    def repaired(self, results: Iterable[ToolMessage]) -> list[BaseMessage]:
        """As `with_results`. But calls that end the history are left out, so that the model is simply asked again."""
        return self.with_results(results) if self._later or not self.open else [*self.until_calls[:-1]]

    def with_results(self, results: Iterable[ToolMessage]) -> list[BaseMessage]:
        """The messages, with these results added and all results moved up to their calls."""
        others = [each for each in self._later if not isinstance(each, ToolMessage)]
        return [*self.until_calls, *self._results, *results, *others]


def error_for(call: ToolCall, text: str = _NO_RESULT) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"] or "", name=call["name"], status="error")


def replacing(messages: Messages) -> dict[str, Any]:
    """The update that replaces a state's messages."""
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *messages]}
