"""The checks of the stored views: of all their rows at once, or of the rows that began in one stretch of the log."""

from collections.abc import Iterator
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

from msgspec.structs import replace

from deedlog.events import values
from deedlog.events.errors import ViewDamaged, ViewFailed
from deedlog.events.ports import LogPosition, Row, ViewStore
from deedlog.projections.conversation_state import MARKS
from deedlog.projections.projection import Projection, Table
from deedlog.reconciler.findings import Finding, Kind
from deedlog.replay import erased_rows, stored_views
from deedlog.replay.index_rows import MOST_ROWS, Source, damaged, rows_between
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.rebuild import rebuild
from deedlog.replay.stored_views import BUILT_IN, Views

_REREADS = 2  # How many events may be read again for each in the stretch.
_LONGEST_STREAM = 5000  # A row with more events is left to a full pass.


class _RowToCheck(NamedTuple):
    """A row as it is stored, or None if it is missing, with a reader of the log as far as its view has got."""

    reader: Reader
    table: Table[Any]
    key: str
    first_seq: int
    stored: Row | None


def check_views(live: Views, scratch: ViewStore, progress: Progress | None) -> tuple[list[Finding], Views]:
    """Compare the stored views with the same views folded afresh from the log.

    Returns the findings, and the fresh views, which are in `scratch` and fixed at the head.
    """
    reader, findings = live.reader, list[Finding]()
    stored: dict[Projection, tuple[LogPosition, str]] = {}
    for projection in live.projections:
        try:
            stored[projection] = _fingerprint(live, projection)
        except ViewDamaged as error:
            findings.append(Finding(kind=Kind.VIEW_DAMAGED, subject=projection.name, message=str(error)))
    head = reader.head().seq  # After the checkpoints, so that none is ahead of it by a race.
    for projection in list(stored):
        if checkpoint := live.seen_elsewhere(projection):
            message = f"The view {projection.name!r} has seen an event {checkpoint.seq} that this log does not hold."
            findings.append(
                _view_finding(projection, Kind.VIEW_FROM_ANOTHER_HISTORY, min(checkpoint.seq, head), message)
            )
            del stored[projection]

    def batch(projection: Projection) -> tuple[int, str]:
        # Built-in views share one pass over the log. A user's may raise, so it has its own.
        return stored[projection][0].seq, "" if projection in BUILT_IN else projection.name

    for (seq, name), group in groupby(sorted(stored, key=batch), key=batch):
        slots, compared = {projection.slot: projection for projection in group}, list[Finding]()
        try:
            erasures = stored_views.advance_views(reader, scratch, slots, seq, progress)
            for projection in slots.values():
                at, digest = stored[projection]
                # A view that has yet to take in an erasure is folded anew by its next read.
                is_current = at.erasures == erasures
                compared += _compare(projection, digest if is_current else None, scratch, seq * is_current, head)
            if name:
                # A user's view may be behind because it raises.
                stored_views.advance_views(reader, scratch, slots, head)
            findings += compared
        except ViewFailed as error:
            findings.append(Finding(kind=Kind.VIEW_UNCHECKED, severity="unknown", subject=name, message=str(error)))
    fresh = Views(reader.at(head), scratch, BUILT_IN)
    fresh.catch_up(BUILT_IN, progress)
    return findings, fresh


def repair_views(live: Views, finding: Finding) -> Finding:
    """Catch up or rebuild the view that a finding is about, and return the finding as it then stands."""
    projections = [live.named(finding.subject)]
    try:
        if finding.kind == Kind.VIEW_BEHIND:
            live.catch_up(projections)
        elif finding.kind != Kind.VIEW_UNCHECKED:
            rebuild(live, projections)
            live.on_repair(live.reader.head().seq)
    except ViewFailed as error:
        return replace(finding, severity="unknown", message=f"{finding.message} {error}")
    return replace(finding, repaired=finding.kind != Kind.VIEW_UNCHECKED)


def _fingerprint(live: Views, projection: Projection) -> tuple[LogPosition, str]:
    unbuilt = LogPosition(0, live.reader.log.identity.first_link)
    with live.store.reading() as session:
        at = session.checkpoints().get(projection.slot, unbuilt)
        if erased_rows.postponed(session, projection.slot):
            at = LogPosition(at.seq, at.link, -at.erasures)  # It has yet to take in an erasure.
        return at, stored_views.view_digest(session, projection.slot)


def _compare(projection: Projection, digest: str | None, scratch: ViewStore, seq: int, head: int) -> Iterator[Finding]:
    with scratch.reading() as session:
        is_right = digest in (None, stored_views.view_digest(session, projection.slot))
    if not is_right:
        message = f"The rows of the view {projection.name!r} are not what the log gives at {seq}."
        yield _view_finding(projection, Kind.VIEW_DAMAGED, seq, message)
    elif seq < head:
        yield _behind(projection, seq, head)


def _behind(projection: Projection, seq: int, head: int) -> Finding:
    message = f"The view {projection.name!r} is at {seq} of {head}. The next read of it catches up."
    return replace(_view_finding(projection, Kind.VIEW_BEHIND, seq + 1, message), severity="notice")


def _view_finding(projection: Projection, kind: Kind, seq: int, message: str) -> Finding:
    return Finding(kind=kind, subject=projection.name, message=message, events=(seq,) if seq else ())


def check_positions(live: Views) -> list[Finding]:
    """Find the views that are behind. Raises ViewDamaged or ViewFailed if one needs a closer look."""
    for projection in live.projections:
        if live.seen_elsewhere(projection):
            raise damaged(projection.name)
        if projection not in BUILT_IN:
            live.advance_if_sound(projection)  # It may be behind because it raises.
    lags = live.lag(BUILT_IN)
    head = live.reader.head().seq
    return [_behind(each, head - lags[each.name], head) for each in BUILT_IN if lags[each.name]]


def check_rows(live: Views, after: int, upto: int) -> int:
    """Fold again each row of the built-in views that began in a stretch of the log. Raises ViewDamaged for a wrong one.

    Gives the event that it has reached, which is before `upto` if the rows took much reading.
    """
    reader, erasures = live.reader, live.reader.erasures()
    touched = _touched_rows(reader, after, upto)
    rows = [each for view in BUILT_IN for each in _rows_to_check(live, view, touched, after, upto, erasures)]
    budget, reached = _REREADS * max(upto - after, _LONGEST_STREAM), after
    for each in sorted(rows, key=lambda each: each.first_seq):
        if budget < 0 and each.first_seq > reached:
            return max(reached, after + 1)
        reached, length = each.first_seq, _length(reader, each)
        if length <= _LONGEST_STREAM:
            budget -= length
            if each.stored != _refolded(each.reader, each.table, each.key) and reader.erasures() == erasures:
                raise damaged(each.table.name)
    return upto


def _rows_to_check(
    live: Views, projection: Projection, touched: dict[str, dict[str, int]], after: int, upto: int, erasures: int
) -> list[_RowToCheck]:
    """The rows that are stored as having begun in the stretch, and those that it touches and that are not older."""
    with live.store.reading() as session:
        at, found = session.checkpoints().get(projection.slot), list[_RowToCheck]()
        if at is None or at.erasures != erasures or erased_rows.postponed(session, projection.slot):
            return []  # It has yet to take in an erasure.
        past = live.reader.at(at.seq)
        for table in projection.tables:
            seqs = {key: seq for key, seq in touched.get(table.name, {}).items() if seq <= at.seq}
            begun = rows_between(session, projection.slot, Source(table.name, (), after and after + 1), upto, MOST_ROWS)
            stored = {row.key: row for row in begun}
            stored |= {row.key: row for row in session.get(projection.slot, table.name, list(seqs.keys() - stored))}
            for key, seq in ({key: row.first_seq for key, row in stored.items()} | seqs).items():
                if not (key in stored and 0 < stored[key].first_seq <= after):
                    found.append(_RowToCheck(past, table, key, seq, stored.get(key)))
        return found


def _length(reader: Reader, row: _RowToCheck) -> int:
    """About how many events have to be read to fold a row again."""
    entry = None if row.table is MARKS else reader.envelope(row.first_seq)
    return reader.version(entry.stream) if entry else 1


def _touched_rows(reader: Reader, after: int, upto: int) -> dict[str, dict[str, int]]:
    """By table: the keys of the rows that some events touch, each with the first event that does."""
    touched: dict[str, dict[str, int]] = {}
    while after < upto and (events := reader.page(after, upto)):
        for table in (table for projection in BUILT_IN for table in projection.tables):
            keys = touched.setdefault(table.name, {})
            for event in events:
                for key in table.keys(event) if isinstance(event.body, table.about) else ():
                    keys.setdefault(key, event.seq)
        after = events[-1].seq
    return touched


def _refolded(reader: Reader, table: Table[Any], key: str) -> Row | None:
    try:
        events = stored_views.events_of_row(reader, table, key)
    except ValueError:  # No row of this table can have such a key.
        return None
    if (first := next(events, None)) is None:
        return None
    state = reduce(table.evolve, events, table.evolve(None, first))
    return Row(table.name, key, first.seq, table.status(state), values.encode(state))
