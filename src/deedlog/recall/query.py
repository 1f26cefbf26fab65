"""Parses a search query into words, speakers and dates. No character of a query is special syntax."""

import math
import re
from datetime import date
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.limits import MAX_SEQ
from deedlog.events.search_ports import SearchReader, SearchScope, Term
from deedlog.recall import dates, languages, terms
from deedlog.recall.documents import FOREIGN, NAMED, PASSAGE, REVISION, Digests, speaker_term
from deedlog.recall.statement_values import CLOCK, CODE, DATE, FREQUENCY, MONEY, NAME, NUMBER, WEEKDAY
from deedlog.recall.subjects import subject_term, subjects_named_by
from deedlog.recall.terms import Words, words
from deedlog.recall.wording import LIGHT_STEMS

MOST_CHARS = 10_000

_MOST_WORDS, _MOST_TERMS, _MOST_DATES = 256, 32, 8
# What a stop word of another language counts for. The lists of those are too broad to drop their words.
_FOREIGN_STOP_WORD = 0.2
_LIGHT_WORD = 0.5  # Such as "get" or "thing".
_OF_SUBJECT = 0.8  # What another word of a subject counts for, where the query has the subject's name.
# A few documents say little about which words are rare.
_IMAGINED_DOCUMENTS = 50
# Relatives are words with the same root. They are searched for when a word itself finds almost nothing, unless they
# are too many to mean much.
_RARE, _MOST_RELATIVES = 2, 1000
# In a search of all users, a word that so many documents have only ranks what the rarer words find. Otherwise each
# search would read a fixed share of the tenant.
_EVERYWHERE = 5000
_ASKING_WORD = re.compile(
    rf"\b(?:{'|'.join(sorted(terms.ASKING_WORDS))}|how (?:long|old|often|far|big|large|fast|late|soon))\b",
    re.IGNORECASE,
)
_QUESTION = re.compile(r"\?\s*$|^\W*(what|when|where|which|who|why|how)\b", re.IGNORECASE)
# The kinds of value that a question asks for.
_ASKS_FOR = {
    frozenset({DATE, WEEKDAY, CLOCK, NUMBER}): re.compile(
        r"^\W*(when|how long)\b|\b(what|which) (year|month|day|date|time)\b|\bdeadline\b", re.IGNORECASE
    ),
    frozenset({NUMBER, MONEY, FREQUENCY}): re.compile(
        r"\bhow (many|much|old|big|large|often|far|fast)\b", re.IGNORECASE
    ),
    frozenset({NAME, CODE}): re.compile(
        r"\b(where|who|whose|names?|called|places?|city|cities|country|countries)\b", re.I
    ),
}
# It asks what the assistant said or did, unlike "can you tell me" or "do you know".
_OF_ASSISTANT = re.compile(
    r"\b(?:(?:did|had|have|were) you|your|the assistant"
    r"|(?<!can )(?<!could )(?<!would )(?<!do )you(?:'ve|'d| had| have)? "
    r"(?:[a-z]+ed|said|told|gave|wrote|made|found|chose|sent|built|came|put|set|ran)"
    r"|(?:was|were) (?:i |we )?(?:recommended|suggested|advised|told))\b",
    re.IGNORECASE,
)
_OF_PAST = re.compile(r"\bdid\b(?! (?:i|we) (?:say|tell|mention|set|decide|choose|agree))", re.IGNORECASE)
_OF_LATEST = re.compile(r"\b(?:latest|most recent(?:ly)?|so far|in total|end up|finally)\b", re.IGNORECASE)
_OF_MEMORY = re.compile(
    r"\byour (?:memory|notes|records)\b|\b(?:did|have) you (?:remember|store|save|note|record)", re.I
)
_CAPITALISED = re.compile(r"(?<=\w )[A-Z][a-z]+")


class QueryWord(Struct, frozen=True, gc=False):
    """One word of a query. `count` is how many documents in the scope contain it.

    `foreign` is the term for its stem in another language that the scope has. That and `root` may be empty.
    `subjects` has the weight of the term of each subject that it names, as "phone" names that of "Pixel".
    """

    stem: str
    term: Term
    foreign: Term
    root: Term
    count: int
    weight: float
    subjects: dict[Term, float]


class Query(Struct, frozen=True, kw_only=True):
    """A parsed query, weighted by how rare its words are in the scope.

    `size` is the number of documents in the scope. `words` are the words that can be found, and `missing` is the weight
    of those that no document contains.
    """

    size: int
    words: list[QueryWord]
    missing: float
    # The terms to search by, and their weights.
    sought: dict[Term, int]
    pairs: list[bytes]
    # Each speaker's term, and the name as a word, in the order in which the query names them.
    speakers: list[tuple[Term, Term]]
    spans: list[dates.DateSpan]
    days: list[Term]
    # The query is no question, so it may be the very string that is wanted.
    is_literal: bool
    # The kinds of value that it asks for, if it says.
    kinds: frozenset[str]
    is_of_assistant: bool
    is_of_past: bool  # It asks what happened, and not how things stand.
    # Whether the scope has any message with a plain cue of a change, and any bulk.
    has_revisions: bool
    has_bulk: bool
    # The text to embed: without the speakers, whose names would drown the rest.
    meaning: str


def parse_query(
    text: str, today: date, session: SearchReader, scope: SearchScope, digests: Digests, is_whole: bool
) -> Query:
    """Parse a query, and count its words in the index. `is_whole` says that the scope has all its owners' documents."""
    term = digests.term
    size = session.size(scope.owners) if is_whole else session.counts(scope, [term(PASSAGE)])[0]
    spans, undated = dates.date_spans(text, today)
    found = words(_ASKING_WORD.sub(" ", undated))
    if not found.content and not spans:
        found = words(text)
    content = list(dict.fromkeys(found.content or (() if spans else found.stop)))[:_MOST_WORDS]
    named = [*content, *(word for name in _CAPITALISED.findall(undated)[:8] if (word := name.lower()) in found.stop)]
    # Most scopes lack some kinds of message altogether, and one look saves looking for each word among those.
    (has_bulk,) = session.counts(replace(scope, bulk=True), [term(PASSAGE)], 1)
    scope = scope if has_bulk else replace(scope, bulk=False)
    has_names, has_revisions = session.counts(scope, [term(NAMED), term(REVISION)], 1)
    has_foreign = not languages.is_english(text) and session.counts(scope, [term(FOREIGN)], 1)[0]
    named = named if has_names else []
    spoken = dict(zip(named, session.counts(scope, [term(speaker_term(word)) for word in named]), strict=True))
    # A frequent speaker's name is in too many documents to be useful as a search word.
    frequent_speakers = [word for word in named if spoken[word] >= max(5, size / 20)]
    if set(content) <= set(frequent_speakers) and not spans:
        frequent_speakers = []
    plain = [word for word in content if word not in frequent_speakers]
    # A date is also looked for as it was written, but its absence does not count as missing.
    written = _date_words(text, found) if spans else []
    wanted = list(dict.fromkeys(plain + found.joined[:_MOST_WORDS] + written[:_MOST_DATES]))
    most = _EVERYWHERE if scope.owners is None else MAX_SEQ
    counts = dict(zip(wanted, session.counts(scope, list(map(term, wanted)), most), strict=True))
    foreign = _foreign_forms(undated, plain, session, scope, digests) if has_foreign else {}
    counts |= {word: max(counts[word], count) for word, (_, count) in foreign.items()}
    slight = languages.stop_stems(undated, languages.languages_of(undated)) if has_foreign else set()
    rare = [word for word in plain if counts[word] <= _RARE and digests.root(word)]
    related = dict(zip(rare, session.counts(scope, list(map(digests.root, rare)), _MOST_RELATIVES), strict=True))

    def weight(word: str, count: int) -> float:
        return rarity(count, size) * (
            _FOREIGN_STOP_WORD if word in slight else _LIGHT_WORD if word in LIGHT_STEMS else 1
        )

    finding = [word for word in plain[:_MOST_TERMS] if counts[word] < most]
    known, subjects = {}, _subjects_named({word: counts[word] for word in finding}, session, scope, digests)
    for word, count in sorted(counts.items(), key=lambda each: each[1]):
        if alike := count or related.get(word) or min(subjects.get(word, {}).values(), default=0):
            known[word] = QueryWord(
                *(word, term(word), foreign[word][0] if word in foreign else b""),
                *(digests.root(word) if word in plain else b"", count, weight(word, alike)),
                {mark: _OF_SUBJECT * weight(word, max(n, alike)) for mark, n in subjects.get(word, {}).items()},
            )
    known = dict(list(known.items())[:_MOST_TERMS])
    present = [word for word in known.values() if word.count]
    leading = [word for word in present if word.count < most] or present
    sought = {word.term: round(100 * word.weight) for word in leading}
    sought |= {word.foreign: round(100 * word.weight) for word in leading if word.foreign}
    for word, relatives in related.items():
        if word in known and counts[word] < relatives < _MOST_RELATIVES:
            sought.setdefault(known[word].root, round(30 * weight(word, relatives)))
    sought |= {mark: round(100 * share) for word in known.values() for mark, share in word.subjects.items()}
    # A pair of unspaced characters that is nowhere may only straddle two words.
    absent = [word for word in wanted if not counts[word] and (word in plain or word.isascii()) and word not in written]
    speakers = [word for word in named if word in frequent_speakers or spoken[word] > counts.get(word, 0) / 2]
    phrase = [term(word) for word in found.content[:_MOST_WORDS] if word not in frequent_speakers]
    return Query(
        size=size,
        words=list(known.values()),
        missing=sum(weight(word, 0) - (known[word].weight if word in known else 0) for word in absent),
        sought=sought,
        pairs=[first + second for first, second in pairwise(phrase[:_MOST_TERMS])],
        speakers=[(term(speaker_term(word)), term(word)) for word in speakers],
        spans=spans[:_MOST_DATES],
        days=[term(mark) for span in spans[:_MOST_DATES] for mark in dates.date_terms_in(span)],
        is_literal=bool(phrase) and not _QUESTION.search(text) and terms.FIRST_PERSON.isdisjoint(found.stop),
        kinds=next((kinds for kinds, asking in _ASKS_FOR.items() if asking.search(text)), frozenset()),
        is_of_assistant=bool(_OF_ASSISTANT.search(_OF_MEMORY.sub("", text))),
        is_of_past=bool(_OF_PAST.search(text)) and not _OF_LATEST.search(text),
        has_revisions=bool(has_revisions),
        has_bulk=bool(has_bulk),
        meaning=_without(text, frequent_speakers),
    )


def rarity(count: int, size: int) -> float:
    """The weight of a word that `count` of `size` documents have."""
    return math.log(1 + (max(size - count, 0) + _IMAGINED_DOCUMENTS) / (count + 0.5))


def _subjects_named(
    counts: dict[str, int], session: SearchReader, scope: SearchScope, digests: Digests
) -> dict[str, dict[Term, int]]:
    """For each word, the terms of the subjects that it names and that find more than it does, and their counts."""
    named = [(word, digests.term(subject_term(n))) for word in counts for n in subjects_named_by(word)]
    found: dict[str, dict[Term, int]] = {}
    counted = session.counts(scope, [mark for _, mark in named], _MOST_RELATIVES)
    for (word, mark), count in zip(named, counted, strict=True):
        if counts[word] < count < _MOST_RELATIVES:
            found.setdefault(word, {})[mark] = count
    return found


def _date_words(text: str, undated: Words) -> list[str]:
    """The words of the dates that a query spells out, such as "march" and "29". A message may spell them out too."""
    whole, months = words(text), {terms.stem(name) for name in dates.MONTHS}
    found = (word for word in whole.joined + whole.content if word[0].isdigit() or word in months)
    return [word for word in found if word not in undated.content + undated.joined]


def _foreign_forms(
    text: str, stems: list[str], session: SearchReader, scope: SearchScope, digests: Digests
) -> dict[str, tuple[Term, int]]:
    """Stem a query in each language that the scope has. Gives each word's commonest form, and how many have that."""
    marks = [digests.term(languages.language_term(each)) for each in languages.LANGUAGES]
    used = [each for each, count in zip(languages.LANGUAGES, session.counts(scope, marks, 1), strict=True) if count]
    forms = [
        (word, digests.term(form))
        for language in used
        for word, form in languages.stem_terms(text, language).items()
        if word in stems[:_MOST_TERMS]
    ]
    counted = sorted(zip(session.counts(scope, [form for _, form in forms]), forms, strict=True))
    return {word: (form, count) for count, (word, form) in counted if count}


def _without(text: str, names: list[str]) -> str:
    def unless_name(token: re.Match[str]) -> str:
        found = words(token[1])
        return "" if any(word in names for word in found.content + found.stop) else token[0]

    return " ".join(re.sub(r"(\w+)(?:['\u2019]s\b)?", unless_name, text).split()) if names else text
