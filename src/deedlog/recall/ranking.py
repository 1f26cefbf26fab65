"""Ranking: fetching candidates, scoring them, and judging whether any is an answer.

A score is a weighted sum of signals, each from 0 to 1; docs/recall.md says what each means. A sitting is a stretch of
one conversation with no long pause.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, time
from functools import cache
from itertools import pairwise
from operator import mul

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.clock import from_us, to_us
from deedlog.events.search_ports import TERM_BYTES, Document, SearchReader, SearchScope, Term, Vector
from deedlog.recall import documents as traits
from deedlog.recall.documents import ANYTHING, FACT, OF_LISTENER, OF_SELF, Digests
from deedlog.recall.query import Query, QueryWord

NEIGHBOURS = 2
SEEDS = 60

_FEW = 10
_MOST_BRIDGES = 24
# A word that more documents than this hold does not tie two of them together.
_BRIDGE_UP_TO = 5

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
    "fact": 3.0,
    "importance": 2.0,
}
# Vectors tell much of what words would, so words then count for less.
WITH_MEANING = WEIGHTS | {
    "words": 0.5,
    "nearby": 3.0,
    "answers": 0.5,
    "sitting": 0.5,
    "opens": 0.5,
    "meaning": 2.5,
    "meaning nearby": 2.5,
}

_DAY_US = 86_400_000_000
_SAME_SITTING_US = _DAY_US // 4
_HALF_LIFE_US = 30 * _DAY_US
_RELATED = 0.4
# What a word counts for in the turn so many places on. Two on is usually the same speaker.
_NEARBY = {-2: 0.4, -1: 0.5, 1: 0.6, 2: 0.7}
_TO_THE_ANSWER = 0.9

# The order of a candidate's signals. Hundreds are scored and few are shown, so they are named only when asked for.
_SIGNALS = (
    "speaker", "date", "words", "nearby", "phrase", "verbatim", "answers", "sitting", "form", "telling", "opens",
    "recency", "linked", "fact", "meaning", "meaning nearby",
)  # fmt: skip

# Below one half, because saying "unknown" of something that memory does know is the worse mistake.
CONFIDENT_FROM = 0.35
HITS_JUDGED = 5

# Two logistic models, fitted to as many answerable questions as unanswerable ones, and rounded.
BY_WORDS = {"base": -1.5, "covered": 4.5, "missing": -2.0, "date": 1.0, "other speaker": -1.5}
BY_MEANING = {"base": -3.25, "covered": 3.5, "missing": -2.0, "date": 2.0, "other speaker": -2.0, "cosine": 5.5}

# In fewer documents than this, a word is often missing only because so little has been said.
_ENOUGH_DOCUMENTS = 400


class Candidates(Struct, frozen=True):
    """The documents to be scored. `linked` are those that a second hop reached from the best match."""

    documents: list[Document]
    cosines: dict[int, float]
    linked: set[int]
    previous: dict[int, int]  # The turn before each message, where it was fetched.


def gather_candidates(
    session: SearchReader,
    scope: SearchScope,
    query: Query,
    vector: Vector | None,
    digests: Digests,
    limit: int,
    ended: Sequence[int] | None,
) -> Candidates:
    """Fetch the documents that are worth scoring. Their number depends on `limit`, and not on the size of the store.

    `ended` names facts that may be retired, and is None if the scope has no facts.
    """
    wanted = max(SEEDS, 2 * limit)
    by_words = session.best(scope, query.sought, wanted)
    seeds = list(by_words)
    if len(by_words) == wanted:
        # There are more, and what matters for another reason than its words must not be crowded out.
        if ended and len(set(ended).intersection(by_words)) > _FEW:
            seeds += session.best(scope, query.sought, wanted, without=ended)
        if ended is not None:
            for without in (ended, ()) if ended else ((),):
                seeds += session.best(scope, query.sought, max(_FEW, limit), [digests.term(FACT)], without)
        if query.days:
            seeds += session.best(scope, query.sought, wanted // 2, query.days)
    if query.days:
        seeds += session.best(scope, dict.fromkeys(query.days, 1), wanted // 2, [mark for mark, _ in query.speakers])
    elif query.spans and not query.sought and scope.said_by_us is None:
        seeds += _latest_in(session, scope, query, digests, wanted)
    if vector is not None:
        seeds += session.nearest(scope, vector, wanted // 2)
    previous: dict[int, int] = {}
    documents = _around(session, scope, seeds, previous)

    more: list[int] = []
    for part in query.parts if len(by_words) == wanted else ():
        if not any(all(word.term in each.terms for word in part if word.count) for each in documents.values()):
            more += session.best(scope, _sought(part), _FEW // 2)
    first = next((documents[seq] for seq in by_words if seq in documents and seq not in (ended or ())), None)
    linked = _second_hop(session, scope, query, first) if first else []
    if more := [seq for seq in more + linked if seq not in documents]:
        documents |= _around(session, scope, more, previous)
    cosines = session.cosines(list(documents), vector) if vector is not None and documents else {}
    return Candidates(sorted(documents.values(), key=lambda document: document.seq), cosines, set(linked), previous)


def _around(
    session: SearchReader, scope: SearchScope, seqs: list[int], previous: dict[int, int]
) -> dict[int, Document]:
    pairs = session.neighbours(seqs, NEIGHBOURS)
    found = {document.seq: document for document in session.documents(scope, seqs + [seq for _, seq in pairs])}
    windows = {seed: [seed] for seed in seqs if seed in found}
    for seed, seq in pairs:
        if seed in found and seq in found:
            windows[seed].append(seq)
    previous.update((later, earlier) for window in windows.values() for earlier, later in pairwise(sorted(window)))
    return found


def _second_hop(session: SearchReader, scope: SearchScope, query: Query, first: Document) -> list[int]:
    """The documents that have the query's words which the best match lacks, and share a rare word with that match."""
    if not (lacking := _sought([word for word in query.words if word.term not in first.terms])):
        return []
    own = (first.terms[at : at + TERM_BYTES] for at in range(0, first.length * TERM_BYTES, TERM_BYTES))
    others = [term for term in dict.fromkeys(own) if term not in query.sought][:_MOST_BRIDGES]
    counts = session.counts(scope, others, _BRIDGE_UP_TO + 1)
    bridges = [term for term, count in zip(others, counts, strict=True) if 1 < count <= _BRIDGE_UP_TO]
    return session.best(scope, lacking, 2, bridges) if bridges else []


def _latest_in(session: SearchReader, scope: SearchScope, query: Query, digests: Digests, limit: int) -> list[int]:
    """The latest documents for a query that is only a long span of time, such as "last year"."""
    end = to_us(datetime.combine(max(span.last for span in query.spans), time.max, UTC))
    return session.best(replace(scope, said_by_us=end), {digests.term(ANYTHING): 1}, limit)


def _sought(words: list[QueryWord]) -> dict[Term, int]:
    return {word.term: round(100 * word.weight) for word in words if word.count}


class ScoredDocument(Struct, gc=False):
    """A candidate with its score. `matched_weight` is the weight of the query's words in it and its neighbours."""

    document: Document
    signals: tuple[float, ...]
    weights: tuple[float, ...]
    score: float
    matched_weight: float
    cosine: float | None

    def signal(self, name: str) -> float:
        return self.signals[_SIGNALS.index(name)]

    def why(self) -> dict[str, float]:
        return {name: p for name, p in zip(_SIGNALS, map(mul, self.signals, self.weights), strict=True) if p}


class _Neighbourhood(Struct):
    """What the neighbouring turns say of each document, by its place in the list.

    `asked` gives the question just before a document, and `opens` has the documents that open a sitting.
    """

    matched_weight: list[float]
    asked: dict[int, int]
    opens: set[int]


def score(query: Query, found: Candidates) -> list[ScoredDocument]:
    """Score the candidates, leaving out those that have nothing to do with the query."""
    if not (documents := found.documents):
        return []
    presence, strength = _matches(query, documents)
    around = _neighbourhood(documents, presence, found.previous)
    most_matched, newest = max(around.matched_weight) or 1, max(document.time_us for document in documents)
    meaning = _meanings(documents, found.cosines)
    sittings = [(d.stream, d.time_us // _DAY_US) if d.turn is not None else d.seq for d in documents]
    best_words, best_meaning = _best_of(sittings, strength), _best_of(sittings, meaning)
    nearness, phrase, pairs = _nearness(query, documents), b"".join(query.phrase), query.pairs
    form = traits.TELLS_TIME * query.for_time or traits.NAMES * query.for_name
    weights = tuple((WITH_MEANING if found.cosines else WEIGHTS).get(name, 0.0) for name in _SIGNALS)

    results = []
    for index, document in enumerate(documents):
        near, meant = around.matched_weight[index] / most_matched, meaning[index]
        date = nearness.get(document.time_us // _DAY_US, 0.0) if nearness else 0.0
        if not (near or date or meant):
            continue
        asked, own = around.asked.get(index), strength[index]
        signals = (
            _speaker(query, document) if query.speakers else 0.0,
            date,
            own,
            near,
            sum(map(document.terms.__contains__, pairs)) / len(pairs) if own and pairs else 0.0,
            1.0 if own and query.is_literal and phrase in document.terms else 0.0,
            0.0 if asked is None else strength[asked],
            best_words.get(sittings[index], 0.0),
            1.0 if document.traits & form else 0.0,
            _informativeness(document.traits),
            1.0 if index in around.opens else 0.0,
            0.5 ** ((newest - document.time_us) / _HALF_LIFE_US),
            1.0 if document.seq in found.linked else 0.0,
            max(near, meant) if document.turn is None else 0.0,
            meant,
            (2 * best_meaning.get(sittings[index], 0.0) + (0 if asked is None else meaning[asked])) / 3,
        )
        total, cosine = sum(map(mul, signals, weights)), found.cosines.get(document.seq)
        results.append(ScoredDocument(document, signals, weights, total, around.matched_weight[index], cosine))
    return results


def _neighbourhood(
    documents: list[Document], presence: list[dict[int, float]], previous: dict[int, int]
) -> _Neighbourhood:
    places = {each.seq: index for index, each in enumerate(documents)}
    following = {earlier: later for later, earlier in previous.items()}
    nearby, asked, opens = [each.copy() for each in presence], {}, set()
    for index, document in enumerate(documents):
        if document.turn is None:
            continue
        before = places.get(previous.get(document.seq, 0))
        if before is not None and abs(documents[before].time_us - document.time_us) <= _SAME_SITTING_US:
            if documents[before].traits & traits.ASKS:
                asked[index] = before
        elif before is not None or document.turn == 1:
            opens.add(index)
        for step, share in _NEARBY.items() if presence[index] else ():
            links = previous if step < 0 else following
            seq = links.get(document.seq, 0)
            other = places.get(seq if abs(step) == 1 else links.get(seq, 0))
            if other is not None and abs(documents[other].time_us - document.time_us) <= _SAME_SITTING_US:
                theirs, share = nearby[other], _TO_THE_ANSWER if step == 1 and document.traits & traits.ASKS else share
                for word, weight in presence[index].items():
                    if weight * share > theirs.get(word, 0):
                        theirs[word] = weight * share
    return _Neighbourhood([sum(each.values()) for each in nearby], asked, opens)


def _matches(query: Query, documents: list[Document]) -> tuple[list[dict[int, float]], list[float]]:
    """The weight of each of the query's words in each document; and its BM25, as a share of the best."""
    usual = sum(document.length for document in documents) / len(documents) or 1
    presence: list[dict[int, float]] = [{} for _ in documents]
    strength = [0.0] * len(documents)
    for place, word in enumerate(query.words):
        term, root, weight = word.term, word.root, word.weight
        for index, document in [each for each in enumerate(documents) if (root or term) in each[1].terms]:
            if times := document.terms.count(term):
                presence[index][place] = weight
                strength[index] += weight * 2.2 * times / (times + 1.2 * (0.6 + 0.4 * document.length / usual))
            elif root:
                presence[index][place] = weight * _RELATED
                strength[index] += weight * _RELATED
    strongest = max(strength) or 1
    return presence, [each / strongest for each in strength]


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


def _speaker(query: Query, document: Document) -> float:
    """The signal for a speaker whom the query names. A fact has no speaker, so it counts for whom it names."""
    for place, (mark, name) in enumerate(query.speakers):
        if (name if document.turn is None else mark) in document.terms:
            return 0.5 if place else 1.0
    return 0.0


@cache
def _informativeness(has: int) -> float:
    """The `telling` signal: a text says when something happened, has a number or a title, and ends in no question."""
    return (
        0.25 * bool(has & traits.TELLS_TIME) + 0.4 * bool(has & traits.SPECIFIC) + 0.35 * (not has & traits.ENDS_ASKING)
    )


def judge_confidence(
    query: Query, best: list[ScoredDocument], scored: list[ScoredDocument]
) -> tuple[float, dict[str, float]]:
    """The chance that memory knows of what was asked, and the parts of its log-odds.

    A hit's score cannot say this, because it only compares candidates with each other.
    """
    if not best:
        return 0.0, {}
    missing = query.missing * min(1.0, math.log(query.size + 20) / math.log(_ENOUGH_DOCUMENTS))
    whole = sum(word.weight for word in query.words) + missing
    covered = max(each.matched_weight for each in best) / whole if whole else float(bool(query.spans))
    signals = {
        "base": 1.0,
        "covered": covered,
        "missing": missing / whole if whole else 0.0,
        "date": max(each.signal("date") for each in best),
        "other speaker": covered * _other_speakers_lead(scored) if len(query.speakers) == 1 else 0.0,
    }
    if cosines := [each.cosine for each in best if each.cosine is not None]:
        signals["cosine"] = max(cosines)
    weights = BY_MEANING if cosines else BY_WORDS
    why = {name: weights[name] * value for name, value in signals.items() if value}
    return 1 / (1 + math.exp(-sum(why.values()))), why


def _other_speakers_lead(scored: list[ScoredDocument]) -> float:
    """How much better the query fits what others said of themselves than what the speaker it names has said."""
    best = {True: 0.0, False: 0.0}
    for each in scored:
        traits, speaker = each.document.traits, WEIGHTS["speaker"] * each.signal("speaker")
        fit = each.score - speaker + bool(traits & OF_SELF) - bool(traits & OF_LISTENER)
        best[speaker > 0] = max(best[speaker > 0], fit)
    return max(0.0, best[False] - best[True])
