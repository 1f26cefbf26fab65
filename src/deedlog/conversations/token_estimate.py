"""Estimating how many tokens a message takes, without a tokenizer.

Text is counted by its bytes. Images, audio, video and documents are found in a message of any shape, and counted by the
rules that the model APIs publish: by pixels, seconds or pages. A shape that could go to any API is counted by the most
expensive of their rules.
"""

import base64
import logging
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from math import ceil
from typing import Any, Literal

from msgspec import Struct

from deedlog.events import messages, values
from deedlog.events.messages import Message

Api = Literal["openai", "gemini", "other"]

# By a block's type, or by the field that holds it: its kind unless a media type says otherwise, and whose shape it is.
_SHAPES: dict[str, tuple[str, Api]] = {
    **dict.fromkeys(("image_url", "input_image", "computer_screenshot", "image_generation_call"), ("image", "openai")),
    **dict.fromkeys(("input_audio", "audio_url"), ("audio", "openai")),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), ("document", "gemini")),
    **dict.fromkeys(("image", "images", "image-url"), ("image", "other")),
    **dict.fromkeys(("audio", "audio-url"), ("audio", "other")),
    **dict.fromkeys(("video", "video_url", "video-url"), ("video", "other")),
    **dict.fromkeys(("document", "document-url", "file", "input_file", "uploaded-file"), ("document", "other")),
    **dict.fromkeys(("binary", "media", "resource", "text-plain"), ("document", "other")),
}
_WRAPPERS = ("source", "image_url", "input_audio", "audio_url", "video_url", "file", "resource")
_DATA = ("data", "base64", "bytes", "blob", "file_data", "result", "image", "image_url", "audio_url", "url", "file_url")
_REFERENCES = ("file_id", "file_uri", "fileUri", "s3Location")
_MEDIA_TYPES = ("media_type", "mime_type", "mimeType", "mediaType")
# A model reads a call's arguments, and Gemini's JSON results, as text, whatever they hold.
_TEXT = ("input", "args", "arguments", "response")

# A damaged PDF is estimated by its size. That is no reason to write to the program's terminal.
logging.getLogger("pypdf").addHandler(logging.NullHandler())

_BYTES_PER_TOKEN = 4
# What LangChain keeps in a message for the program, and sends to no model.
_UNSENT = ("artifact", "response_metadata", "usage_metadata")
# What Pydantic AI sends of a message. The rest, such as times, ids and usage, is several times a short message's size.
_SENT_OF_PART = ("part_kind", "content", "tool_name", "tool_call_id", "args", "signature", "encrypted_content", "audio")

# An image is shrunk to a longest side and a number of square patches, and each patch has a price.
# The side of a patch, the longest side, the most patches, and tokens for each:
_ANTHROPIC_IMAGE = (28, 2576, 4784, 1.0)
_OPENAI_IMAGE = {"low": (32, 512, 256, 1.2), "high": (32, 2048, 2500, 1.2), "original": (32, 6000, 10_000, 1.2)}
_GEMINI_IMAGE = 1120
_UNMEASURED_IMAGE = 1600

_GEMINI_PAGE, _PAGE = 560, 3000  # The others read a page's text and a picture of it.
_OPENAI_AUDIO_SECOND = 10
_SECOND = {"audio": 32, "video": 102}

# For a file that cannot be measured.
_BYTES_PER_PAGE = 100_000
_BYTES_PER_SECOND = {"audio": 16_000, "video": 250_000}
_UNMEASURED_SECONDS = 60


class Media(Struct, frozen=True):
    """An image, recording or document inside a message.

    `kind` is "image", "audio", "video", "document" or "text". `encoded` is base64, or "" for a link or a file's id.
    """

    kind: str
    api: Api
    encoded: str = ""
    detail: str = ""

    @property
    def size(self) -> int:
        return len(self.encoded) * 3 // 4

    # Parsers raise all kinds of errors for a damaged file, and are imported only by programs that send media.

    def pixels(self) -> tuple[int, int] | None:
        with suppress(Exception):
            import imagesize

            width, height = imagesize.get(self._file())
            return (width, height) if min(width, height) > 0 else None
        return None

    def seconds(self) -> float | None:
        with suppress(Exception):
            from tinytag import TinyTag

            return TinyTag.get(file_obj=self._file(), tags=False).duration
        return None

    def pages(self) -> int | None:
        with suppress(Exception):
            from pypdf import PdfReader

            return len(PdfReader(self._file()).pages)
        return None

    def _file(self) -> BytesIO:
        return BytesIO(base64.urlsafe_b64decode(self.encoded + "=="))  # It reads both alphabets.


def estimate_tokens(message: Message) -> int:
    """Four bytes of JSON to a token, and media as the APIs count it. No substitute for the model's tokenizer."""
    if not (own := messages.fields(message)).keys().isdisjoint(_UNSENT):
        message = messages.with_fields(message, {name: None for name in _UNSENT if name in own})
    if own.get("kind") in ("request", "response") and (parts := messages.blocks(own)):
        message = {"parts": [{name: part[name] for name in _SENT_OF_PART if part.get(name)} for part in parts]}
    size, tokens = len(values.encode(message)), 0
    for media in () if messages.is_bare_text(message) else media_in(message):
        size -= len(media.encoded)
        tokens += _tokens(media)
    return tokens + ceil(size / _BYTES_PER_TOKEN)


def _tokens(media: Media) -> int:
    if media.kind == "image":
        return _GEMINI_IMAGE if media.api == "gemini" else _image_tokens(media)
    if media.kind in _SECOND:
        seconds = media.seconds() or media.size / _BYTES_PER_SECOND[media.kind] or _UNMEASURED_SECONDS
        return ceil(seconds * (_OPENAI_AUDIO_SECOND if media.api == "openai" else _SECOND[media.kind]))
    if media.kind == "text" and media.size:
        return ceil(media.size / _BYTES_PER_TOKEN)
    pages = media.pages() or ceil(media.size / _BYTES_PER_PAGE) or 1
    return pages * (_GEMINI_PAGE if media.api == "gemini" else _PAGE)


def _image_tokens(image: Media) -> int:
    rule = _OPENAI_IMAGE.get(image.detail, _OPENAI_IMAGE["high"]) if image.api == "openai" else _ANTHROPIC_IMAGE
    patch, longest, most, price = rule
    if (pixels := image.pixels()) is None:
        return min(_UNMEASURED_IMAGE, ceil(most * price))
    scale = min(1, longest / max(pixels))
    across, down = (ceil(round(side * scale) / patch) for side in pixels)
    return ceil(min(across * down, most) * price)


def media_in(value: Any, field: str = "") -> Iterator[Media]:
    """The media in a message, or in any part of one."""
    if isinstance(value, list):
        for item in value:
            # Ollama lists bare base64.
            yield from media_in({"data": item} if field == "images" and isinstance(item, str) else item, field)
    elif isinstance(value, dict):
        if media := _media(value, field):
            yield media
            return
        for name, item in value.items():
            if isinstance(item, dict | list) and name not in _TEXT:
                yield from media_in(item, name)


def _media(block: dict[str, Any], field: str) -> Media | None:
    shape = block.get("type") or block.get("kind") or field
    if not isinstance(shape, str) or shape not in _SHAPES:
        return None
    flat = block
    for name in _WRAPPERS:
        if isinstance(inner := block.get(name), dict):
            flat = flat | inner
    data = _first_text(flat, _DATA)
    if flat.get("type") == "text" or not (data or any(flat.get(name) for name in _REFERENCES)):
        return None  # Anthropic's plain text documents are text, and so is a tool's own {"type": "file", ...}.
    media_type = _first_text(flat, _MEDIA_TYPES)
    if data.startswith("data:"):
        header, _, data = data.partition(",")
        media_type = header.removeprefix("data:")
    elif ":" in data[:16]:
        data = ""
    kind, api = _SHAPES[shape]
    if (family := media_type.partition("/")[0]) in ("image", "audio", "video", "text"):
        kind = family
    elif media_type.startswith(("application/json", "application/xml")) or flat.get("format") in ("txt", "md", "csv"):
        kind = "text"
    return Media(kind, api, data, _first_text(flat, ("detail",)))


def _first_text(block: dict[str, Any], names: tuple[str, ...]) -> str:
    return next((value for name in names if isinstance(value := block.get(name), str) and value), "")
