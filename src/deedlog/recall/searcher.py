"""One search: finds its scope, has the candidates ranked, and chooses the hits.

Corrections come before what they correct, each sub-query gets an answer, and nothing is said twice.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import cache, partial
from hashlib import blake2b
from typing import TypeVar

from msgspec import Struct

from deedlog.events.clock import from_us, to_us
from deedlog.events.codec import Event
from deedlog.events.errors import WrongUser
from deedlog.events.fact_events import USUAL_IMPORTANCE
from deedlog.events.messages import well_formed
from deedlog.events.search_ports import SearchReader, SearchScope
from deedlog.projections.fact_state import Fact, FactState, comparable_text
from deedlog.recall import documents, ranking
from deedlog.recall.configuration import Passage
from deedlog.recall.fact_writer import FactReader
from deedlog.recall.index_state import IndexState
from deedlog.recall.indexer import Indexer, IndexPart, IndexQuery
from deedlog.recall.query import Query, parse_query
from deedlog.recall.ranking import WEIGHTS, ScoredDocument
from deedlog.recall.results import Hit, Recalled
from deedlog.recall.vectors import VectorIndexer
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader

_MARGIN = 0.01
_OUTDATED_PENALTY = 2.0
_ALIKE_FROM = 0.85
_MOST_READ_FOR_EACH_HIT = 20
_BULLET = re.compile(r"\A(?:[-*+]|\d{1,9}[.)])\s")  # A fact taken from a list has lost its bullet.
_NEGATIONS = frozenset({"no", "not", "never", "t", "cannot", "without"})

_MOST_COUNTED = 10_000

T = TypeVar("T")


class SearchRequest(Struct, frozen=True, kw_only=True):
    """The checked arguments of one call of `recall`."""

    text: str
    user: str | None
    all_users: bool
    conversation: str | None
    on: datetime | None
    history: bool
    limit: int


class Search:
    """One search, as of the reader's offset. `run` carries it out."""

    def __init__(
        self,
        reader: Reader,
        indexer: Indexer,
        fact_reader: FactReader,
        vectors: VectorIndexer | None,
        request: SearchRequest,
    ):
        self._reader = reader
        self._indexer = indexer
        self._fact_reader = fact_reader
        self._vectors = vectors
        self._request = request
        self._scope = self._find_scope()
        self._head = reader.head().seq
        self._now = current_time(reader)

    def run(self) -> Recalled:
        request, scope = self._request, self._scope
        with ExitStack() as stack:
            fact_state = cache(lambda owner: stack.enter_context(self._fact_reader.of(self._reader, owner)))
            own: list[FactState] = [each for owner in scope.owners or () if (each := fact_state(owner)).known]
            ended = [seq for each in own for seq in each.ended] if own or scope.owners is None else None
            query, found, state, degraded = self._gather(ended)
            ranked_hits = _apply_corrections(
                scored := ranking.score(query, found),
                lambda owner: [fact_state(owner)] if scope.owners is None else own,
                *(self._now, request.on, request.history),
            )

        def read(seq: int) -> Passage | None:
            event = documents.event_at(self._reader, seq)
            passage = documents.passage_of(event, state.policy) if event else None
            # The log decides whose message this is, whatever the index says.
            is_theirs = passage and (scope.owners is None or self._indexer.digests.owner(passage.user) in scope.owners)
            return passage if is_theirs else None

        # Confidence looks at the same few hits whatever the limit.
        wanted = max(request.limit, ranking.HITS_JUDGED)
        chosen = list(_distinct_hits(query, _promote_sub_query_answers(query, ranked_hits), wanted, read))
        best = [ranked.scored for _, ranked in chosen if not ranked.outdated][: ranking.HITS_JUDGED]
        sure, why = ranking.judge_confidence(query, best, scored)
        if is_partial := scope.owners is None and state.at.seq < self._head:
            share = f"{state.at.seq:,} of {self._head:,} events"
            degraded = f"The index is still being built, so only {share} were searched. {degraded or ''}".strip()
        return Recalled(
            hits=[hit for hit, _ in chosen[: request.limit]],
            confident=sure >= ranking.CONFIDENT_FROM,
            confidence=sure,
            why=why,
            degraded=degraded,
            partial=is_partial,
        )

    def _gather(self, ended: list[int] | None) -> tuple[Query, ranking.Candidates, IndexState, str | None]:
        request, scope, digests = self._request, self._scope, self._indexer.digests

        def understood(session: SearchReader, state: IndexState) -> Query:
            is_whole = not scope.is_narrow and scope.upto >= state.newest
            return parse_query(request.text, (request.on or self._now).date(), session, scope, digests, is_whole)

        # No transaction stays open while a model works.
        known = self._read(understood) if self._vectors and request.text.strip() else None
        embedded = self._vectors.embed_query(known.meaning or request.text) if self._vectors and known else None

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
            found = ranking.gather_candidates(session, scope, query, vector, digests, request.limit, ended)
            if state.model:
                # So that 0 means unrelated, whatever the model.
                floor = state.model.floor
                found.cosines.update({seq: (each - floor) / (1 - floor) for seq, each in found.cosines.items()})
            return query, found, state, degraded

        return self._read(gather)

    def _read(self, query: IndexQuery[T]) -> T:
        """Run a query on an index that holds the scope. Only a search of all users may find it partial."""
        if (owners := self._scope.owners) is None:
            return self._indexer.read_all(query)
        live, streams = self._indexer.reader, list(self._scope.streams or ())

        def events(after: int, upto: int) -> Iterator[Event]:
            if not streams:
                yield from (each for each in live.at(upto).events(after) if each.body.user == self._request.user)
            for stream in (*streams, *owners) if streams else ():
                yield from live.stream(stream, live.at(after).version(stream) if after else 0)

        name = blake2b(b"".join((*owners, *streams)), digest_size=12).hexdigest()
        return self._indexer.read_part(query, IndexPart(name, owners, events))

    def _find_scope(self) -> SearchScope:
        request, users, streams, abandoned = self._request, {self._request.user}, None, []
        if request.conversation is not None:
            lineage = Lineage(self._reader, request.conversation)
            owner = lineage.owner()
            if owner is not None and request.user not in (None, owner):
                raise WrongUser(f"The conversation {request.conversation!r} belongs to another user. Nothing was read.")
            # Messages with no user can be in the history too, as when it was forked from a shared start.
            users = {request.user or owner, None}
            streams = {segment.stream: segment.upto_seq for segment in lineage.segments()}
            abandoned = lineage.abandoned().pairs
        owners = None if request.all_users else sorted(map(self._indexer.digests.owner, users))
        return SearchScope(
            owners, self._reader.upto, None if request.on is None else to_us(request.on), streams, abandoned
        )


def current_time(reader: Reader) -> datetime:
    """The current time. In a replay it is the time of the last event, so that answers do not change with the day."""
    last = None if reader.is_live else reader.envelope(reader.upto)
    return from_us(last.time_us) if last else reader.now()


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
    corrected_by: int | None = None
    added: dict[str, float] = {}

    def why(self) -> dict[str, float]:
        return (self.own.why() if self.own else {}) | self.added

    def add(self, name: str, points: float) -> None:
        if points:
            self.added[name] = self.added.get(name, 0.0) + points
            self.score += points


def _apply_corrections(
    scored: list[ScoredDocument],
    fact_reader: Callable[[bytes], list[FactState]],
    now: datetime,
    on: datetime | None,
    history: bool,
) -> list[RankedHit]:
    """Mark what is outdated and add its corrections, best first.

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
                ranked.add("importance", WEIGHTS["importance"] * (fact.importance - USUAL_IMPORTANCE))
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
            new.add("corrects", old.score + _MARGIN - new.score)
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


def _promote_sub_query_answers(query: Query, ranked_hits: list[RankedHit]) -> list[RankedHit]:
    """Lift the best answer to each sub-query to just below the best of all."""
    current = [ranked for ranked in ranked_hits if not ranked.outdated]
    if not (query.parts and current):
        return ranked_hits
    level = current[0].score + _MARGIN
    for part in query.parts:
        best = max(current, key=lambda c: sum(word.weight for word in part if word.term in c.scored.document.terms))
        if any(word.term in best.scored.document.terms for word in part):
            best.add("part", level - best.score)
    current[0].add("part", level + _MARGIN - current[0].score)
    return _ordered(ranked_hits)


def _distinct_hits(
    query: Query, ranked_hits: list[RankedHit], limit: int, read: Callable[[int], Passage | None]
) -> Iterator[tuple[Hit, RankedHit]]:
    """The best hits, without repeats. Their text comes from the log, so what was erased a moment ago is not found."""
    taken: list[tuple[RankedHit, frozenset[str]]] = []
    derived = {
        seq: each for each in ranked_hits if each.fact and each.fact.status == "current" for seq in each.fact.sources
    }
    for ranked in ranked_hits[: limit * _MOST_READ_FOR_EACH_HIT]:
        if len(taken) == limit:
            return
        if (hit := _hit(ranked, read)) is not None:
            tokens = _token_set(hit.text)
            if any(_repeats(query, ranked, tokens, *earlier) for earlier in taken):
                continue
            shown = _in_place_of(ranked, tokens, derived.get(ranked.seq))
            if not any(shown is earlier for earlier, _ in taken):
                taken.append((shown, tokens))
                yield (hit if shown is ranked else _hit(shown, read) or hit), shown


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


def _hit(ranked: RankedHit, read: Callable[[int], Passage | None]) -> Hit | None:
    hit = partial(Hit, score=ranked.score, why=ranked.why(), outdated=ranked.outdated, corrected_by=ranked.corrected_by)
    if fact := ranked.fact:
        return hit(
            seq=fact.seq,
            text=well_formed(fact.text),
            kind=fact.kind,
            time=fact.since,
            user=fact.user,
            conversation=fact.conversation,
            topic=fact.topic,
            sources=fact.sources,
        )
    if passage := read(ranked.seq):
        return hit(
            seq=passage.seq,
            text=passage.text,
            kind="message",
            time=passage.time,
            user=passage.user,
            conversation=passage.conversation,
            role=passage.role,
            speaker=passage.speaker,
        )
    return None


def _ordered(ranked_hits: list[RankedHit]) -> list[RankedHit]:
    return sorted(ranked_hits, key=lambda ranked: (-round(ranked.score, 6), -ranked.seq))
