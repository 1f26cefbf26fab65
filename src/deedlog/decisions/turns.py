"""A message at its place in a context, and the three changes that make a stored message fit to send.

A context's record names the messages that were changed, and it is rebuilt with these functions. So what they do to a
message is part of the stored format.
"""

from collections.abc import Container, Iterable
from typing import Any

from msgspec import Struct

from deedlog.events import messages, thinking_blocks
from deedlog.events.messages import Message

# The Responses API takes these without an id, and then does not ask for the reasoning that led to them.
_ID_IS_OPTIONAL = ("message", "function_call", "custom_tool_call")


class Turn(Struct, frozen=True, gc=False):
    """`more` names the later results that were joined to this one."""

    seq: int
    message: Message
    more: tuple[int, ...] = ()

    @property
    def seqs(self) -> tuple[int, ...]:
        return (self.seq, *self.more)


def can_join(result: Message, following: Message) -> bool:
    """Whether the second is more of the same answer, as when ChatGPT gives one message for each page that it read."""
    if not all(
        each.get("role") == "tool" and isinstance(each.get("content"), str | list) for each in (result, following)
    ):
        return False
    if any("toolCallId" in block for block in messages.blocks(following)):
        return False  # Its blocks name calls of their own.
    names = ((result.get(name), following.get(name)) for name in ("tool_call_id", "name"))
    return all(first is None or second in (None, first) for first, second in names)


def joined(result: Turn, following: Turn) -> Turn:
    """APIs take exactly one result for a call."""
    first, second = result.message["content"], following.message["content"]
    are_texts = isinstance(first, str) and isinstance(second, str)
    content = f"{first}\n\n{second}" if are_texts else _as_blocks(first) + _as_blocks(second)
    return Turn(result.seq, result.message | {"content": content}, (*result.more, following.seq))


def cut_from_reasoning(turns: Iterable[Turn], after_erased: Container[int]) -> list[int]:
    """The Responses items that an erased message may have been the reasoning for. Their ids would ask for it."""
    found, is_cut = [], False
    for turn in turns:
        if is_cut or turn.seq in after_erased:
            is_cut = messages.role(turn.message) == "assistant" and turn.message.get("type") != "reasoning"
        if is_cut and "id" in turn.message and turn.message.get("type") in _ID_IS_OPTIONAL:
            found.append(turn.seq)
    return found


def as_sent(
    turns: Iterable[Turn], to_join: Container[int], without_thinking: Container[int], without_id: Container[int]
) -> list[Turn]:
    sent: list[Turn] = []
    for turn in turns:
        if turn.seq in to_join:
            sent[-1] = joined(sent[-1], turn)
            continue
        message = thinking_blocks.removed(turn.message) if turn.seq in without_thinking else turn.message
        if message is not None:
            if turn.seq in without_id:
                message = {name: value for name, value in message.items() if name != "id"}
            sent.append(Turn(turn.seq, message, turn.more))
    return sent


def _as_blocks(content: str | list[Any]) -> list[Any]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] * bool(content)
