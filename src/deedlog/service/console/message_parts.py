"""A message of any API's shape, taken apart for people to read: text, thinking, calls, results and attachments.

Whatever is not understood is shown as JSON, so no part of a message goes missing without a sign.
"""

from typing import Any, Literal

from msgspec import Struct

from deedlog.conversations.token_estimate import Media, media_in
from deedlog.events import messages
from deedlog.events.message_types import CALLS, RESULTS
from deedlog.events.messages import Message, Part
from deedlog.service.console.renderer import exact

_NAMES = ("name", "tool_name", "toolName")
# Where Bedrock, Gemini and Anthropic's own tools keep the result that says how it went.
_INNER_RESULTS = ("toolResult", "functionResponse", "function_response", "content")
_URL_SAFE = str.maketrans("-_", "+/")


class Piece(Struct, frozen=True):
    """One part of a message as it is shown. `title` names a call's or a result's tool."""

    kind: Literal["text", "thinking", "call", "result", "media", "other"]
    text: str = ""
    title: str = ""
    has_failed: bool = False
    images: list[str] = []  # As data: addresses. A linked image is never fetched, since that would tell its host.
    files: list[str] = []  # The other attachments, in words.


class ShownMessage(Struct, frozen=True):
    """A message as it is shown. `has_failed` marks a reply that ended in an error."""

    role: str
    speaker: str
    pieces: list[Piece]
    has_failed: bool


class MessageReader:
    """Takes messages apart, oldest first. It remembers their calls, since most results name theirs only by an id."""

    def __init__(self) -> None:
        self._tools: dict[str, str] = {}

    def note_calls(self, message: Message) -> None:
        self._tools.update((call.key, call.name) for call in messages.calls(message))

    def read(self, message: Message) -> ShownMessage:
        self.note_calls(message)
        own, found, role = messages.fields(message), messages.parts(message), messages.role(message)
        field = messages.content_field(own)
        # One part for each block, unless the whole message is one result or one item.
        blocks = own[field] if isinstance(own.get(field), list) and len(own[field]) <= len(found) else []
        rest = {name: value for name, value in own.items() if name != field or not blocks}
        pieces = [self._piece(part, blocks[i] if i < len(blocks) else None, own) for i, part in enumerate(found)]
        if isinstance(thought := own.get("reasoning_content"), str) and thought:
            pieces.insert(0, Piece("thinking", thought))
        if media := list(media_in(rest)):
            pieces.append(Piece("media", **_attachments(media)))
        shown = [each for each in pieces if each is not None] or [Piece("other", exact(message, 2), "Content")]
        has_failed = role != "tool" and (_has_failed(own) or own.get("stopReason") in ("error", "aborted"))
        return ShownMessage(role, messages.speaker(message) if role != "tool" else "", shown, has_failed)

    def _piece(self, part: Part, block: Any, own: Message) -> Piece | None:
        attached = _attachments(list(media_in(block)))
        if part.kind in CALLS:
            return Piece("call", exact(messages.arguments_of(part), 2), part.name)
        if part.kind in RESULTS:
            holders = [each for each in (block, own) if isinstance(each, dict)]
            holders += [inner for name in _INNER_RESULTS if isinstance(inner := holders[0].get(name), dict)]
            stated = (each[name] for each in holders for name in _NAMES if isinstance(each.get(name), str))
            tool = self._tools.get(part.key) or next(stated, "") or f"call {part.id}".strip()
            text = part.text or ("" if any(attached.values()) else exact(block or own, 2))
            return Piece("result", text, tool, any(map(_has_failed, holders)), **attached)
        if part.kind == "reasoning":
            return Piece("thinking", part.text or "The model's API keeps this thinking encrypted.")
        if part.text or any(attached.values()):
            return Piece("text" if part.text else "media", part.text, **attached)
        if isinstance(block, dict) and block.get("text") != "":
            return Piece("other", exact(block, 2), str(block.get("type") or "Content"))
        return None


def _attachments(found: list[Media]) -> dict[str, Any]:
    images = [each for each in found if each.kind == "image" and each.encoded]
    return {
        # A browser goes by an image's own bytes, and takes none that can hold a script under this type.
        "images": [f"data:image/png;base64,{each.encoded.translate(_URL_SAFE)}" for each in images],
        "files": [
            f"{each.kind}, {each.size:,} bytes" if each.encoded else f"{each.kind}, by a link or an id"
            for each in found
            if each not in images
        ],
    }


def _has_failed(holder: Message) -> bool:
    response, shape = holder.get("response"), holder.get("type")
    return (
        True in (holder.get("is_error"), holder.get("isError"))
        or holder.get("status") in ("error", "failed")
        or holder.get("part_kind") == "retry-prompt"
        or (isinstance(shape, str) and shape.endswith("_error"))
        or (isinstance(response, dict) and bool(response.get("error")))
        or any(_has_failed(inner) for name in _INNER_RESULTS if isinstance(inner := holder.get(name), dict))
    )
