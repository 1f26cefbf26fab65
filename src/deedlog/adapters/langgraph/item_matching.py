"""Filtering and ranking for searches of the LangGraph store: by fields, by namespace, by words and by vectors."""

import math
import operator
import re
import struct
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from langgraph.store.base import MatchCondition

from deedlog.events.errors import InvalidInput

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
# Scripts without spaces are matched character by character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")


def matches_filter(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and any(key.startswith("$") for key in wanted):
        return all(_compares(value, name, other) for name, other in wanted.items())
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(matches_filter(value.get(key), each) for key, each in wanted.items())
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(matches_filter, value, wanted))
    return bool(value == wanted)


def _compares(value: Any, name: str, other: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == other) == (name == "$eq")
    if name not in _ORDERINGS:
        raise InvalidInput(f"{name!r:.40} is not an operator of a filter. Use $eq, $ne, {', '.join(_ORDERINGS)}.")
    try:
        return bool(_ORDERINGS[name](float(value), float(other)))
    except (TypeError, ValueError):
        return isinstance(value, str) and isinstance(other, str) and _ORDERINGS[name](value, other)


def matches_namespace(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    path = tuple(condition.path)
    labels = namespace[: len(path)] if condition.match_type == "prefix" else namespace[len(namespace) - len(path) :]
    return len(namespace) >= len(path) and all(want in ("*", label) for want, label in zip(path, labels, strict=True))


def keyword_scores(query: str, texts: Sequence[str]) -> list[float]:
    """Each text's BM25 score, with word frequencies taken from these texts."""
    documents = [Counter(_words(text)) for text in texts]
    average = sum(each.total() for each in documents) / len(documents) if documents else 0
    having = {word: sum(word in each for each in documents) for word in _words(query)}
    rarity = {word: math.log(1 + (len(documents) - n + 0.5) / (n + 0.5)) for word, n in having.items() if n}

    def score(words: Counter[str]) -> float:
        damping = 1.2 * (0.25 + 0.75 * words.total() / (average or 1))
        return sum(weight * words[word] * 2.2 / (words[word] + damping) for word, weight in rarity.items())

    return [score(each) for each in documents]


def _words(text: str) -> list[str]:
    plain = "".join(each for each in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(each))
    return [word.removesuffix("s") if len(word) > 3 else word for word in _WORD.findall(plain)]


def pack_vector(vector: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(vector)}f", *vector)


def cosine(query: Sequence[float], stored: bytes) -> float:
    if len(stored) != 4 * len(query):
        raise InvalidInput("An item was embedded by a model of another width. Put the items again with this one.")
    vector = struct.unpack(f"<{len(query)}f", stored)
    return float(sum(map(operator.mul, query, vector)) / (math.hypot(*query) * math.hypot(*vector) or 1))
