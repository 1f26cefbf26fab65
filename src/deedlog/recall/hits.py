"""Chooses a search's hits from its scored candidates: facts take their places, and nothing is said twice."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime

from msgspec import Struct

from deedlog.events.fact_events import USUAL_IMPORTANCE
from deedlog.projections.fact_state import Fact, FactState, comparable_text
from deedlog.recall.query import Query
from deedlog.recall.ranking import IMPORTANCE, ScoredDocument

MARGIN = 0.01

_OUTDATED_PENALTY = 2.0
_ALIKE_FROM = 0.85
_BULLET = re.compile(r"\A(?:[-*+]|\d{1,9}[.)])\s")  # A fact taken from a list has lost its bullet.
_NEGATIONS = frozenset({"no", "not", "never", "t", "cannot", "without"})


class RankedHit(Struct):
    """A candidate on its way to becoming a hit, with the points that were added to its score.

    `scored` is the best match that led to it, which a correction takes over from what it corrects. `own` is its own
    match, if it has one.
    """

    seq: int
    scored: ScoredDocument
    own: ScoredDocument | None
    score: float
    fact: Fact | None = None
    outdated: bool = False
    possibly_outdated: bool = False
    corrected_by: int | None = None
    added: dict[str, float] = {}

    def why(self) -> dict[str, float]:
        return (self.own.why() if self.own else {}) | self.added

    def add(self, name: str, points: float) -> None:
        if points:
            self.added[name] = self.added.get(name, 0.0) + points
            self.score += points


def with_facts(
    scored: list[ScoredDocument],
    fact_reader: Callable[[bytes], list[FactState]],
    now: datetime,
    on: datetime | None,
    history: bool,
) -> list[RankedHit]:
    """Mark what a retired fact has made outdated, and add the facts that correct it. Best first.

    Whatever matches an old fact finds the current one, even with no word in common.
    """
    ranked_hits: dict[int, RankedHit] = {}
    corrections: list[tuple[RankedHit, Fact]] = []
    for each in scored:
        seq, ranked = each.document.seq, RankedHit(each.document.seq, each, each, each.score)
        for fact_state in fact_reader(each.document.owner):
            if each.document.turn is not None:
                facts = [fact_state.fact(fact, now, on) for fact in fact_state.by_source.get(seq, ())]
            elif seq in fact_state.known:
                facts = [fact := fact_state.fact(seq, now, on)]
                ranked.fact = fact
                ranked.add("importance", IMPORTANCE * (fact.importance - USUAL_IMPORTANCE))
            else:
                continue
            for fact in facts:
                if fact.status in ("retired", "expired"):
                    _outdate(ranked, fact, fact_state.correction(fact, now, on), corrections)
        is_wanted = ranked.fact is not None and (history or ranked.fact.status == "current")
        if is_wanted or each.document.turn is not None:
            ranked_hits[seq] = ranked
    for old, fact in corrections:
        new = ranked_hits.setdefault(fact.seq, RankedHit(fact.seq, old.scored, None, 0.0, fact))
        if new.score <= old.score:
            new.add("corrects", old.score + MARGIN - new.score)
            new.scored = max(new.scored, old.scored, key=lambda each: each.matched_weight)
    for ranked in ranked_hits.values():
        if ranked.outdated or (ranked.fact and ranked.fact.status != "current"):
            ranked.add("outdated" if ranked.outdated else "upcoming", -_OUTDATED_PENALTY)
    return _ordered(list(ranked_hits.values()))


def _outdate(ranked: RankedHit, fact: Fact, correction: Fact | None, corrections: list[tuple[RankedHit, Fact]]) -> None:
    if correction is not None:
        corrections.append((ranked, correction))
        # The message may be the correction's own source, or say what has become true again.
        if ranked.fact is None and (
            ranked.seq in correction.sources or comparable_text(correction.text) == comparable_text(fact.text)
        ):
            return
        ranked.corrected_by = ranked.corrected_by or correction.seq
    ranked.outdated = True


class DistinctHits:
    """Passes on the hits that do not repeat an earlier one. `text_of` gives None for what has just been erased."""

    def __init__(self, query: Query, text_of: Callable[[RankedHit], str | None]) -> None:
        self._query = query
        self._text_of = text_of
        self._met: set[int] = set()
        self._taken: list[tuple[RankedHit, frozenset[str]]] = []

    def among(self, ranked_hits: list[RankedHit]) -> Iterator[RankedHit]:
        derived = {
            seq: each
            for each in ranked_hits
            if each.fact and each.fact.status == "current"
            for seq in each.fact.sources
        }
        for ranked in ranked_hits:
            if ranked.seq in self._met or (text := self._text_of(ranked)) is None:
                continue
            self._met.add(ranked.seq)
            tokens = _token_set(text)
            alike = (each for each in self._taken if len(tokens & each[1]) >= _ALIKE_FROM * len(tokens))
            if not any(_repeats(self._query, ranked, tokens, *earlier) for earlier in alike):
                shown = _in_place_of(ranked, tokens, derived.get(ranked.seq))
                if shown is ranked or shown.seq not in self._met:
                    self._met.add(shown.seq)
                    self._taken.append((shown, tokens))
                    yield shown


def _token_set(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+|[^\w\s.,!]", _BULLET.sub("", text[:10_000]).casefold()))


def _in_place_of(message: RankedHit, tokens: frozenset[str], derived: RankedHit | None) -> RankedHit:
    """A current fact is never dropped, so one that only repeats its source takes that message's place."""
    if message.outdated or derived is None or derived.fact is None or _token_set(derived.fact.text) != tokens:
        return message
    if derived.score < message.score:
        derived.add("source", message.score - derived.score)
        derived.scored = max(derived.scored, message.scored, key=lambda each: each.matched_weight)
    return derived


def _repeats(query: Query, ranked: RankedHit, tokens: frozenset[str], other: RankedHit, its: frozenset[str]) -> bool:
    """Whether a hit only repeats an earlier one.

    It does not if they differ in a number, a negation or a word that was asked for. A current fact is never dropped.
    """
    if (ranked.fact and not ranked.outdated) or len(tokens & its) < _ALIKE_FROM * len(tokens | its):
        return False
    mine, theirs = ranked.scored.document, other.scored.document
    if mine.owner != theirs.owner or ranked.outdated != other.outdated:
        return False
    if any((word.term in mine.terms) != (word.term in theirs.terms) for word in query.words):
        return False
    return not any(word in _NEGATIONS or not word.isalpha() for word in tokens ^ its)


def _ordered(ranked_hits: list[RankedHit]) -> list[RankedHit]:
    return sorted(ranked_hits, key=lambda each: (-round(each.score, 6), -each.scored.document.time_us, -each.seq))
