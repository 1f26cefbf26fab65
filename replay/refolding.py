"""Taking erased events out of stored views.

Only the code of a view knows which of its rows an event touched. The built-in views have just those rows
folded again. Every other view is dropped, and folded anew by whoever next reads it.
"""

from collections.abc import Callable, Iterable
from functools import reduce

from deedlog.events import values
from deedlog.events.errors import ArchiveError
from deedlog.events.event import Event
from deedlog.events.ports import Checkpoint, Row, ViewStore, ViewWriter
from deedlog.projections.projection import Projection
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.replay.views import BUILT_IN

Touched = dict[str, set[str]]  # The keys of rows, by table.

# Past this many rows, one pass over the log is quicker than a read for each.
_MOST_ROWS = 5000


def _stream(kind: str) -> Callable[[Reader, str], Iterable[Event]]:
    return lambda reader, key: reader.stream(reader.stream_id(kind, key))


# The events among which are all that touch a row.
_SOURCES: dict[str, Callable[[Reader, str], Iterable[Event]]] = {
    "conversations": _stream("conversation"),
    "forks": _stream("conversation"),
    "observed": _stream("conversation"),
    "marks": lambda reader, key: reader.page(int(key) - 1, int(key), 1),
    "replies": _stream("reply"),
    "runs": _stream("run"),
    "runs_by_conversation": _stream("run"),
    "effects": _stream("effect"),
    "records": streams.record_timeline,
}


def note(touched: Touched, event: Event) -> None:
    """Call it while the event still has its body."""
    for projection in BUILT_IN:
        for table in projection.tables:
            touched.setdefault(table.name, set()).update(table.keys(event))


def mend(session: ViewWriter, reader: Reader, touched: Touched | None) -> None:
    """After one erasure, in a transaction that began before it, so that no follower can come between."""
    erasures, built_in = reader.erasures(), {projection.slot: projection for projection in BUILT_IN}
    if touched is not None and sum(map(len, touched.values())) > _MOST_ROWS:
        touched = None
    for slot, at in session.checkpoints().items():
        if slot.endswith("@lost"):
            continue
        is_sound = slot in built_in and at.erasures == erasures - 1 and reader.has_link(at.seq, at.link)
        if is_sound and touched is not None:
            try:
                rows = _refolded(session, reader.at(at.seq), built_in[slot], touched)
                session.put(slot, rows, Checkpoint(at.seq, at.link, erasures))
                continue
            except ArchiveError:
                pass
        session.drop(slot)


def _refolded(session: ViewWriter, reader: Reader, projection: Projection, touched: Touched) -> list[Row]:
    rows = []
    for table in projection.tables:
        keys = sorted(touched.get(table.name, ()))
        session.remove(projection.slot, table.name, keys)
        for key in keys:
            events = (event for event in _SOURCES[table.name](reader, key) if key in table.keys(event))
            if (first := next(events, None)) is not None:
                state = reduce(table.evolve, events, table.evolve(None, first))
                rows.append(Row(table.name, key, first.seq, table.status(state), values.encode(state)))
    return rows


def drop_outdated(store: ViewStore, reader: Reader) -> None:
    """For when an erasure was cut off, or came in a copy, and nobody has read some view since."""
    with store.writing() as session:
        erasures = reader.erasures()
        for slot, at in session.checkpoints().items():
            if at.erasures != erasures and not slot.endswith("@lost"):
                session.drop(slot)
