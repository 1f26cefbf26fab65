"""From text to terms, the same way for every store, and for messages and queries alike."""

import re
import unicodedata
from itertools import pairwise

from msgspec import Struct

from deedlog.recall.english import STOP_WORDS, stem

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, whose words cannot be told by spaces.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
# The vowel signs of Indic scripts are no letters to `re`.
_WORD = f"(?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+"
_JOINT = r"(?:[-./:@]|_+|::)"
# Compiled when first used, since it is slow to compile.
_TOKEN = f"({_WORD}(?:{_JOINT}{_WORD})*)|([{_UNSPACED}]+|[{_EMOJI}])"
_ASCII_TOKEN = f"([A-Za-z0-9]+(?:{_JOINT}[A-Za-z0-9]+)*)()"
_PARTS = re.compile(r"[-./:@_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_JOINTS = re.compile(r"[-./:@_]+")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_UNACCENTED = str.maketrans({"ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "đ": "d", "Đ": "D", "\u0131": "i"})
_SIGNS = re.compile(r"(?<![A-Za-z])([CcFf])(\+\+|#)")


class Words(Struct, frozen=True):
    """`content` is in the order of the text. `joined` holds whole identifiers, and pairs of unspaced characters."""

    content: list[str]
    joined: list[str]
    stop: list[str]


def words(text: str) -> Words:
    found = Words([], [], [])
    text = _SIGNS.sub(lambda sign: sign[1] + ("sharp" if sign[2] == "#" else "plusplus"), unaccented(text))
    for word, unspaced in re.findall(_ASCII_TOKEN if text.isascii() else _TOKEN, text):
        if unspaced:
            found.content.extend(unspaced)
            found.joined.extend(map("".join, pairwise(unspaced)))
            continue
        if word.isalnum() and (word.islower() or word.istitle()):
            parts = [word]
        elif len(parts := _PARTS.split(word)) > 1:
            # Without their joints, so that max_retries finds maxRetries, and JavaScript finds javascript.
            pieces = _JOINTS.split(word)
            wholes = [".".join(pieces) if word[0].isdigit() else "".join(pieces)]
            wholes += (piece for piece in pieces if len(pieces) > 1 and piece not in parts)
            found.joined.extend(stem(whole.casefold()) for whole in wholes)
        for part in parts:
            if (part := part.casefold()) in STOP_WORDS:
                found.stop.append(part)
            else:
                found.content.append(stem(part))
    return found


def unaccented(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).translate(_UNACCENTED)
