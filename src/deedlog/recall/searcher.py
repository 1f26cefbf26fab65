"""One search: finds its scope, has the candidates ranked, and puts each correction before what it corrects.

Hits are made in an order that does not depend on how many are wanted, so pages neither overlap nor leave gaps. The
first come from a few candidates, and more candidates are fetched only when those are used up.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cache, partial
from hashlib import blake2b
from itertools import islice, starmap
from typing import TypeVar

from msgspec import Struct

from deedlog.events.clock import from_us, to_us
from deedlog.events.codec import Event
from deedlog.events.errors import WrongUser
from deedlog.events.search_ports import Document, SearchReader, SearchScope, Vector
from deedlog.projections.fact_state import FactState
from deedlog.recall import candidates, confidence, documents, hits, ranking
from deedlog.recall.candidates import Candidates
from deedlog.recall.configuration import IndexPolicy
from deedlog.recall.correction_reader import Correction
from deedlog.recall.correction_rules import Verdict
from deedlog.recall.corrections import Corrections
from deedlog.recall.fact_writer import FactReader
from deedlog.recall.hit_reader import HitReader
from deedlog.recall.hits import MARGIN, DistinctHits, RankedHit
from deedlog.recall.index_state import IndexedModel, IndexState
from deedlog.recall.indexer import Indexer, IndexPart, IndexQuery
from deedlog.recall.query import Query, parse_query
from deedlog.recall.ranking import ScoredDocument
from deedlog.recall.results import Recalled
from deedlog.recall.vectors import VectorIndexer
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader

# How many matches each fetch asks for. Half as many hits are taken from it, unless it is the last.
_FETCHES = (60, 400, 2400)
_EXAMINED_AT_ONCE = 10

T = TypeVar("T")
# Yields one user's events after an offset, up to another, among some others.
UsersEvents = Callable[[str | None, int, int], Iterator[Event]]
FactsOf = Callable[[bytes], list[FactState]]


class SearchRequest(Struct, frozen=True, kw_only=True):
    """The checked arguments of one call of `recall`.

    `start` is the number of hits that earlier pages have had, and `offset` the last event that is searched.
    """

    text: str
    user: str | None
    all_users: bool
    conversation: str | None
    on: datetime | None
    history: bool
    limit: int
    start: int = 0
    offset: int = 0


class Search:
    """One search, as of the reader's offset and the time `now`. `run` carries it out."""

    def __init__(
        self,
        reader: Reader,
        now: datetime,
        indexer: Indexer,
        fact_reader: FactReader,
        vectors: VectorIndexer | None,
        users_events: UsersEvents,
        request: SearchRequest,
    ):
        self._reader = reader
        self._now = now
        self._indexer = indexer
        self._fact_reader = fact_reader
        self._vectors = vectors
        self._users_events = users_events
        self._request = request
        self._scope = self._find_scope()
        self._policy = IndexPolicy()
        self._indexed = request.offset
        self._query: Query | None = None
        self._embedded: tuple[IndexedModel, Vector] | str | None = None
        self._degraded: str | None = None
        self._ranked_by_seq: dict[int, RankedHit] = {}
        self._chosen: dict[int, RankedHit] = {}

    def run(self) -> tuple[Recalled, bool]:
        """The result, and whether there are more hits."""
        request, end = self._request, self._request.start + self._request.limit
        if self._vectors and request.text.strip():
            # No transaction stays open while a model works.
            self._embedded = self._vectors.embed_query(self._read(self._parsed).meaning or request.text)
        query, found, ranked_hits = self._ranked(_FETCHES[0])
        scored = [each.own for each in ranked_hits if each.own]
        texts = HitReader(self._reader, self._policy, self._is_in_scope)
        corrections = Corrections(query, self._scope, self._indexer.digests, texts.whole, self._look_up)
        distinct, chosen = (
            self._distinct_hits(DistinctHits(query, texts.text), found, ranked_hits, corrections),
            self._chosen,
        )
        # Confidence looks at the same few hits whatever the limit.
        while len(chosen) < max(end, 1) and (some := list(islice(distinct, _EXAMINED_AT_ONCE))):
            current = ((each, each.own.document) for each in some if each.own and not each.outdated)
            if corrections.is_possible():
                corrections.examine(list(filter(None, starmap(texts.matched, current))))
            for ranked in some:
                self._choose(ranked, corrections, texts)
                if len(chosen) == 1 and (doubt := corrections.doubt_about(ranked.seq)):
                    self._choose_second(ranked, doubt, corrections, texts)
        ordered = list(chosen.values())
        best = [each for each in ordered[:_EXAMINED_AT_ONCE] if not each.outdated][: confidence.HITS_JUDGED]
        has_conflict = any(
            corrections.doubt_about(ordered[0].seq) or (each.possibly_outdated and each.corrected_by == ordered[0].seq)
            for each in best[:2]
        )
        chance, why = confidence.judge(query, [each.scored for each in best], scored, has_conflict=has_conflict)
        degraded = self._degraded
        if is_partial := self._indexed < request.offset:
            share = f"{self._indexed:,} of {request.offset:,} events"
            degraded = f"The index is still being built, so only {share} were searched. {degraded or ''}".strip()
        result = Recalled(
            hits=[hit for each in ordered[request.start : end] if (hit := texts.hit(each))],
            confident=chance >= confidence.CONFIDENT_FROM,
            confidence=chance,
            why=why,
            degraded=degraded,
            partial=is_partial,
            start=request.start,
        )
        return result, len(ordered) > end or any(each.seq not in chosen for each in distinct)

    def _distinct_hits(
        self, distinct: DistinctHits, found: Candidates, ranked_hits: list[RankedHit], corrections: Corrections
    ) -> Iterator[RankedHit]:
        for wanted in _FETCHES:
            if wanted != _FETCHES[0]:
                _, found, ranked_hits = self._ranked(wanted)
            self._ranked_by_seq |= {each.seq: each for each in ranked_hits}
            corrections.consider(found, (each.own for each in ranked_hits if each.own))
            is_last, count = not found.has_more or wanted == _FETCHES[-1], 0
            for ranked in islice(distinct.among(ranked_hits), None if is_last else wanted // 2):
                yield ranked
                count += 1
            # If even a large fetch is nearly all repeats, a larger one would take long to give no more.
            if is_last or (wanted != _FETCHES[0] and count < _EXAMINED_AT_ONCE):
                return

    def _choose(self, ranked: RankedHit, corrections: Corrections, texts: HitReader) -> None:
        """Add a hit to those that have been chosen, after the messages and facts that correct it."""
        chosen, steps = self._chosen, [ranked]
        for correction in reversed(corrections.later_than(ranked.seq)):
            if (seq := correction.document.seq) not in chosen:
                texts.show_passage_with(seq, correction.new.words)
                for new in self._with_its_fact(correction.document):
                    new.add("corrects", max(0.0, steps[-1].score + MARGIN - new.score))
                    new.scored = max(new.scored, ranked.scored, key=lambda each: each.matched_weight)
                    steps.append(new)
        for step in (each for each in reversed(steps) if each.seq not in chosen):
            later = [each.document.seq for each in corrections.later_than(step.seq) if each.document.seq in chosen]
            if later and not step.outdated:
                # A fact that was recorded stays current until it is retired, so a message only casts doubt on it.
                step.outdated = corrections.verdict(step.seq) == Verdict.SURELY and not step.fact
                step.possibly_outdated, step.corrected_by = not step.outdated, later[0]
            chosen[step.seq] = step

    def _choose_second(self, first: RankedHit, doubt: Correction, corrections: Corrections, texts: HitReader) -> None:
        """Put a message that might correct the first hit just below it, unless a fact has made the message outdated."""
        ranked = self._with_its_fact(doubt.document)[0]
        if not ranked.outdated and (said := texts.whole(doubt.document)):
            corrections.examine([said])
            texts.show_passage_with(ranked.seq, doubt.new.words)
            room = MARGIN * (1 + len(corrections.later_than(ranked.seq)))  # Its own corrections come before it.
            ranked.add("corrects", max(0.0, first.score - room - MARGIN - ranked.score))
            self._choose(ranked, corrections, texts)

    def _with_its_fact(self, message: Document) -> list[RankedHit]:
        """A message as a hit, whether it was a candidate or not; and then the fact that has corrected it, if any."""
        if message.seq not in self._ranked_by_seq:
            with self._facts() as (facts_of, _):
                found = self._with_facts([ranking.unscored(message)], facts_of)
            self._ranked_by_seq = {each.seq: each for each in found} | self._ranked_by_seq
        ranked = self._ranked_by_seq[message.seq]
        return [ranked, *filter(None, [self._ranked_by_seq.get(ranked.corrected_by or 0)])]

    def _ranked(self, wanted: int) -> tuple[Query, Candidates, list[RankedHit]]:
        with self._facts() as (facts_of, ended):
            query, found = self._read(partial(self._gather, wanted, ended))
            scored = ranking.score(query, found, self._indexer.digests.term(documents.PASSAGE))
            return query, found, self._with_facts(scored, facts_of)

    @contextmanager
    def _facts(self) -> Iterator[tuple[FactsOf, list[int] | None]]:
        """The facts that bear on an owner's documents; and those that may be retired, or None if there are no facts."""
        owners = self._scope.owners
        with ExitStack() as stack:
            fact_state = cache(lambda owner: stack.enter_context(self._fact_reader.of(self._reader, owner)))
            own: list[FactState] = [each for owner in owners or () if (each := fact_state(owner)).known]
            ended = [seq for each in own for seq in each.ended] if own or owners is None else None
            yield (lambda owner: [fact_state(owner)] if owners is None else own), ended

    def _with_facts(self, scored: list[ScoredDocument], facts_of: FactsOf) -> list[RankedHit]:
        return hits.with_facts(scored, facts_of, self._now, self._request.on, self._request.history)

    def _parsed(self, session: SearchReader, state: IndexState) -> Query:
        if self._query is None:
            request, scope = self._request, self._scope
            is_whole, today = not scope.is_narrow and scope.upto >= state.newest, (request.on or self._now).date()
            self._query = parse_query(request.text, today, session, scope, self._indexer.digests, is_whole)
        return self._query

    def _gather(
        self, wanted: int, ended: list[int] | None, session: SearchReader, state: IndexState
    ) -> tuple[Query, Candidates]:
        query, embedded, vector = self._parsed(session, state), self._embedded, None
        self._policy = state.policy
        if self._scope.owners is None:
            self._indexed = min(self._indexed, state.at.seq)
        if isinstance(embedded, str):
            self._degraded = f"Only words were searched. {embedded}"
        elif embedded and embedded[0] != state.model:
            self._degraded = "Only words were searched. The vectors are being made anew."
        elif embedded:
            vector = embedded[1]
            # No count is given: it is the whole tenant's, and a search may be made for a user who is not to learn it.
            if session.backlog(1):
                self._degraded = f"Not embedded yet: some messages, found only by words. {state.refusal or ''}".strip()
        found = candidates.gather(session, self._scope, query, vector, self._indexer.digests, wanted, ended)
        if state.model:
            # So that 0 means unrelated, whatever the model.
            floor = state.model.floor
            found.cosines.update({seq: (each - floor) / (1 - floor) for seq, each in found.cosines.items()})
        return query, found

    def _read(self, query: IndexQuery[T]) -> T:
        """Run a query on an index that holds the scope. Only a search of all users may find it partial."""
        if (owners := self._scope.owners) is None:
            return self._indexer.read_all(query)
        live, streams = self._indexer.reader, list(self._scope.streams or ())

        def events(after: int, upto: int) -> Iterator[Event]:
            if not streams:
                yield from self._users_events(self._request.user, after, upto)
            # An owner's id is also that of the stream of their facts.
            for stream in (*streams, *owners) if streams else ():
                yield from live.stream(stream, live.at(after).version(stream) if after else 0)

        name = blake2b(b"".join((*owners, *streams)), digest_size=12).hexdigest()
        return self._indexer.read_part(query, IndexPart(name, owners, events))

    def _look_up(self, query: Callable[[SearchReader], T]) -> T:
        return self._indexer.read(lambda session, _: query(session))

    def _is_in_scope(self, user: str | None) -> bool:
        return self._scope.owners is None or self._indexer.digests.owner(user) in self._scope.owners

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
