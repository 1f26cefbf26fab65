"""The score of a candidate: a weighted sum of signals, each from 0 to 1. docs/recall.md says what each means."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from deedlog.events.clock import from_us
from deedlog.events.search import Document
from deedlog.recall import documents as traits
from deedlog.recall.candidates import Candidates
from deedlog.recall.query import Query

WEIGHTS = {
    "words": 1.5,
    "nearby": 4.0,
    "phrase": 1.0,
    "verbatim": 2.0,
    "answers": 1.5,
    "sitting": 1.5,
    "speaker": 2.5,
    "date": 5.0,
    "form": 2.0,
    "telling": 2.0,
    "recency": 0.25,
    "linked": 1.0,
    "opens": 0.0,
    "fact": 3.0,
    "importance": 2.0,
}
# Vectors tell much of what words would, so words then count for less.
WITH_MEANING = WEIGHTS | {
    "words": 0.5,
    "nearby": 3.5,
    "answers": 0.5,
    "sitting": 1.0,
    "opens": 0.5,
    "meaning": 2.5,
    "meaning nearby": 3.0,
}

_DAY_US = 86_400_000_000
_SAME_SITTING_US = _DAY_US // 4
_HALF_LIFE_US = 30 * _DAY_US
_RELATED = 0.4
# What a word counts for in the turn so many places away. Two back is usually the same speaker.
_NEARBY = {-2: 0.7, -1: 0.6, 1: 0.5, 2: 0.4}
_IN_THE_QUESTION = 0.9


class Scored(Struct, gc=False):
    """`held` is the weight of the query's words that it and its neighbours hold, and `own` that it holds alone."""

    document: Document
    why: dict[str, float]
    score: float
    held: float
    own: float
    cosine: float | None = None


def score(query: Query, found: Candidates) -> list[Scored]:
    """Those that have anything to do with the query."""
    documents = found.documents
    if not documents:
        return []
    presence, strength = _matches(query, documents)
    places = {(each.stream, each.turn): index for index, each in enumerate(documents) if each.turn is not None}
    before: list[int | None] = [None] * len(documents)
    opens = [document.turn == 1 for document in documents]
    nearby = [dict(each) for each in presence]
    for index, document in enumerate(documents):
        if document.turn is None:
            continue
        for step, share in _NEARBY.items():
            other = places.get((document.stream, document.turn + step))
            if other is None:
                continue
            if abs(documents[other].time_us - document.time_us) > _SAME_SITTING_US:
                opens[index] |= step == -1
                continue
            if step == -1 and documents[other].traits & traits.ASKS:
                before[index], share = other, _IN_THE_QUESTION
            mine = nearby[index]
            for word, weight in presence[other].items():
                if weight * share > mine.get(word, 0):
                    mine[word] = weight * share
    held = [sum(each.values()) for each in nearby]
    most_held, newest = max(held) or 1, max(document.time_us for document in documents)
    meaning = _meanings(documents, found.cosines)
    sittings = [(d.stream, d.time_us // _DAY_US) if d.turn is not None else d.seq for d in documents]
    best_words, best_meaning = _best_of(sittings, strength), _best_of(sittings, meaning)
    nearness = _nearness(query, documents)
    form = traits.TELLS_TIME * query.for_time or traits.NAMES * query.for_name
    phrase = b"".join(query.phrase)

    weights, results = WITH_MEANING if found.cosines else WEIGHTS, []
    for index, document in enumerate(documents):
        asked, terms, near = before[index], document.terms, held[index] / most_held
        date = nearness.get(document.time_us // _DAY_US, 0.0)
        if not (near or date or meaning[index]):
            continue
        has_words = bool(presence[index])
        signals = {
            "words": strength[index],
            "nearby": near,
            "phrase": has_words and bool(query.pairs) and sum(map(terms.__contains__, query.pairs)) / len(query.pairs),
            "verbatim": has_words and query.is_literal and phrase in terms,
            "answers": 0 if asked is None else strength[asked],
            "sitting": best_words[sittings[index]],
            "speaker": _speaker(query, document) if query.speakers else 0,
            "date": date,
            "form": bool(document.traits & form),
            "telling": _telling(document),
            "opens": opens[index],
            "recency": 0.5 ** ((newest - document.time_us) / _HALF_LIFE_US),
            "linked": document.seq in found.linked,
            "meaning": meaning[index],
            "meaning nearby": (2 * best_meaning[sittings[index]] + (0 if asked is None else meaning[asked])) / 3,
            "fact": 0 if document.turn is not None else max(near, meaning[index]),
        }
        why = {name: weights[name] * value for name, value in signals.items() if value and weights[name]}
        own = sum(presence[index].values())
        results.append(Scored(document, why, sum(why.values()), held[index], own, found.cosines.get(document.seq)))
    return results


def _matches(query: Query, documents: list[Document]) -> tuple[list[dict[int, float]], list[float]]:
    """The weight of each of the query's words in each document; and its BM25, as a share of the best."""
    usual = sum(document.length for document in documents) / len(documents) or 1
    presence: list[dict[int, float]] = [{} for _ in documents]
    strength = [0.0] * len(documents)
    for place, word in enumerate(query.words):
        term, root, weight = word.term, word.root, word.weight
        for index, document in enumerate(documents):
            if root and root not in document.terms:
                continue
            if times := document.terms.count(term):
                presence[index][place] = weight
                strength[index] += weight * 2.2 * times / (times + 1.2 * (0.6 + 0.4 * document.length / usual))
            elif root:
                presence[index][place] = weight * _RELATED
                strength[index] += weight * _RELATED
    strongest = max(strength) or 1
    return presence, [each / strongest for each in strength]


def _meanings(documents: list[Document], cosines: dict[int, float]) -> list[float]:
    """Cosines from the candidates' lower quartile to their best, since each model has a range of its own."""
    if not cosines:
        return [0.0] * len(documents)
    ordered = sorted(cosines.values())
    low, usual = (ordered[len(ordered) // 4], ordered[len(ordered) // 2]) if len(ordered) >= 20 else (0.0, 0.0)
    spread = max(ordered[-1] - low, 0.2)
    # What still waits for its vector is neither favoured nor held back.
    return [max(0.0, (cosines.get(document.seq, usual) - low) / spread) for document in documents]


def _best_of(groups: Sequence[object], values: list[float]) -> dict[object, float]:
    best: dict[object, float] = defaultdict(float)
    for group, value in zip(groups, values, strict=True):
        if value > best[group]:
            best[group] = value
    return best


def _nearness(query: Query, documents: list[Document]) -> dict[int, float]:
    days = {document.time_us // _DAY_US for document in documents} if query.spans else ()
    return {day: max(span.nearness(from_us(day * _DAY_US).date()) for span in query.spans) for day in days}


def _speaker(query: Query, document: Document) -> float:
    """A fact has no speaker, and counts for whom it names."""
    for place, (mark, name) in enumerate(query.speakers):
        if (name if document.turn is None else mark) in document.terms:
            return 0.5 if place else 1.0
    return 0.0


def _telling(document: Document) -> float:
    """Something happened, it has a number or a title, and it does not end in a question."""
    has = document.traits
    return (
        0.25 * bool(has & traits.TELLS_TIME) + 0.4 * bool(has & traits.SPECIFIC) + 0.35 * (not has & traits.ENDS_ASKING)
    )
