"""ShareGPT's turns, `{"from": …, "value": …}`. No API takes them, so each becomes a chat message."""

from typing import Any

from deedlog.events import messages
from deedlog.events.messages import Message
from deedlog.transcripts.transcript import tool_call

_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "assistant", "model", "bard", "bing", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "tool", "function_response"), "tool"),
    "system": "system",
}


def is_turn(value: object) -> bool:
    """Transfers and diffs have a `from` and a `value` too, so the speaker must be known."""
    return isinstance(value, dict) and _has_shape(value) and value["from"].lower() in _ROLES


class Converter:
    """Converts the turns of one conversation, in order. Anything else passes through."""

    def __init__(self) -> None:
        self._calls = 0
        self._unanswered: list[str] = []

    def __call__(self, turn: Any) -> Any:
        if not isinstance(turn, dict) or not _has_shape(turn):
            return turn
        speaker, text = turn["from"], turn["value"] or ""
        rest = {name: value for name, value in turn.items() if name not in ("from", "value")}
        message: Message = {"role": _ROLES.get(speaker.lower(), "user"), "content": text}
        if speaker == "function_call" and (calls := self._calls_in(text)):
            message |= {"content": None, "tool_calls": calls}
        elif message["role"] == "tool" and self._unanswered:
            message["tool_call_id"] = self._unanswered.pop(0)
        elif message["role"] == "tool" or speaker.lower() not in _ROLES:
            # A result whose call is only in the text before it was given to the model as the user's turn.
            message |= {"role": "user", "name": speaker}
        return rest | message

    def _calls_in(self, text: str) -> list[dict[str, Any]]:
        given = parsed if isinstance(parsed := messages.parsed(text), list) else [parsed]
        if not all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in given):
            return []
        self._unanswered = [f"call-{self._calls + number}" for number in range(1, len(given) + 1)]
        self._calls += len(given)
        return [
            tool_call(id, each["name"], each.get("arguments", {}))
            for id, each in zip(self._unanswered, given, strict=True)
        ]


def _has_shape(turn: dict[str, Any]) -> bool:
    return "role" not in turn and isinstance(turn.get("from"), str) and isinstance(turn.get("value", 0), str | None)
