"""One search, from its scope to its result."""

from contextlib import ExitStack
from datetime import datetime
from functools import cache

from msgspec import Struct

from deedlog.events.clock import from_us, to_us
from deedlog.events.errors import WrongUser
from deedlog.events.search import Scope, SearchReader
from deedlog.projections.facts import Ledger
from deedlog.recall import assembling, candidates, confidence, passages, scoring
from deedlog.recall.indexing import Indexer
from deedlog.recall.ledgers import Ledgers
from deedlog.recall.query import Query, understand
from deedlog.recall.results import Recalled
from deedlog.recall.settings import Passage
from deedlog.recall.state import State
from deedlog.recall.vectors import Vectors
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader

_MOST_COUNTED = 10_000


class Request(Struct, frozen=True, kw_only=True):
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
    def __init__(self, reader: Reader, indexer: Indexer, ledgers: Ledgers, vectors: Vectors | None, asked: Request):
        self._reader = reader
        self._indexer = indexer
        self._ledgers = ledgers
        self._vectors = vectors
        self._asked = asked
        self._scope = self._find_scope()
        self._now = now_of(reader)

    def run(self) -> Recalled:
        asked, scope = self._asked, self._scope
        with ExitStack() as stack:
            ledger = cache(lambda owner: stack.enter_context(self._ledgers.of(self._reader, owner)))
            own: list[Ledger] = [each for owner in scope.owners or () if (each := ledger(owner)).known]
            ended = [seq for each in own for seq in each.ended] if own or scope.owners is None else None
            query, found, state, degraded = self._gather(ended)
            choices = assembling.corrected(
                scored := scoring.score(query, found),
                lambda owner: [ledger(owner)] if scope.owners is None else own,
                *(self._now, asked.on, asked.history),
            )

        def read(seq: int) -> Passage | None:
            event = passages.event_at(self._reader, seq)
            passage = passages.passage_of(event, state.policy) if event else None
            # The log has the last word on whose it is, whatever the index says.
            is_theirs = passage and (scope.owners is None or self._indexer.digests.owner(passage.user) in scope.owners)
            return passage if is_theirs else None

        # Confidence looks at the same few hits whatever the limit.
        wanted = max(asked.limit, confidence.LOOKS_AT)
        chosen = list(assembling.hits(query, assembling.with_every_part(query, choices), wanted, read))
        best = [choice.scored for _, choice in chosen if not choice.outdated][: confidence.LOOKS_AT]
        sure, why = confidence.judge(query, best, scored)
        return Recalled(
            hits=[hit for hit, _ in chosen[: asked.limit]],
            confident=sure >= confidence.CONFIDENT_FROM,
            confidence=sure,
            why=why,
            degraded=degraded,
        )

    def _gather(self, ended: list[int] | None) -> tuple[Query, candidates.Candidates, State, str | None]:
        asked, scope, digests = self._asked, self._scope, self._indexer.digests

        def understood(session: SearchReader, state: State) -> Query:
            is_whole = not scope.is_narrow and scope.upto >= state.at.seq
            return understand(asked.text, (asked.on or self._now).date(), session, scope, digests, is_whole)

        # No transaction stays open while a model works.
        known = self._indexer.read(understood) if self._vectors and asked.text.strip() else None
        embedded = self._vectors.of_query(known.meaning or asked.text) if self._vectors and known else None

        def gather(session: SearchReader, state: State) -> tuple[Query, candidates.Candidates, State, str | None]:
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
            found = candidates.gather(session, scope, query, vector, digests, asked.limit, ended)
            if state.model:
                # So that 0 means unrelated, whatever the model.
                floor = state.model.floor
                found.cosines.update({seq: (each - floor) / (1 - floor) for seq, each in found.cosines.items()})
            return query, found, state, degraded

        return self._indexer.read(gather)

    def _find_scope(self) -> Scope:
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
        return Scope(owners, self._reader.upto, None if asked.on is None else to_us(asked.on), streams, abandoned)
