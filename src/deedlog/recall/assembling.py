"""From scored candidates to hits: corrections first, each part of the query answered, and nothing said twice."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime

from msgspec import Struct

from deedlog.events.facts import USUAL_IMPORTANCE
from deedlog.events.messages import well_formed
from deedlog.projections.facts import Fact, Ledger, folded
from deedlog.recall.query import Query
from deedlog.recall.results import Hit
from deedlog.recall.scoring import WEIGHTS, Scored
from deedlog.recall.settings import Passage

_JUST = 0.01
_OUTDATED = 2.0
_ALIKE_FROM = 0.85
_MOST_READ_FOR_EACH_HIT = 20
_BULLET = re.compile(r"\A(?:[-*+]|\d{1,9}[.)])\s")  # A fact from a list of notes has lost its own.
_NEGATIONS = frozenset({"no", "not", "never", "t", "cannot", "without"})


class Choice(Struct):
    """`scored` is the evidence for it, which a correction takes over from what it corrects. `own` is its own."""

    seq: int
    scored: Scored
    own: Scored | None
    score: float
    fact: Fact | None = None
    outdated: bool = False
    corrected_by: int | None = None
    added: dict[str, float] = {}

    def why(self) -> dict[str, float]:
        return (self.own.why() if self.own else {}) | self.added

    def add(self, name: str, points: float) -> None:
        if points:
            self.added[name] = self.added.get(name, 0.0) + points
            self.score += points


def corrected(
    scored: list[Scored], ledgers: Callable[[bytes], list[Ledger]], now: datetime, on: datetime | None, history: bool
) -> list[Choice]:
    """Best first. Whatever matches an old fact finds the current one, even with no word in common."""
    choices: dict[int, Choice] = {}
    corrections: list[tuple[Choice, Fact]] = []
    for each in scored:
        seq, choice = each.document.seq, Choice(each.document.seq, each, each, each.score)
        for ledger in ledgers(each.document.owner):
            if each.document.turn is not None:
                facts = [ledger.fact(fact, now, on) for fact in ledger.by_source.get(seq, ())]
            elif seq in ledger.known:
                facts = [fact := ledger.fact(seq, now, on)]
                choice.fact = fact
                choice.add("importance", WEIGHTS["importance"] * (fact.importance - USUAL_IMPORTANCE))
            else:
                continue
            for fact in facts:
                if fact.status in ("retired", "expired"):
                    _outdate(choice, fact, ledger.correction(fact, now, on), corrections)
        is_wanted = choice.fact is not None and (history or choice.fact.status == "current")
        if is_wanted or each.document.turn is not None:
            choices[seq] = choice
    for old, fact in corrections:
        new = choices.setdefault(fact.seq, Choice(fact.seq, old.scored, None, 0.0, fact))
        if new.score <= old.score:
            new.add("corrects", old.score + _JUST - new.score)
            new.scored = max(new.scored, old.scored, key=lambda each: each.held)
    for choice in choices.values():
        if choice.outdated or (choice.fact and choice.fact.status != "current"):
            choice.add("outdated" if choice.outdated else "upcoming", -_OUTDATED)
    return _ordered(list(choices.values()))


def _outdate(choice: Choice, fact: Fact, correction: Fact | None, corrections: list[tuple[Choice, Fact]]) -> None:
    if correction is not None:
        corrections.append((choice, correction))
        # The message may be the correction's own source, or say what has become true again.
        if choice.fact is None and (choice.seq in correction.sources or folded(correction.text) == folded(fact.text)):
            return
        choice.corrected_by = choice.corrected_by or correction.seq
    choice.outdated = True


def with_every_part(query: Query, choices: list[Choice]) -> list[Choice]:
    """The best answer to each part of the query is lifted to just below the best of all."""
    current = [choice for choice in choices if not choice.outdated]
    if not (query.parts and current):
        return choices
    level = current[0].score + _JUST
    for part in query.parts:
        best = max(current, key=lambda c: sum(word.weight for word in part if word.term in c.scored.document.terms))
        if any(word.term in best.scored.document.terms for word in part):
            best.add("part", level - best.score)
    current[0].add("part", level + _JUST - current[0].score)
    return _ordered(choices)


def hits(
    query: Query, choices: list[Choice], limit: int, read: Callable[[int], Passage | None]
) -> Iterator[tuple[Hit, Choice]]:
    """Text comes from the log, so what was erased a moment ago is not found."""
    taken: list[tuple[Choice, frozenset[str]]] = []
    drawn = {seq: each for each in choices if each.fact and each.fact.status == "current" for seq in each.fact.sources}
    for choice in choices[: limit * _MOST_READ_FOR_EACH_HIT]:
        if len(taken) == limit:
            return
        if (hit := _hit(choice, read)) is not None:
            wording = _wording(hit.text)
            if any(_repeats(query, choice, wording, *earlier) for earlier in taken):
                continue
            shown = _in_place_of(choice, wording, drawn.get(choice.seq))
            if not any(shown is earlier for earlier, _ in taken):
                taken.append((shown, wording))
                yield (hit if shown is choice else _hit(shown, read) or hit), shown


def _wording(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+|[^\w\s.,!]", _BULLET.sub("", text[:10_000]).casefold()))


def _in_place_of(message: Choice, wording: frozenset[str], drawn: Choice | None) -> Choice:
    """A current fact is never dropped, so one that only repeats its source takes that message's place."""
    if message.outdated or drawn is None or drawn.fact is None or _wording(drawn.fact.text) != wording:
        return message
    if drawn.score < message.score:
        drawn.add("source", message.score - drawn.score)
        drawn.scored = max(drawn.scored, message.scored, key=lambda each: each.held)
    return drawn


def _repeats(query: Query, choice: Choice, wording: frozenset[str], other: Choice, its: frozenset[str]) -> bool:
    """Not if they differ in a number, a negation or a word that was asked for. A current fact is never dropped."""
    if (choice.fact and not choice.outdated) or len(wording & its) < _ALIKE_FROM * len(wording | its):
        return False
    mine, theirs = choice.scored.document, other.scored.document
    if mine.owner != theirs.owner or choice.outdated != other.outdated:
        return False
    if any((word.term in mine.terms) != (word.term in theirs.terms) for word in query.words):
        return False
    return not any(word in _NEGATIONS or not word.isalpha() for word in wording ^ its)


def _hit(choice: Choice, read: Callable[[int], Passage | None]) -> Hit | None:
    if fact := choice.fact:
        return Hit(
            seq=fact.seq,
            text=well_formed(fact.text),
            kind=fact.kind,
            score=choice.score,
            why=choice.why(),
            time=fact.since,
            user=fact.user,
            conversation=fact.conversation,
            topic=fact.topic,
            sources=fact.sources,
            outdated=choice.outdated,
            corrected_by=choice.corrected_by,
        )
    if passage := read(choice.seq):
        return Hit(
            seq=passage.seq,
            text=passage.text,
            kind="message",
            score=choice.score,
            why=choice.why(),
            time=passage.time,
            user=passage.user,
            conversation=passage.conversation,
            role=passage.role,
            speaker=passage.speaker,
            outdated=choice.outdated,
            corrected_by=choice.corrected_by,
        )
    return None


def _ordered(choices: list[Choice]) -> list[Choice]:
    return sorted(choices, key=lambda choice: (-round(choice.score, 6), -choice.seq))
