"""Scores how a later message and its reply are phrased, by a table of words and pairs of words.

What a message is about is left out: a word of the query stands as `<asked>`, one of the earlier message as `<old>`, and
other rare words by their kind. So "not <old>" and "<name> now" hold for any subject.
`benchmarks/correction_fit.py` writes the table.
"""

import re
from collections.abc import Collection, Container
from functools import cache
from importlib.resources import files
from itertools import pairwise
from math import fsum
from typing import NamedTuple

from deedlog.recall import wording
from deedlog.recall.statements import sentences
from deedlog.recall.terms import STOP_WORDS, stem

TABLE = "phrasing.tsv"
REPLY_CHARS = 200  # Only its opening says how a reply takes the message.

_CAPITALISED = re.compile(r"(?<=\S )[A-Z][a-z]\w+")
_LISTS = {name.lower(): each for name, each in vars(wording).items() if isinstance(each, wording.Phrases)}


class Phrasing(NamedTuple):
    """The table's columns. Each is a sum of log-odds."""

    changes: float  # The message changes what was said.
    is_elliptical: float  # It can only be meant of the turn just before it.
    is_acknowledged: float  # Its reply takes note of a change.


def phrasing_of(message: str, reply: str, earlier: Collection[str], asked: Collection[str]) -> Phrasing:
    """`earlier` and `asked` are the stems of the earlier message and of the query."""
    table = _table()
    own, replied = (
        [table[each] for each in features(text, earlier, asked, table) if each in table] for text in (message, reply)
    )
    return Phrasing(
        fsum(each.changes for each in own),
        fsum(each.is_elliptical for each in own),
        fsum(each.is_acknowledged for each in replied),
    )


@cache
def common_stems() -> frozenset[str]:
    """The stems of the words that chats on any subject often have."""
    return frozenset(stem(name) for name in _table() if name.isalpha())


def features(text: str, earlier: Collection[str], asked: Collection[str], common: Container[str]) -> set[str]:
    """A text's words and pairs of words, and the lists of `wording.py` that it has a phrase of."""
    found = set[str]()
    for sentence in filter(None, sentences(text)):
        tokens, names = wording.tokens(sentence), {each.lower() for each in _CAPITALISED.findall(sentence)}
        end = "?" if "?" in sentence[-3:] else "$"
        kinds = ["^", *(_kind(each, names, earlier, asked, common) for each in tokens[1:-1]), end]
        found.update(kinds[1:], map(" ".join, pairwise(kinds)))
        found.update(f"[{name}] {end}" for name, phrases in _LISTS.items() if phrases.find(tokens))
    return found


def _kind(word: str, names: set[str], earlier: Collection[str], asked: Collection[str], common: Container[str]) -> str:
    is_number = word[0].isdigit()
    if word not in STOP_WORDS:
        if (root := stem(word)) in asked:
            return "<asked>"
        if root in earlier:
            return "<old-number>" if is_number else "<old>"
    if is_number or word in names:
        return "<number>" if is_number else "<name>"
    return "<person>" if word in wording.PEOPLE else word if word in common else "<word>"


@cache
def _table() -> dict[str, Phrasing]:
    lines = files(__package__).joinpath(TABLE).read_text("utf-8").splitlines()
    return {name: Phrasing(*map(float, weights)) for name, *weights in (line.split("\t") for line in lines[1:])}
