"""Applying events to stored views, a page at a time, each event exactly once."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from deedlog.events import codec, values
from deedlog.events.errors import ViewDamaged
from deedlog.events.event import Event
from deedlog.events.ports import Checkpoint, Row, ViewReader, ViewStore, ViewWriter
from deedlog.events.reading import only_reading
from deedlog.projections.projection import Projection, State, Table
from deedlog.replay.reader import Progress, Reader


def advance(
    reader: Reader,
    store: ViewStore,
    slots: Mapping[str, Projection],
    target: int,
    progress: Progress | None = None,
) -> None:
    """Bring each slot to `target` or beyond.

    Any number of followers may do this at once. Rows and checkpoint change in one transaction, which
    starts from the checkpoint as it is then, so whoever comes second skips what has been applied.
    """
    with store.reading() as session:
        reached = _slowest(session, slots)
    while reached < target:
        after = max(reached, 0)
        events = reader.page(after, target)
        if not events and after < target:
            raise codec.damaged(after + 1)
        with store.writing() as session, only_reading("a view"):
            checkpoints = session.checkpoints()
            for slot, projection in slots.items():
                if slot not in checkpoints:
                    session.put(slot, (), Checkpoint(0, reader.log.identity.first_link))
                seq = checkpoints[slot].seq if slot in checkpoints else 0
                # A slot that someone dropped meanwhile is behind this page, and waits for the next round.
                if after <= seq < after + len(events):
                    _apply(session, slot, projection, events[seq - after :])
            reached = _slowest(session, slots)
        if progress:
            progress(min(reached, target), target)


def _slowest(session: ViewReader, slots: Mapping[str, Projection]) -> int:
    checkpoints = session.checkpoints()
    return min(checkpoints[slot].seq if slot in checkpoints else -1 for slot in slots)


def _apply(session: ViewWriter, slot: str, projection: Projection, events: Sequence[Event]) -> None:
    rows = [row for table in projection.tables for row in _fold(session, slot, table, events)]
    session.put(slot, rows, Checkpoint(events[-1].seq, events[-1].link))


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
