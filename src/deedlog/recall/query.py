"""Parses a search query into words, speakers, dates and sub-queries. No character of a query is special syntax."""

import math
import re
from datetime import date
from itertools import pairwise

from msgspec import Struct

from deedlog.events.search_ports import SearchReader, SearchScope, Term
from deedlog.recall import terms
from deedlog.recall.documents import ANYTHING, Digests, speaker_term
from deedlog.recall.terms import words

MOST_CHARS = 10_000

_MOST_WORDS, _MOST_TERMS, _MOST_PARTS = 256, 32, 8
# A few documents say little about which words are rare.
_IMAGINED_DOCUMENTS = 50
# Relatives are words with the same root. They are searched for when a word itself finds almost nothing, unless they
# are too many to mean much.
_RARE, _MOST_RELATIVES = 2, 1000
_ASKING_WORD = re.compile(rf"\b(?:{'|'.join(sorted(terms.ASKING_WORDS))})\b", re.IGNORECASE)
_PART_ENDS = re.compile(r"[?;\n\uff1f\uff1b]|,? and |, (?=wh|how)")
_QUESTION = re.compile(r"\?\s*$|^\W*(what|when|where|which|who|why|how)\b", re.IGNORECASE)
_FOR_TIME = re.compile(r"^\W*(when|how long)\b|\b(what|which) (year|month|day|date)\b", re.IGNORECASE)
_FOR_NAME = re.compile(r"\b(where|which|who|whose|names?|called|places?|city|cities|country|countries)\b", re.I)
_CAPITALISED = re.compile(r"(?<=\w )[A-Z][a-z]+")


class QueryWord(Struct, frozen=True, gc=False):
    """One word of a query. `count` is how many documents in the scope contain it. `root` may be empty."""

    term: Term
    root: Term
    count: int
    weight: float


class Query(Struct, frozen=True, kw_only=True):
    """A parsed query, weighted by how rare its words are in the scope.

    `size` is the number of documents in the scope. `words` are the words that can be found, and `missing` is the weight
    of those that no document contains. `parts` are the sub-queries.
    """

    size: int
    words: list[QueryWord]
    missing: float
    # The terms to search by, and their weights.
    sought: dict[Term, int]
    phrase: list[Term]
    pairs: list[bytes]
    parts: list[list[QueryWord]]
    # Each speaker's term, and the name as a word, in the order in which the query names them.
    speakers: list[tuple[Term, Term]]
    spans: list[terms.DateSpan]
    days: list[Term]
    # The query is no question, so it may be the very string that is wanted.
    is_literal: bool
    for_time: bool
    for_name: bool
    # The text to embed: without the speakers, whose names would drown the rest.
    meaning: str


def parse_query(
    text: str, today: date, session: SearchReader, scope: SearchScope, digests: Digests, is_whole: bool
) -> Query:
    """Parse a query, and count its words in the index. `is_whole` says that the scope has all its owners' documents."""
    term = digests.term
    size = session.size(scope.owners) if is_whole else session.counts(scope, [term(ANYTHING)])[0]
    spans, undated = terms.date_spans(text, today)
    found = words(_ASKING_WORD.sub(" ", undated))
    if not found.content and not spans:
        found = words(text)
    content = list(dict.fromkeys(found.content or (() if spans else found.stop)))[:_MOST_WORDS]
    named = [*content, *(word for name in _CAPITALISED.findall(undated)[:8] if (word := name.lower()) in found.stop)]
    spoken = dict(zip(named, session.counts(scope, [term(speaker_term(word)) for word in named]), strict=True))
    # A frequent speaker's name is in too many documents to be useful as a search word.
    frequent_speakers = [word for word in named if spoken[word] >= max(5, size / 20)]
    if set(content) <= set(frequent_speakers) and not spans:
        frequent_speakers = []
    plain = [word for word in content if word not in frequent_speakers]
    # A date is also looked for as it was written, but its absence does not count as missing.
    written = [word for word in words(text).joined if word[0].isdigit() and word not in found.joined] if spans else []
    wanted = list(dict.fromkeys(plain + found.joined[:_MOST_WORDS] + written[:_MOST_PARTS]))
    counts = dict(zip(wanted, session.counts(scope, list(map(term, wanted))), strict=True))
    rare = [word for word in plain if counts[word] <= _RARE and digests.root(word)]
    related = dict(zip(rare, session.counts(scope, list(map(digests.root, rare)), _MOST_RELATIVES), strict=True))

    known = {
        word: QueryWord(
            term(word), digests.root(word) if word in plain else b"", count, _weight(count or relatives, size)
        )
        for word, count in sorted(counts.items(), key=lambda each: each[1])
        if (relatives := related.get(word, 0)) or count
    }
    known = dict(list(known.items())[:_MOST_TERMS])
    sought = {word.term: round(100 * word.weight) for word in known.values() if word.count}
    for word, relatives in related.items():
        if word in known and counts[word] < relatives < _MOST_RELATIVES:
            sought.setdefault(known[word].root, round(30 * _weight(relatives, size)))
    # A pair of unspaced characters that is nowhere may only straddle two words.
    absent = [word for word in wanted if not counts[word] and (word in plain or word.isascii()) and word not in written]
    speakers = [word for word in named if word in frequent_speakers or spoken[word] > counts.get(word, 0) / 2]
    phrase = [term(word) for word in found.content[:_MOST_WORDS] if word not in frequent_speakers]
    return Query(
        size=size,
        words=list(known.values()),
        missing=sum(_weight(0, size) - (known[word].weight if word in known else 0) for word in absent),
        sought=sought,
        phrase=phrase,
        pairs=[first + second for first, second in pairwise(phrase[:_MOST_TERMS])],
        parts=_sub_queries(undated, known),
        speakers=[(term(speaker_term(word)), term(word)) for word in speakers],
        spans=spans[:_MOST_PARTS],
        days=[term(mark) for span in spans[:_MOST_PARTS] for mark in terms.date_terms_in(span)],
        is_literal=bool(phrase) and not _QUESTION.search(text),
        for_time=bool(_FOR_TIME.search(text)),
        for_name=bool(_FOR_NAME.search(text)),
        meaning=_without(text, frequent_speakers),
    )


def _weight(count: int, size: int) -> float:
    return math.log(1 + (max(size - count, 0) + _IMAGINED_DOCUMENTS) / (count + 0.5))


def _sub_queries(text: str, known: dict[str, QueryWord]) -> list[list[QueryWord]]:
    """The sub-queries of a query that asks for several things."""
    found = (words(part) for part in _PART_ENDS.split(text, _MOST_PARTS - 1))
    parts = [[known[w] for w in dict.fromkeys(each.content + each.joined) if w in known] for each in found]
    return parts if len(parts := list(filter(None, parts))) > 1 else []


def _without(text: str, names: list[str]) -> str:
    def unless_name(token: re.Match[str]) -> str:
        found = words(token[1])
        return "" if any(word in names for word in found.content + found.stop) else token[0]

    return " ".join(re.sub(r"(\w+)(?:['\u2019]s\b)?", unless_name, text).split()) if names else text
