"""One search, from its scope to its hits."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import cache

from msgspec import Struct

from deedlog.events.clock import from_us, to_us
from deedlog.events.errors import WrongUser
from deedlog.events.fact_events import USUAL_IMPORTANCE
from deedlog.events.messages import well_formed
from deedlog.events.search_ports import SearchReader, SearchScope
from deedlog.projections.fact_state import Fact, FactState, folded
from deedlog.recall import documents, ranking
from deedlog.recall.fact_writer import FactReader
from deedlog.recall.indexer import Indexer, IndexState
from deedlog.recall.query import Query, understand
from deedlog.recall.ranking import WEIGHTS, Scored
from deedlog.recall.results import Hit, Recalled
from deedlog.recall.settings import Passage
from deedlog.recall.vectors import VectorIndexer
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader

# --- From scored candidates to hits: corrections first, each part of the query answered, and nothing said twice.

_JUST = 0.01
_OUTDATED = 2.0
_ALIKE_FROM = 0.85
_MOST_READ_FOR_EACH_HIT = 20
_BULLET = re.compile(r"\A(?:[-*+]|\d{1,9}[.)])\s")  # A fact from a list of notes has lost its own.
_NEGATIONS = frozenset({"no", "not", "never", "t", "cannot", "without"})


class RankedHit(Struct):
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
    scored: list[Scored],
    fact_reader: Callable[[bytes], list[FactState]],
    now: datetime,
    on: datetime | None,
    history: bool,
) -> list[RankedHit]:
    """Best first. Whatever matches an old fact finds the current one, even with no word in common."""
    choices: dict[int, RankedHit] = {}
    corrections: list[tuple[RankedHit, Fact]] = []
    for each in scored:
        seq, choice = each.document.seq, RankedHit(each.document.seq, each, each, each.score)
        for fact_state in fact_reader(each.document.owner):
            if each.document.turn is not None:
                facts = [fact_state.fact(fact, now, on) for fact in fact_state.by_source.get(seq, ())]
            elif seq in fact_state.known:
                facts = [fact := fact_state.fact(seq, now, on)]
                choice.fact = fact
                choice.add("importance", WEIGHTS["importance"] * (fact.importance - USUAL_IMPORTANCE))
            else:
                continue
            for fact in facts:
                if fact.status in ("retired", "expired"):
                    _outdate(choice, fact, fact_state.correction(fact, now, on), corrections)
        is_wanted = choice.fact is not None and (history or choice.fact.status == "current")
        if is_wanted or each.document.turn is not None:
            choices[seq] = choice
    for old, fact in corrections:
        new = choices.setdefault(fact.seq, RankedHit(fact.seq, old.scored, None, 0.0, fact))
        if new.score <= old.score:
            new.add("corrects", old.score + _JUST - new.score)
            new.scored = max(new.scored, old.scored, key=lambda each: each.held)
    for choice in choices.values():
        if choice.outdated or (choice.fact and choice.fact.status != "current"):
            choice.add("outdated" if choice.outdated else "upcoming", -_OUTDATED)
    return _ordered(list(choices.values()))


def _outdate(choice: RankedHit, fact: Fact, correction: Fact | None, corrections: list[tuple[RankedHit, Fact]]) -> None:
    if correction is not None:
        corrections.append((choice, correction))
        # The message may be the correction's own source, or say what has become true again.
        if choice.fact is None and (choice.seq in correction.sources or folded(correction.text) == folded(fact.text)):
            return
        choice.corrected_by = choice.corrected_by or correction.seq
    choice.outdated = True


def with_every_part(query: Query, choices: list[RankedHit]) -> list[RankedHit]:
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
    query: Query, choices: list[RankedHit], limit: int, read: Callable[[int], Passage | None]
) -> Iterator[tuple[Hit, RankedHit]]:
    """Text comes from the log, so what was erased a moment ago is not found."""
    taken: list[tuple[RankedHit, frozenset[str]]] = []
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


def _in_place_of(message: RankedHit, wording: frozenset[str], drawn: RankedHit | None) -> RankedHit:
    """A current fact is never dropped, so one that only repeats its source takes that message's place."""
    if message.outdated or drawn is None or drawn.fact is None or _wording(drawn.fact.text) != wording:
        return message
    if drawn.score < message.score:
        drawn.add("source", message.score - drawn.score)
        drawn.scored = max(drawn.scored, message.scored, key=lambda each: each.held)
    return drawn


def _repeats(query: Query, choice: RankedHit, wording: frozenset[str], other: RankedHit, its: frozenset[str]) -> bool:
    """Not if they differ in a number, a negation or a word that was asked for. A current fact is never dropped."""
    if (choice.fact and not choice.outdated) or len(wording & its) < _ALIKE_FROM * len(wording | its):
        return False
    mine, theirs = choice.scored.document, other.scored.document
    if mine.owner != theirs.owner or choice.outdated != other.outdated:
        return False
    if any((word.term in mine.terms) != (word.term in theirs.terms) for word in query.words):
        return False
    return not any(word in _NEGATIONS or not word.isalpha() for word in wording ^ its)


def _hit(choice: RankedHit, read: Callable[[int], Passage | None]) -> Hit | None:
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


def _ordered(choices: list[RankedHit]) -> list[RankedHit]:
    return sorted(choices, key=lambda choice: (-round(choice.score, 6), -choice.seq))


# --- One search, from its scope to its result.

_MOST_COUNTED = 10_000


class SearchRequest(Struct, frozen=True, kw_only=True):
    text: str
    user: str | None
    all_users: bool
    conversation: str | None
    on: datetime | None
    history: bool
    limit: int


def now_of(reader: Reader) -> datetime:
    """In a replay it is the time of the last event, so that the answer does not change with the day."""
    last = None if reader.is_live else reader.envelope(reader.upto)
    return from_us(last.time_us) if last else reader.now()


class Search:
    def __init__(
        self,
        reader: Reader,
        indexer: Indexer,
        fact_reader: FactReader,
        vectors: VectorIndexer | None,
        asked: SearchRequest,
    ):
        self._reader = reader
        self._indexer = indexer
        self._fact_reader = fact_reader
        self._vectors = vectors
        self._asked = asked
        self._scope = self._find_scope()
        self._now = now_of(reader)

    def run(self) -> Recalled:
        asked, scope = self._asked, self._scope
        with ExitStack() as stack:
            fact_state = cache(lambda owner: stack.enter_context(self._fact_reader.of(self._reader, owner)))
            own: list[FactState] = [each for owner in scope.owners or () if (each := fact_state(owner)).known]
            ended = [seq for each in own for seq in each.ended] if own or scope.owners is None else None
            query, found, state, degraded = self._gather(ended)
            choices = corrected(
                scored := ranking.score(query, found),
                lambda owner: [fact_state(owner)] if scope.owners is None else own,
                *(self._now, asked.on, asked.history),
            )

        def read(seq: int) -> Passage | None:
            event = documents.event_at(self._reader, seq)
            passage = documents.passage_of(event, state.policy) if event else None
            # The log has the last word on whose it is, whatever the index says.
            is_theirs = passage and (scope.owners is None or self._indexer.digests.owner(passage.user) in scope.owners)
            return passage if is_theirs else None

        # Confidence looks at the same few hits whatever the limit.
        wanted = max(asked.limit, ranking.HITS_JUDGED)
        chosen = list(hits(query, with_every_part(query, choices), wanted, read))
        best = [choice.scored for _, choice in chosen if not choice.outdated][: ranking.HITS_JUDGED]
        sure, why = ranking.judge_confidence(query, best, scored)
        return Recalled(
            hits=[hit for hit, _ in chosen[: asked.limit]],
            confident=sure >= ranking.CONFIDENT_FROM,
            confidence=sure,
            why=why,
            degraded=degraded,
        )

    def _gather(self, ended: list[int] | None) -> tuple[Query, ranking.Candidates, IndexState, str | None]:
        asked, scope, digests = self._asked, self._scope, self._indexer.digests

        def understood(session: SearchReader, state: IndexState) -> Query:
            is_whole = not scope.is_narrow and scope.upto >= state.at.seq
            return understand(asked.text, (asked.on or self._now).date(), session, scope, digests, is_whole)

        # No transaction stays open while a model works.
        known = self._indexer.read(understood) if self._vectors and asked.text.strip() else None
        embedded = self._vectors.of_query(known.meaning or asked.text) if self._vectors and known else None

        def gather(
            session: SearchReader, state: IndexState
        ) -> tuple[Query, ranking.Candidates, IndexState, str | None]:
            query, vector, degraded = known or understood(session, state), None, None
            if isinstance(embedded, str):
                degraded = f"Only words were searched. {embedded}"
            elif embedded and embedded[0] != state.model:
                degraded = "Only words were searched. The vectors are being made anew."
            elif embedded:
                vector = embedded[1]
                if waiting := session.backlog(_MOST_COUNTED):
                    count = f"{waiting:,}{' or more' * (waiting == _MOST_COUNTED)}"
                    degraded = f"Not embedded yet, and found only by words: {count}. {state.refusal or ''}".strip()
            found = ranking.gather_candidates(session, scope, query, vector, digests, asked.limit, ended)
            if state.model:
                # So that 0 means unrelated, whatever the model.
                floor = state.model.floor
                found.cosines.update({seq: (each - floor) / (1 - floor) for seq, each in found.cosines.items()})
            return query, found, state, degraded

        return self._indexer.read(gather)

    def _find_scope(self) -> SearchScope:
        asked, users, streams, abandoned = self._asked, {self._asked.user}, None, []
        if asked.conversation is not None:
            lineage = Lineage(self._reader, asked.conversation)
            owner = lineage.owner()
            if owner is not None and asked.user not in (None, owner):
                raise WrongUser(f"The conversation {asked.conversation!r} belongs to another user. Nothing was read.")
            # What nobody owns is part of its history too, as when it was forked from a shared start.
            users = {asked.user or owner, None}
            streams = {segment.stream: segment.upto_seq for segment in lineage.segments()}
            abandoned = lineage.abandoned().pairs
        owners = None if asked.all_users else sorted(map(self._indexer.digests.owner, users))
        return SearchScope(owners, self._reader.upto, None if asked.on is None else to_us(asked.on), streams, abandoned)
