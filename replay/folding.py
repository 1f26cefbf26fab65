"""Applying events to stored views, a page at a time, each event exactly once."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from deedlog.events import codec, values
from deedlog.events.errors import ViewDamaged
from deedlog.events.event import Event
from deedlog.events.ports import Checkpoint, Row, ViewReader, ViewStore
from deedlog.events.reading import only_reading
from deedlog.projections.projection import Projection, State, Table
from deedlog.replay.reader import Progress, Reader


def advance(
    reader: Reader,
    store: ViewStore,
    slots: Mapping[str, Projection],
    target: int,
    progress: Progress | None = None,
) -> int:
    """Bring each slot to `target` or beyond. Gives the number of erasures that they then take into account.

    Any number of followers may do this at once. Rows and checkpoint change in one transaction, which
    starts from the checkpoint as it is then, so whoever comes second skips what has been applied.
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
    while reached < target:
        after = max(reached, 0)
        events = reader.page(after, target)
        if not events and after < target:
            raise codec.damaged(after + 1)
        kinds = {type(event.body) for event in events}
        with store.writing() as session, only_reading("a view"):
            if reader.erasures() != erasures:
                return False
            checkpoints = session.checkpoints()
            for slot, projection in slots.items():
                if (at := checkpoints.get(slot)) is None or at.erasures != erasures:
                    session.drop(slot)
                    session.put(slot, (), at := Checkpoint(0, reader.log.identity.first_link, erasures))
                # A slot that someone dropped meanwhile is behind this page, and waits for the next round.
                if after <= at.seq < after + len(events):
                    tables = [t for t in projection.tables if any(issubclass(kind, t.about) for kind in kinds)]
                    rows = [row for t in tables for row in _fold(session, slot, t, events[at.seq - after :])]
                    session.put(slot, rows, Checkpoint(events[-1].seq, events[-1].link, erasures))
            reached = _slowest(session, slots, erasures)
        if progress:
            progress(min(reached, target), target)
    return True


def has_reached(session: ViewReader, slots: Mapping[str, Projection], target: int, erasures: int) -> bool:
    return _slowest(session, slots, erasures) >= target


def _slowest(session: ViewReader, slots: Mapping[str, Projection], erasures: int) -> int:
    checkpoints = session.checkpoints()
    found = (checkpoints.get(slot) for slot in slots)
    return min(at.seq if at and at.erasures == erasures else -1 for at in found)


def _fold(session: ViewReader, slot: str, table: Table[Any], events: Sequence[Event]) -> list[Row]:
    touches = [(key, event) for event in events for key in table.keys(event)]
    stored = session.get(slot, table.name, list(dict.fromkeys(key for key, _ in touches))) if touches else []
    states = {row.key: state_of(table, row) for row in stored}
    first_seqs = {row.key: row.first_seq for row in stored}
    for key, event in touches:
        states[key] = table.evolve(states.get(key), event)
        first_seqs.setdefault(key, event.seq)
    return [Row(table.name, key, first_seqs[key], table.status(s), values.encode(s)) for key, s in states.items()]


def state_of(table: Table[State], row: Row) -> State:
    try:
        return table.decode(row.state)
    except ValueError as error:
        raise ViewDamaged(f"A stored row of {table.name} is damaged. Run `deedlog rebuild`.") from error


def digest(session: ViewReader, slot: str) -> str:
    """Equal for equal rows, whichever store holds them and however they were paged."""
    hashed = sha256()
    for row in session.scan(slot):
        for field in (
            row.table.encode(),
            row.key.encode(),
            b"%d" % row.first_seq,
            row.status.encode(),
            row.state,
        ):
            hashed.update(b"%d:%b" % (len(field), field))
    return hashed.hexdigest()
