"""Taking erased events out of the stored views.

An erasure folds the rows that it touches in the built-in views again, in the commit that removes the events. A row that
has too many events for that is *postponed*: it stays as it is, with a mark, and is folded once the views' lock has been
released. From a user's own view an erasure removes the rows, and `view_sources` has the next reader fold them. A view
that allows neither is dropped, and built anew by its next reader.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any

from deedlog.events.codec import Event
from deedlog.events.errors import ArchiveError
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import LogPosition, Row, ViewReader, ViewStore, ViewWriter
from deedlog.events.ranges import Ranges
from deedlog.projections.built_in_listings import listings_of
from deedlog.projections.projection import Projection, Table
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.replay import event_index, list_index, view_sources
from deedlog.replay.index_rows import Source, rows_between
from deedlog.replay.reader import Reader
from deedlog.replay.stored_views import BUILT_IN, SOURCES, RowFold, events_of_row, state_of

Touched = dict[str, set[str]]  # The keys of rows, by table.

# These slots hold only positions and progress, so an erasure leaves them alone.
_WITHOUT_CONTENT = ("@lost", "@notes")
_MOST_ROWS = 5000  # Past this many rows, one pass over the log is quicker than a read for each.
_MOST_EVENTS_UNDER_LOCK = 1000  # For one row.
_TRIES_WITHOUT_LOCK = 5
_POSTPONED = "+postponed"  # The table of marks. A mark's key is its row's table, a space and its row's key.


def note_erased_keys(touched: Touched, event: Event) -> None:
    """Adds the rows of the built-in views that an event touches. Call it while the event still has its body."""
    for projection in BUILT_IN:
        for table in projection.tables:
            touched.setdefault(table.name, set()).update(table.keys(event))
    touched.setdefault(event_index.TABLE, set()).update(event_index.erased_bits(event))


def refold_erased(session: ViewWriter, reader: Reader, erased: Ranges, touched: Touched | None) -> None:
    """Updates the views after one removal. `session` must have begun before it, so that no reader comes between."""
    erasures = reader.erasures()
    if touched is not None and sum(len(touched.get(table, ())) for table in SOURCES) > _MOST_ROWS:
        touched = None
    for slot, at in session.checkpoints().items():
        if slot.endswith(_WITHOUT_CONTENT) or abs(at.erasures) == erasures:
            continue
        if abs(at.erasures) == erasures - 1 and reader.has_link(at.seq, at.link):
            with suppress(ArchiveError):
                if (projection := _built_in(slot)) is None:
                    if view_sources.remove_touched(session, slot, at, erased, erasures):
                        continue
                elif touched is not None:
                    position = LogPosition(at.seq, at.link, erasures)
                    _refold(session, reader.at(at.seq), slot, projection, touched, position)
                    continue
        session.drop(slot)


def refold_postponed(store: ViewStore, reader: Reader) -> None:
    """Folds the rows that erasures have postponed, also those that were left by a kill."""
    for tries_left in reversed(range(_TRIES_WITHOUT_LOCK + 1)):
        with store.reading() as session:
            slots = {slot: at for slot, at in session.checkpoints().items() if _built_in(slot)}
            marked = [(slot, mark) for slot in slots for mark in postponed(session, slot)]
        if not marked:
            return
        for slot, mark in marked:
            # If other erasures keep coming between, the last try reads everything under the lock.
            _refold_marked(store, reader, slot, mark, slots[slot] if tries_left else None)


def postponed(session: ViewReader, slot: str) -> list[str]:
    """The marks of the rows that an unfinished erasure has yet to fold again."""
    return [row.key for row in rows_between(session, slot, Source(_POSTPONED), MAX_SEQ)]


def drop_outdated_views(store: ViewStore, reader: Reader) -> None:
    """Drops the views that predate an erasure, as when it was interrupted or arrived in a copy."""
    with store.writing() as session:
        erasures = reader.erasures()
        for slot, at in session.checkpoints().items():
            if abs(at.erasures) != erasures and not slot.endswith(_WITHOUT_CONTENT):
                session.drop(slot)


def _built_in(slot: str) -> Projection | None:
    """The built-in view that a slot holds, or that a rebuild is folding into it."""
    return next((each for each in BUILT_IN if each.slot == slot.partition("+")[0]), None)


def _refold(
    session: ViewWriter, reader: Reader, slot: str, projection: Projection, touched: Touched, at: LogPosition
) -> None:
    marks = set(postponed(session, slot))
    for table in projection.tables:
        fold, keys = RowFold(table), list[str]()
        for key in sorted(touched.get(table.name, ())):
            if (mark := f"{table.name} {key}") in marks:
                continue
            events = list(islice(SOURCES[table.name](reader, key), _MOST_EVENTS_UNDER_LOCK + 1))
            if len(events) > _MOST_EVENTS_UNDER_LOCK:
                session.put(slot, [Row(_POSTPONED, mark, 0, "", b"null")], at)
            else:
                keys.append(key)
                fold.add(_touches(table, key, events))
        if keys:
            _replace_rows(session, slot, keys, fold, at)
    bits = touched.get(event_index.TABLE, ()) if projection is EXECUTION_VIEW else ()
    session.put(slot, event_index.cleared(session, slot, bits), at)


def _refold_marked(store: ViewStore, reader: Reader, slot: str, mark: str, seen: LogPosition | None) -> None:
    """The events up to the position `seen` are read without the lock. The mark stays if an erasure came between."""
    name, _, key = mark.partition(" ")
    fold = RowFold(table := next(each for view in BUILT_IN for each in view.tables if each.name == name))
    try:
        fold.add((key, event) for event in (events_of_row(reader.at(seen.seq), table, key) if seen else ()))
        with store.writing() as session:
            if (at := session.checkpoints().get(slot)) is None or not session.get(slot, _POSTPONED, [mark]):
                return
            if at.erasures != reader.erasures() or not reader.has_link(at.seq, at.link):
                session.drop(slot)
            elif seen is None or (seen.erasures == at.erasures and seen.seq <= at.seq):
                rest = reader.events(seen.seq, 16) if seen else SOURCES[name](reader.at(at.seq), key)
                fold.add(_touches(table, key, takewhile(lambda event: event.seq <= at.seq, rest)))
                session.remove(slot, _POSTPONED, [mark])
                _replace_rows(session, slot, [key], fold, at)
    except ArchiveError:
        with store.writing() as session:
            session.drop(slot)


def _touches(table: Table[Any], key: str, events: Iterable[Event]) -> Iterable[tuple[str, Event]]:
    return ((key, event) for event in events if key in table.keys(event))


def _replace_rows(session: ViewWriter, slot: str, keys: Sequence[str], fold: RowFold, at: LogPosition) -> None:
    """Puts what has been folded in place of these rows, and of all that the lists' indexes have of them."""
    table = fold.table
    old = {row.key: state_of(table, row) for row in session.get(slot, table.name, keys)}
    leaves = {listing: list_index.remove_items(session, slot, listing, old) for listing in listings_of(table)}
    session.remove(slot, table.name, keys)
    session.put(slot, fold.rows(session, slot), at)
    for listing, starts in leaves.items():
        session.put(slot, list_index.summed_again(session, slot, listing, sorted(starts)), at)
