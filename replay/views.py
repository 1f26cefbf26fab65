"""Reading stored views. A read first brings its view up to date, and rebuilds one that cannot be trusted."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from deedlog.events.errors import NotFound, ReadOnly, StoreFull, StoreUnavailable, ViewDamaged
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import Checkpoint, ViewReader, ViewStore
from deedlog.projections.business import BUSINESS_VIEW
from deedlog.projections.conversation import CONVERSATION_VIEW
from deedlog.projections.execution import EXECUTION_VIEW
from deedlog.projections.projection import Projection, State, Table
from deedlog.replay import folding
from deedlog.replay.reader import Progress, Reader

T = TypeVar("T")

BUILT_IN = (CONVERSATION_VIEW, EXECUTION_VIEW, BUSINESS_VIEW)

_PAGE_ROWS = 500
_TRIES = 5


class Views:
    def __init__(
        self,
        reader: Reader,
        store: ViewStore,
        projections: Sequence[Projection],
        on_repair: Callable[[int], None] = lambda _: None,
        fallback: Callable[[], ViewStore] | None = None,
    ) -> None:
        self.reader = reader
        self.store = store
        self.projections = projections
        self.on_repair = on_repair
        self._fallback = fallback

    def named(self, name: str) -> Projection:
        for projection in self.projections:
            if projection.name == name:
                return projection
        known = ", ".join(projection.name for projection in self.projections)
        raise NotFound(f"There is no view {name!r}. The views are: {known}.")

    def catch_up(self, projections: Sequence[Projection], progress: Progress | None = None) -> int:
        return self._read(projections, lambda _: None, progress)[1]

    def advance_if_sound(self, projection: Projection) -> None:
        """Catch up without mending anything."""
        with self.store.reading() as session:
            at = session.checkpoints().get(projection.slot)
        if at is None or self.reader.has_link(at.seq, at.link):
            folding.advance(self.reader, self.store, {projection.slot: projection}, self.reader.head().seq)

    def seen_elsewhere(self, projection: Projection) -> Checkpoint | None:
        """A position that the view once reached, and that this log does not hold."""
        with self.store.reading() as session:
            found = session.checkpoints()
        known = (found[slot] for slot in (projection.slot, lost_slot(projection)) if slot in found)
        return next((at for at in known if not self.reader.has_link(at.seq, at.link)), None)

    def lag(self, projections: Sequence[Projection]) -> dict[str, int]:
        """How many events each view has yet to fold. Looking changes nothing."""
        with self.store.reading() as session:
            found = session.checkpoints()
        head, erasures = self.reader.head().seq, self.reader.erasures()
        lags = {}
        for projection in projections:
            at = found.get(projection.slot)
            reached = at.seq if at and at.erasures == erasures and self.reader.has_link(at.seq, at.link) else 0
            lags[projection.name] = head - reached
        return lags

    def digest(self, projection: Projection) -> str:
        return self._read([projection], lambda session: folding.digest(session, projection.slot))[0]

    def count(self, projection: Projection, table: Table[State]) -> dict[str, int]:
        return self._read([projection], lambda session: session.count(projection.slot, table.name))[0]

    def get(self, projection: Projection, table: Table[State], keys: Sequence[str]) -> dict[str, State]:
        def query(session: ViewReader) -> dict[str, State]:
            return {row.key: folding.state_of(table, row) for row in session.get(projection.slot, table.name, keys)}

        return self._read([projection], query)[0]

    def items(
        self,
        projection: Projection,
        table: Table[State],
        statuses: Sequence[str] = (),
        *,
        past_seq: int | None = None,
        backward: bool = False,
        first_page: int = _PAGE_ROWS,
    ) -> Iterator[tuple[str, State]]:
        """In the order that the rows began, a page at a time; no transaction stays open while the caller works."""
        after = (past_seq or MAX_SEQ, "") if backward else ((past_seq or 0) + 1, "")
        limit = min(first_page, _PAGE_ROWS)

        def query(session: ViewReader) -> list[tuple[int, str, State]]:
            rows = session.page(projection.slot, table.name, statuses, after, limit, backward)
            return [(row.first_seq, row.key, folding.state_of(table, row)) for row in rows]

        while True:
            page = self._read([projection], query)[0]
            yield from ((key, state) for _, key, state in page)
            if len(page) < limit:
                return
            after, limit = page[-1][:2], _PAGE_ROWS

    def states(self, projection: Projection, table: Table[State], statuses: Sequence[str] = ()) -> Iterator[State]:
        return (state for _, state in self.items(projection, table, statuses))

    def _read(
        self,
        projections: Sequence[Projection],
        query: Callable[[ViewReader], T],
        progress: Progress | None = None,
    ) -> tuple[T, int]:
        slots = {projection.slot: projection for projection in projections}
        target = self.reader.head().seq
        for _ in range(_TRIES):
            try:
                self._drop_unusable(projections, target)
                erasures = folding.advance(self.reader, self.store, slots, target, progress)
                with self.store.reading() as session:
                    # A rebuild elsewhere may have swapped in an older copy since we advanced.
                    if folding.has_reached(session, slots, target, erasures):
                        return query(session), target
            except ViewDamaged:
                self.store.reset()
                self.on_repair(target)
            except (StoreFull, ReadOnly) as error:
                if self._fallback is None:
                    raise
                logging.getLogger("deedlog").warning("Using temporary views from now on. %s", error)
                self.store, self._fallback = self._fallback(), None
        raise StoreUnavailable("The views keep being dropped or damaged while they are read. Run `deedlog doctor`.")

    def _drop_unusable(self, projections: Sequence[Projection], target: int) -> None:
        with self.store.reading() as session:
            found = session.checkpoints()
        for projection in projections:
            checkpoint = found.get(projection.slot)
            if checkpoint is None:
                stale = [slot for slot in found if _is_older_version(slot, projection)]
            elif self.reader.has_link(checkpoint.seq, checkpoint.link):
                continue
            else:
                stale = [projection.slot]
            for slot in stale:
                with self.store.writing() as session:
                    if session.checkpoints().get(slot) == found[slot]:
                        session.drop(slot)
                        if checkpoint is not None:
                            # It may be the only sign that the log was cut back, so only a rebuild forgets it.
                            session.put(lost_slot(projection), (), checkpoint)
            if checkpoint is not None:
                self.on_repair(target)


def lost_slot(projection: Projection) -> str:
    return f"{projection.name}@lost"


def _is_older_version(slot: str, projection: Projection) -> bool:
    # Newer versions are left alone, so that old and new code can run side by side during a deployment.
    name, _, version = slot.partition("@")
    return name == projection.name and version.isdecimal() and int(version) < projection.version
