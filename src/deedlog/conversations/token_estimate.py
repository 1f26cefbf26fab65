"""How many tokens a message takes, without a tokenizer.

Text is counted by its bytes. Media is counted by the rules that the model APIs publish: by pixels, seconds or pages.
A shape that could go to any API is counted by the dearest of their rules.
"""

from math import ceil

from deedlog.conversations.media import Media, found_in
from deedlog.events import messages, values
from deedlog.events.messages import Message

_BYTES_PER_TOKEN = 4
# What LangChain keeps in a message for the program, and sends to no model.
_UNSENT = ("artifact", "response_metadata", "usage_metadata")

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


def estimate_tokens(message: Message) -> int:
    """Four bytes of JSON to a token, and media as the APIs count it. No substitute for the model's tokenizer."""
    if not (own := messages.fields(message)).keys().isdisjoint(_UNSENT):
        message = messages.with_fields(message, {name: None for name in _UNSENT if name in own})
    size, tokens = len(values.encode(message)), 0
    for media in () if messages.is_bare_text(message) else found_in(message):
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
