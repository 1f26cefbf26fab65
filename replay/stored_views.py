"""Stored views: reading them, and bringing them up to date with the log. `erased_rows` takes erased events out.

A slot is the name under which one version of a view is stored. Its checkpoint is the last event that was applied to it,
with the number of erasures that the log had then.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

from deedlog.events import codec, values
from deedlog.events.callbacks import only_reading
from deedlog.events.codec import Event
from deedlog.events.errors import NotFound, ReadOnly, StoreFull, StoreUnavailable, ViewDamaged
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import LogPosition, Row, ViewReader, ViewStore
from deedlog.projections.built_in_listings import listings_of
from deedlog.projections.conversation_state import CONVERSATION_VIEW
from deedlog.projections.projection import Projection, State, Table
from deedlog.projections.record_state import BUSINESS_VIEW
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.replay import event_index, list_index, streams, view_sources
from deedlog.replay.index_rows import decoded
from deedlog.replay.reader import Progress, Reader

T = TypeVar("T")

BUILT_IN = (CONVERSATION_VIEW, EXECUTION_VIEW, BUSINESS_VIEW)

_PAGE_ROWS = 500
_TRIES = 5


class Views:
    """Reads stored views. A read first brings its view up to date, and rebuilds one that cannot be trusted."""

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

    def catch_up(self, projections: Sequence[Projection], progress: Progress | None = None, upto: int = MAX_SEQ) -> int:
        return self._read(projections, lambda _: None, progress, upto)[1]

    def advance_if_sound(self, projection: Projection) -> None:
        """Catch up without mending anything."""
        with self.store.reading() as session:
            at = session.checkpoints().get(projection.slot)
        if at is None or self.reader.has_link(at.seq, at.link):
            advance_views(self.reader, self.store, {projection.slot: projection}, self.reader.head().seq)

    def seen_elsewhere(self, projection: Projection) -> LogPosition | None:
        """A position that the view once reached and that this log lacks, which is a sign of a rollback."""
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
            reached = at.seq if at and abs(at.erasures) == erasures and self.reader.has_link(at.seq, at.link) else 0
            lags[projection.name] = head - reached
        return lags

    def digest(self, projection: Projection) -> str:
        return self._read([projection], lambda session: view_hashes(session, projection.slot))[0].rows

    def count(self, projection: Projection, table: Table[State]) -> dict[str, int]:
        return self._read([projection], lambda session: session.count(projection.slot, table.name))[0]

    def get(self, projection: Projection, table: Table[State], keys: Sequence[str]) -> dict[str, State]:
        def query(session: ViewReader) -> dict[str, State]:
            return {row.key: state_of(table, row) for row in session.get(projection.slot, table.name, keys)}

        return self._read([projection], query)[0]

    def items(
        self, projection: Projection, table: Table[State], statuses: Sequence[str] = (), *, backward: bool = False
    ) -> Iterator[tuple[str, State]]:
        """Keys and states, in the order that the rows began. No transaction stays open while the caller works."""
        after = (MAX_SEQ if backward else 1, "")

        def query(session: ViewReader) -> list[tuple[int, str, State]]:
            rows = session.page(projection.slot, table.name, statuses, after, _PAGE_ROWS, backward)
            return [(row.first_seq, row.key, state_of(table, row)) for row in rows]

        while True:
            page = self._read([projection], query)[0]
            yield from ((key, state) for _, key, state in page)
            if len(page) < _PAGE_ROWS:
                return
            after = page[-1][:2]

    def states(self, projection: Projection, table: Table[State], statuses: Sequence[str] = ()) -> Iterator[State]:
        return (state for _, state in self.items(projection, table, statuses))

    def read(self, projection: Projection, query: Callable[[ViewReader], T], upto: int = MAX_SEQ) -> T:
        """Runs a query on a snapshot in which the view has reached the head, or at least `upto`."""
        return self._read([projection], query, upto=upto)[0]

    def _read(
        self,
        projections: Sequence[Projection],
        query: Callable[[ViewReader], T],
        progress: Progress | None = None,
        upto: int = MAX_SEQ,
    ) -> tuple[T, int]:
        slots = {projection.slot: projection for projection in projections}
        target = min(self.reader.head().seq, upto)
        for _ in range(_TRIES):
            try:
                self._drop_unusable(projections, target)
                erasures = advance_views(self.reader, self.store, slots, target, progress)
                with self.store.reading() as session:
                    # A rebuild elsewhere may have swapped in an older copy since we advanced.
                    if has_reached(session, slots, target, erasures):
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


def advance_views(
    reader: Reader,
    store: ViewStore,
    slots: Mapping[str, Projection],
    target: int,
    progress: Progress | None = None,
) -> int:
    """Brings each slot to `target` or beyond, applying each event once. Returns the number of erasures reflected.

    Any number of processes may do this at once. Rows and checkpoint change in one transaction, which starts from the
    checkpoint as it is then, so whoever comes second skips what has been applied.
    """
    is_done = False
    while not is_done:
        is_done = _advance(reader, store, slots, target, progress, erasures := reader.erasures())
    return erasures


def _advance(
    reader: Reader,
    store: ViewStore,
    slots: Mapping[str, Projection],
    target: int,
    progress: Progress | None,
    erasures: int,
) -> bool:
    """False if an erasure came between, since a page that was read before it must not be written."""
    with store.reading() as session:
        reached = _slowest(session, slots, erasures)
        stale = _stale(session.checkpoints(), slots, erasures) if reached < 0 else {}
    for slot, position in stale.items():
        with only_reading("a view"):
            view_sources.mend(reader, store, slot, slots[slot].tables[0], position)
        return False
    while reached < target:
        after = max(reached, 0)
        events = reader.page(after, target)
        if not events and after < target:
            raise codec.damaged(after + 1)
        kinds = {type(event.body) for event in events}
        with store.writing() as session, only_reading("a view"):
            if reader.erasures() != erasures:
                return False
            if _stale(checkpoints := session.checkpoints(), slots, erasures):
                return False
            for slot, projection in slots.items():
                if (at := checkpoints.get(slot)) is None or at.erasures != erasures:
                    session.drop(slot)
                    session.put(slot, (), at := LogPosition(0, reader.log.identity.first_link, erasures))
                # A slot that someone dropped meanwhile is behind this page, and waits for the next round.
                if after <= at.seq < after + len(events):
                    tables = [t for t in projection.tables if any(issubclass(kind, t.about) for kind in kinds)]
                    new = events[at.seq - after :]
                    # With sources, an erasure clears only the table of the view's name. Without, it drops the view.
                    is_own = [each.name for each in projection.tables] == [projection.name]
                    rows = [row for table in tables for row in _fold(session, slot, table, new, is_own)]
                    if projection is EXECUTION_VIEW:
                        rows += event_index.rows_for(session, slot, new)
                    session.put(slot, rows, LogPosition(events[-1].seq, events[-1].link, erasures))
            reached = _slowest(session, slots, erasures)
        if progress:
            progress(min(reached, target), target)
    return True


def _stale(found: dict[str, LogPosition], slots: Mapping[str, Projection], erasures: int) -> dict[str, LogPosition]:
    """The checkpoints of the views from which erasures have removed rows that have yet to be folded again."""
    return {slot: at for slot, at in found.items() if slot in slots and at.erasures == -erasures != 0}


def has_reached(session: ViewReader, slots: Mapping[str, Projection], target: int, erasures: int) -> bool:
    return _slowest(session, slots, erasures) >= target


def _slowest(session: ViewReader, slots: Mapping[str, Projection], erasures: int) -> int:
    checkpoints = session.checkpoints()
    found = (checkpoints.get(slot) for slot in slots)
    return min(at.seq if at and at.erasures == erasures else -1 for at in found)


def _fold(session: ViewReader, slot: str, table: Table[Any], events: Sequence[Event], is_own: bool) -> list[Row]:
    touches = [(key, event) for event in events for key in table.keys(event)]
    stored = session.get(slot, table.name, list(dict.fromkeys(key for key, _ in touches))) if touches else []
    states = {row.key: state_of(table, row) for row in stored}
    first_seqs = {row.key: row.first_seq for row in stored}
    sources = view_sources.rows_for(session, slot, touches, events[0].seq - 1, events[-1].seq) if is_own else []
    (fold := RowFold(table, states, first_seqs)).add(touches)
    return fold.rows(session, slot) + sources


class RowFold:
    """Folds events into rows of one table, from nothing or from their `states`. Only `rows` needs the store."""

    def __init__(
        self, table: Table[Any], states: dict[str, Any] | None = None, first_seqs: dict[str, int] | None = None
    ) -> None:
        self.table, self._states, self._first_seqs = table, states or {}, first_seqs or {}
        self._updates = [list_index.IndexUpdate(listing) for listing in listings_of(table)]

    def add(self, touches: Iterable[tuple[str, Event]]) -> None:
        """Folds each event into the row of its key."""
        evolve, states, updates = self.table.evolve, self._states, self._updates
        for key, event in touches:
            if (before := states.get(key)) is None:
                self._first_seqs.setdefault(key, event.seq)
            states[key] = state = evolve(before, event)
            for update in updates:
                update.note(key, before, state, event)

    def rows(self, session: ViewReader, slot: str) -> list[Row]:
        """The rows to write, those of the table's indexes included."""
        table, seqs = self.table, self._first_seqs
        rows = [Row(table.name, key, seqs[key], table.status(s), values.encode(s)) for key, s in self._states.items()]
        return rows + [row for update in self._updates for row in update.rows(session, slot)]


def state_of(table: Table[State], row: Row) -> State:
    return decoded(table.decode, row)


class ViewHashes(NamedTuple):
    """Hashes of a view. Users get that of its `rows`, since the index of events changes with every event."""

    rows: str
    event_index: str


def view_digest(session: ViewReader, slot: str) -> str:
    """A hash of all that a view stores, equal for equal rows, whichever store has them and however they were paged."""
    return "".join(view_hashes(session, slot))


def view_hashes(session: ViewReader, slot: str) -> ViewHashes:
    rows, index = sha256(), sha256()
    for row in session.scan(slot):
        if row.table in view_sources.TABLES:
            continue  # They have checksums of their own, and a view that release 0.1 built has none.
        table, key, seq, status = row.table.encode(), row.key.encode(), b"%d" % row.first_seq, row.status.encode()
        fields = len(table), table, len(key), key, len(seq), seq, len(status), status, len(row.state), row.state
        (index if row.table in event_index.TABLES else rows).update(b"%d:%b%d:%b%d:%b%d:%b%d:%b" % fields)
    return ViewHashes(rows.hexdigest(), index.hexdigest())


def lost_slot(projection: Projection) -> str:
    """The slot that keeps the checkpoint of a view that was dropped because the log no longer had that position."""
    return f"{projection.name}@lost"


def _is_older_version(slot: str, projection: Projection) -> bool:
    # Newer versions are left alone, so that old and new code can run side by side during a deployment.
    name, _, version = slot.partition("@")
    return name == projection.name and version.isdecimal() and int(version) < projection.version


def _stream(kind: str) -> Callable[[Reader, str], Iterable[Event]]:
    return lambda reader, key: reader.stream(reader.stream_id(kind, key))


# For each built-in table, how to read every event that may touch one row.
SOURCES: dict[str, Callable[[Reader, str], Iterable[Event]]] = {
    "conversations": _stream("conversation"),
    "forks": _stream("conversation"),
    "observed": _stream("conversation"),
    "marks": lambda reader, key: reader.page(int(key) - 1, int(key), 1),
    "replies": _stream("reply"),
    "graph:threads": _stream("graph"),
    "runs": _stream("run"),
    "caps": _stream("cap"),
    "effects": _stream("effect"),
    "records": streams.record_timeline,
}


def events_of_row(reader: Reader, table: Table[Any], key: str) -> Iterator[Event]:
    """The events that touch one row of a built-in view."""
    return (event for event in SOURCES[table.name](reader, key) if key in table.keys(event))


def view_of(table: Table[Any]) -> Projection:
    """The built-in view that has a table."""
    return next(view for view in BUILT_IN if any(each is table for each in view.tables))
