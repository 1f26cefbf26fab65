"""Which turn of the user's a Pydantic AI history is in, and the mark on a response that says so.

A response that calls a protected tool is marked in its metadata. So its turn is still known after a history processor
has dropped the messages before it.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)

from deedlog.adapters.turns import turn_of
from deedlog.events import messages
from deedlog.events.messages import Message

Prompt = str | Sequence[UserContent]
_MARK = "deedlog"


class TurnMark(msgspec.Struct):
    """A `turn`, a digest of what the user last `said` in it, and the `approvals` that calls wait for, by call id."""

    turn: str
    said: str
    approvals: dict[str, str] = {}


def mark_of(response: ModelResponse) -> TurnMark | None:
    with suppress(msgspec.ValidationError):
        return msgspec.convert((response.metadata or {}).get(_MARK), TurnMark)
    return None


def set_mark(response: ModelResponse, mark: TurnMark) -> None:
    response.metadata = (response.metadata or {}) | {_MARK: msgspec.to_builtins(mark)}


def last_response(history: Sequence[ModelMessage]) -> int:
    """The index of the newest response, or -1."""
    return next((at for at in reversed(range(len(history))) if isinstance(history[at], ModelResponse)), -1)


def results_in(message: ModelMessage) -> list[ToolReturnPart]:
    return [part for part in message.parts if isinstance(part, ToolReturnPart)]


def prompts_in(message: ModelMessage) -> list[Prompt]:
    """What the user says in a message. Beside a run's results, such a part is content that a tool has returned."""
    if not isinstance(message, ModelRequest) or (message.run_id and results_in(message)):
        return []
    return [part.content for part in message.parts if isinstance(part, UserPromptPart)]


class HistoryTurns:
    """Names turns. `output_tools` gives the tools by which the model answers, and `digest` is the log's."""

    def __init__(self, output_tools: Callable[[], Collection[str]], digest: Callable[[Any], str]) -> None:
        self._find_output_tools, self._digest = output_tools, digest
        self._output_tools: Collection[str] | None = None

    def of(self, history: Sequence[ModelMessage], prompt: Prompt | None = None) -> TurnMark:
        """The turn that goes on, or begins, with this history and then `prompt`."""
        later = [each for message in history[last_response(history) + 1 :] for each in prompts_in(message)]
        prompt_now = prompt if prompt is not None else later[-1] if later else None
        said = None if prompt_now is None else self._digest(_text_of(prompt_now))[:16]
        if (mark := self._open_mark(history)) and said in (None, mark.said):
            return TurnMark(mark.turn, mark.said)
        if said is None:
            last = next((each[-1] for each in map(prompts_in, reversed(history)) if each), "")
            said = self._digest(_text_of(last))[:16]
        ending = [] if prompt is None else [{"role": "user", "content": _text_of(prompt)}]
        return TurnMark(turn_of([*self._outline(history), *ending]), said)

    def has_answer(self, history: Sequence[ModelMessage]) -> bool:
        return any(isinstance(each, ModelResponse) and self._is_answer(each) for each in history)

    def _open_mark(self, history: Sequence[ModelMessage]) -> TurnMark | None:
        """The newest mark since the model's last answer."""
        for response in (each for each in reversed(history) if isinstance(each, ModelResponse)):
            mark = mark_of(response)
            if self._is_answer(response) and not (mark and mark.approvals):
                return None
            if mark:
                return mark
        return None

    def _is_answer(self, response: ModelResponse) -> bool:
        if not (calls := response.tool_calls):
            return response.state != "interrupted"
        if self._output_tools is None:
            self._output_tools = self._find_output_tools()
        # The default name also finds the answers of another agent in the same history.
        return any(each.tool_name in self._output_tools or each.tool_name.startswith("final_result") for each in calls)

    def _outline(self, history: Sequence[ModelMessage]) -> Iterator[Message]:
        """As much of the history as `turn_of` reads. Every call gets a result before the user is heard again."""
        for message in history:
            if isinstance(message, ModelRequest):
                yield from ({"role": "user", "content": _text_of(each)} for each in prompts_in(message))
            elif self._is_answer(message):
                yield {"role": "assistant", "content": "An answer.", "id": message.run_id}
            elif message.tool_calls:
                yield {"role": "tool"}


def _text_of(prompt: Prompt) -> str:
    items = [prompt] if isinstance(prompt, str) else prompt
    texts = (getattr(each, "content", None) or getattr(each, "identifier", each) for each in items)
    return str(messages.well_formed("\n".join(each for each in texts if isinstance(each, str))))
