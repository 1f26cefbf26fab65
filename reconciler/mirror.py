"""Mirrors: values that the application keeps in its own tables, such as a ticket's status, and their check."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from msgspec.structs import replace

from deedlog.events import values
from deedlog.events.callbacks import resolve
from deedlog.events.effect_events import RecordRepaired
from deedlog.events.guards import Guard
from deedlog.events.limits import check_name
from deedlog.events.values import describe, to_json
from deedlog.projections.record_state import RecordState
from deedlog.reconciler.findings import Finding, Kind
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer

_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True)
class Mirror:
    """The application's own copy of something that follows from a business record.

    `expected(record)` gives the value that the log calls for, or None to leave the record alone.
    `read(record_id)` gives the application's value. `write(record_id, value)` sets it, and must do
    nothing else. Without `write`, differences are only reported.
    """

    name: str
    _: KW_ONLY
    expected: Callable[[RecordState], Any]
    read: Callable[[str], Any]
    write: Callable[[str, Any], Any] | None = None

    def __post_init__(self) -> None:
        check_name(self.name, "mirror's name")


def check_mirror(
    mirror: Mirror,
    records: Iterable[RecordState],
    disputed: Mapping[str, bool],
    reader: Reader,
    writer: Writer | None,
) -> Iterator[Finding]:
    """Compare a mirror with each business record, and repair the mirror if a writer is given.

    `disputed` has the keys of the effects that no provider confirms, each with whether that is unacknowledged. The
    mirror of a record with such an effect is left as it is.
    """
    failures = 0
    for record in records:
        try:
            # Workers go on meanwhile, so a difference is confirmed against the log as it is now.
            if _difference(mirror, record):
                transaction = writer.begin() if writer else None  # One try only: a retry would write the mirror again.
                if current := streams.record_state(reader, record.id):
                    yield from _repair(mirror, current, disputed, writer, transaction)
            failures = 0
        except Exception as error:
            failures += 1
            rest = " The remaining records were not checked." if failures == _FAILURES_IN_A_ROW else ""
            message = f"{mirror.name} failed on {record.id!r} ({describe(error)}).{rest}"
            yield Finding(kind=Kind.VIEW_UNCHECKED, severity="unknown", subject=record.id, message=message)
            if rest:
                return


def _difference(mirror: Mirror, record: RecordState) -> tuple[Any, Any] | None:
    wanted = resolve(mirror.expected(record))
    if wanted is None:
        return None
    actual = resolve(mirror.read(record.id))
    is_same = actual == wanted or values.canonical(to_json(actual)) == values.canonical(to_json(wanted))
    return None if is_same else (actual, wanted)


def _repair(
    mirror: Mirror,
    record: RecordState,
    disputed: Mapping[str, bool],
    writer: Writer | None,
    transaction: Transaction | None,
) -> Iterator[Finding]:
    if (difference := _difference(mirror, record)) is None:
        return
    actual, wanted = difference
    finding = Finding(
        kind=Kind.VIEW_STALE,
        subject=record.id,
        message=f"{mirror.name} has {actual!r:.200} for {record.id!r}, and the log calls for {wanted!r:.200}.",
        events=tuple(sorted(seq for effect in record.effects.values() for seq in effect.seqs)),
        receipts=tuple(record.receipts),
    )
    if disputes := [disputed[key] for key in record.effects if key in disputed]:
        message = f"{finding.message} It is left, since a provider does not confirm the log."
        yield replace(finding, message=message, severity="problem" if any(disputes) else "notice")
    elif writer is None or transaction is None or mirror.write is None:
        yield finding
    else:
        resolve(mirror.write(record.id, wanted))
        if _difference(mirror, record):
            yield replace(finding, message=f"{finding.message} It was written, and reads back otherwise.")
            return
        user = next((effect.user for effect in record.effects.values()), None)
        repair = RecordRepaired(
            record=record.id, user=user, view=mirror.name, before=to_json(actual), after=to_json(wanted)
        )
        seq = transaction.append([repair]).seq
        writer.count(Guard.VIEW_REPAIRED, seq)
        yield replace(finding, repaired=True, events=(*finding.events, seq))
