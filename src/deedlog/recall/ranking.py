"""Scores the candidates of a search.

A score is a weighted sum of signals, each from 0 to 1; `results.Hit` says what each means. A sitting is a
stretch of one conversation with no long pause.
"""

from collections.abc import Sequence
from functools import cache
from operator import mul

from msgspec import Struct

from deedlog.events.clock import from_us
from deedlog.events.search_ports import NO_TURN, Document, Term
from deedlog.recall import documents as traits
from deedlog.recall.candidates import Candidates
from deedlog.recall.query import Query
from deedlog.recall.statement_values import DATE, MONEY, NAME

# In the order of a candidate's signals. Hundreds are scored and few are shown, so they are named only when asked for.
WEIGHTS = {
    "words": 5.0,
    "phrase": 1.0,
    "answers": 1.0,
    "sitting": 1.75,
    "speaker": 3.5,
    "date": 3.5,
    "form": 1.25,
    "telling": 1.5,
    "fact": 3.0,
    "meaning": 0.0,
}
# Vectors tell much of what words would, so words then count for less.
WITH_MEANING = WEIGHTS | {"words": 3.25, "answers": 0.5, "sitting": 0.5, "speaker": 2.5, "meaning": 4.0}
IMPORTANCE = 2.0

_DAY_US = 86_400_000_000
_SAME_SITTING_US = _DAY_US // 4
_RELATED = 0.4  # What a word with the same root counts for.
# What a word counts for in the next two turns and in the last two. Two on is usually the same speaker.
_ONWARD, _BACK, _TO_THE_ANSWER = (0.6, 0.7), (0.5, 0.4), 0.9
# What being the right speaker counts for in a turn that is only near a match: for a user, whose next turn often
# changes the subject, and for someone whom the query names.
_ONLY_NEAR = (0.6, 0.85)
_OWN_SHARE = 0.1  # Of `words`, what goes by the document's own BM25. It puts the closer of two matches first.
_SATURATION, _BY_LENGTH = 1.2, 0.6  # BM25's k1 and b.
_TRAIT_OF_KIND = {DATE: traits.TELLS_TIME, MONEY: traits.COUNTS, NAME: traits.NAMES}


class Match(Struct, gc=False):
    """How well a document's best passage matches. `present` has the weight of each query word in it, by its place."""

    passage: int
    terms: bytes
    strength: float
    present: dict[int, float]


_NO_MATCH = Match(0, b"", 0.0, {})


class ScoredDocument(Struct, gc=False):
    """A candidate with its score. `matched_weight` is the weight of the query's words in it and its neighbours."""

    document: Document
    match: Match
    signals: tuple[float, ...]
    weights: tuple[float, ...]
    score: float
    matched_weight: float
    cosine: float | None

    def signal(self, name: str) -> float:
        return self.signals[list(WEIGHTS).index(name)]

    def why(self) -> dict[str, float]:
        return {name: p for name, p in zip(WEIGHTS, map(mul, self.signals, self.weights), strict=True) if p}


def unscored(document: Document) -> ScoredDocument:
    """A document that a search has come to by another way than its query."""
    nothing = (0.0,) * len(WEIGHTS)
    return ScoredDocument(document, _NO_MATCH, nothing, nothing, 0.0, 0.0, None)


def score(query: Query, found: Candidates, separator: Term) -> list[ScoredDocument]:
    """Score the candidates, leaving out those that have nothing to do with the query. `separator` begins a passage."""
    if not (documents := found.documents):
        return []
    matches = _matches(query, documents, separator)
    strongest = max(each.strength for each in matches) or 1
    strength = [each.strength / strongest for each in matches]
    nearby, asked = _neighbourhood(query, documents, matches, found.previous)
    most_nearby, meaning = max(nearby) or 1, _meanings(documents, found.cosines)
    sittings = [(d.stream, d.time_us // _DAY_US) if d.turn is not None else d.seq for d in documents]
    best_words, best_meaning = _best_of(sittings, strength), _best_of(sittings, meaning)
    nearness, form = _nearness(query, documents), next((t for k, t in _TRAIT_OF_KIND.items() if k in query.kinds), 0)
    weights = tuple((WITH_MEANING if found.cosines else WEIGHTS).values())

    results = []
    for index, document in enumerate(documents):
        near, meant, own, match = nearby[index] / most_nearby, meaning[index], strength[index], matches[index]
        date = nearness.get(document.time_us // _DAY_US, 0.0) if nearness else 0.0
        if not (near or date or meant):
            continue
        question, sitting = asked.get(index), sittings[index]
        around = (2 * best_meaning.get(sitting, 0.0) + (0 if question is None else meaning[question])) / 3
        signals = (
            near + _OWN_SHARE * (own - near),
            _phrase(query, match.terms) if own else 0.0,
            0.0 if question is None else strength[question],
            best_words.get(sitting, 0.0),
            _speaker(query, document) * (1.0 if own or not near else _ONLY_NEAR[bool(query.speakers)]),
            date,
            1.0 if document.traits & form else 0.0,
            _telling(document.traits),
            max(near, meant) if document.turn is None else 0.0,
            (meant + around) / 2,
        )
        total, cosine = sum(map(mul, signals, weights)), found.cosines.get(document.seq)
        results.append(ScoredDocument(document, match, signals, weights, total, nearby[index], cosine))
    return results


def _matches(query: Query, documents: list[Document], separator: Term) -> list[Match]:
    """Each document's best passage, by BM25."""
    size = sum(len(each.terms) - each.terms.find(separator) for each in documents)
    usual = size / (sum(each.terms.count(separator) for each in documents) or 1) or 1
    held: dict[int, list[int]] = {}
    for place, word in enumerate(query.words):
        for term in filter(None, (word.root or word.term, word.foreign, *word.subjects)):
            for index in [index for index, each in enumerate(documents) if term in each.terms]:
                if place not in (places := held.setdefault(index, [])):
                    places.append(place)
    matches = [_NO_MATCH] * len(documents)
    for index, places in held.items():
        for number, terms in enumerate(documents[index].terms.split(separator)[1:]):
            strength, present = 0.0, {}
            damping = _SATURATION * (1 - _BY_LENGTH + _BY_LENGTH * len(terms) / usual)
            for place in places:
                word = query.words[place]
                if times := terms.count(word.term) or (word.foreign and terms.count(word.foreign)):
                    present[place] = word.weight
                    strength += word.weight * (1 + _SATURATION) * times / (times + damping)
                    continue
                related = word.weight * _RELATED if word.root and word.root in terms else 0.0
                if related := max([related, *(weight for term, weight in word.subjects.items() if term in terms)]):
                    present[place] = related
                    strength += related
            if strength > matches[index].strength:
                matches[index] = Match(number, terms, strength, present)
    return matches


def _neighbourhood(
    query: Query, documents: list[Document], matches: list[Match], previous: dict[int, int]
) -> tuple[list[float], dict[int, int]]:
    """The weight of the query's words in and around each document, and the question just before each, by place."""
    places = {each.seq: index for index, each in enumerate(documents)}
    before = {
        later: earlier
        for later, earlier in ((places[later], places[earlier]) for later, earlier in previous.items())
        if abs(documents[later].time_us - documents[earlier].time_us) <= _SAME_SITTING_US
    }
    after, nearby = {earlier: later for later, earlier in before.items()}, [each.present.copy() for each in matches]
    asking = {index for index in after if documents[index].traits & traits.ASKS}
    if not query.speakers:
        # An assistant that repeats its user's words and adds "Anything else?" has not asked about them.
        replies = (each for each in asking if each in before and not documents[each].traits & traits.BY_USER)
        asking -= {
            i for i in replies if matches[i].present and matches[i].present.keys() <= matches[before[i]].present.keys()
        }
    for index, match in enumerate(matches):
        onward = (_TO_THE_ANSWER, _ONWARD[1]) if index in asking else _ONWARD
        for links, shares in ((after, onward), (before, _BACK)) if match.present else ():
            other = index
            for share in shares:
                if (other := links.get(other, -1)) < 0:
                    break
                theirs = nearby[other]
                for word, weight in match.present.items():
                    if weight * share > theirs.get(word, 0):
                        theirs[word] = weight * share
    asked = {later: earlier for later, earlier in before.items() if earlier in asking}
    return [sum(each.values()) for each in nearby], asked


def _phrase(query: Query, terms: bytes) -> float:
    return sum(map(terms.__contains__, query.pairs)) / len(query.pairs) if query.pairs else 0.0


def _speaker(query: Query, document: Document) -> float:
    """The signal for being said by whom the query asks about: someone it names, the assistant, or else the user.

    A fact has no speaker, so it counts for whom it names. A tool speaks for nobody, and so counts half.
    """
    if query.speakers:
        for place, (mark, name) in enumerate(query.speakers):
            if (name if document.turn is None else mark) in document.terms:
                return 0.5 if place else 1.0
        return 0.0
    is_by_user = document.turn is None or bool(document.traits & traits.BY_USER)
    share = 0.5 if document.turn == NO_TURN else float(is_by_user != query.is_of_assistant)
    # A query that is no question may be the very string that is wanted, whoever said it.
    return share / 2 if query.is_literal and not query.is_of_assistant else share


@cache
def _telling(has: int) -> float:
    """The signal for a text in which the speaker tells of themselves, with a time, a number or a title."""
    if has & traits.ONLY_ASKS:
        return 0.0
    specific = traits.COUNTS | traits.QUOTES
    return (
        sum(map(bool, (has & traits.TELLS_TIME, has & specific, has & traits.OF_SELF, ~has & traits.OF_LISTENER))) / 4
    )


def _meanings(documents: list[Document], cosines: dict[int, float]) -> list[float]:
    """Scale the cosines from the candidates' lower quartile to their best, since each model has a range of its own."""
    if not cosines:
        return [0.0] * len(documents)
    ordered = sorted(cosines.values())
    low, usual = (ordered[len(ordered) // 4], ordered[len(ordered) // 2]) if len(ordered) >= 20 else (0.0, 0.0)
    spread = max(ordered[-1] - low, 0.2)
    # What still waits for its vector is neither favoured nor penalised.
    return [max(0.0, (cosines.get(document.seq, usual) - low) / spread) for document in documents]


def _best_of(groups: Sequence[object], values: list[float]) -> dict[object, float]:
    best: dict[object, float] = {}
    for group, value in zip(groups, values, strict=True):
        if value and value > best.get(group, 0):
            best[group] = value
    return best


def _nearness(query: Query, documents: list[Document]) -> dict[int, float]:
    days = {document.time_us // _DAY_US for document in documents} if query.spans else ()
    return {day: max(span.nearness(from_us(day * _DAY_US).date()) for span in query.spans) for day in days}
