"""Mirrors: values that the application keeps in its own tables, such as a ticket's status, and their check."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from deedlog.events import values
from deedlog.events.callbacks import resolve
from deedlog.events.effect_events import RecordRepaired
from deedlog.events.guards import Guard
from deedlog.events.limits import check_name
from deedlog.events.provider import check_timeout
from deedlog.events.values import describe, to_json
from deedlog.projections.record_state import RecordState
from deedlog.reconciler.findings import Finding, Kind
from deedlog.reconciler.time_limit import TimedOut, TimeLimit
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer

_FAILURES_IN_A_ROW = 3
T = TypeVar("T")


@dataclass(frozen=True)
class Mirror:
    """The application's own copy of something that follows from a business record.

    `expected(record)` gives the value that the log calls for, or None to leave the record alone.
    `read(record_id)` gives the application's value. `write(record_id, value)` sets it, and must do
    nothing else. Without `write`, differences are only reported. `timeout` is how long a `read` may take.
    """

    name: str
    _: KW_ONLY
    expected: Callable[[RecordState], Any]
    read: Callable[[str], Any]
    write: Callable[[str, Any], Any] | None = None
    timeout: timedelta = timedelta(seconds=30)

    def __post_init__(self) -> None:
        check_name(self.name, "mirror's name")
        check_timeout(self.timeout)


class MirrorChecker:
    """Compares one mirror with business records, in two steps: `screen`, and then `confirm` for those that differ."""

    def __init__(self, mirror: Mirror, reader: Reader, writer: Writer | None) -> None:
        self.differing: list[RecordState] = []
        self.unchecked: list[str] = []
        self._mirror, self._reader, self._writer = mirror, reader, writer
        self._failures = 0
        self._first_failure: tuple[str, Exception] | None = None

    def screen(self, records: Iterable[RecordState]) -> None:
        with closing(TimeLimit(self._mirror.timeout)) as time_limit:
            read = partial(time_limit.value, self._mirror.read)
            for record in records:
                if self._attempt(record.id, partial(_difference, self._mirror, record, read)):
                    self.differing.append(record)

    def confirm(self, disputed: Mapping[str, bool]) -> Iterator[Finding]:
        """Report the records that still differ, and repair the mirror if there is a writer.

        `disputed` has the keys of the effects that no provider confirms, each with whether that is unacknowledged. The
        mirror of a record with such an effect is left as it is.
        """
        self._failures = 0
        for record in self.differing:
            yield from self._attempt(record.id, partial(self._confirm, record.id, disputed)) or ()
        if self._first_failure:
            name, (record_id, error) = self._mirror.name, self._first_failure
            rest = f" Records that were not checked: {len(self.unchecked):,}." * (len(self.unchecked) > 1)
            yield Finding(
                kind=Kind.VIEW_UNCHECKED,
                severity="unknown",
                subject=record_id,
                source=name,
                cause=self._reader.log.identity.value_digest(["mirror", name])[:32],
                message=f"{name} failed on {record_id!r} ({describe(error)}).{rest}",
            )

    def _confirm(self, record_id: str, disputed: Mapping[str, bool]) -> list[Finding]:
        # Workers go on meanwhile, so a difference is confirmed against the log as it is now.
        # One try only: a retry would write the mirror again.
        transaction = self._writer.begin() if self._writer else None
        current = streams.record_state(self._reader, record_id)
        return list(_repair(self._mirror, current, disputed, self._writer, transaction)) if current else []

    def _attempt(self, record_id: str, work: Callable[[], T]) -> T | None:
        if self._failures < _FAILURES_IN_A_ROW:
            try:
                result, self._failures = work(), 0
                return result
            except Exception as error:
                self._failures = _FAILURES_IN_A_ROW if isinstance(error, TimedOut) else self._failures + 1
                self._first_failure = self._first_failure or (record_id, error)
        self.unchecked.append(record_id)
        return None


def _difference(mirror: Mirror, record: RecordState, read: Callable[[str], Any]) -> tuple[Any, Any] | None:
    wanted = resolve(mirror.expected(record))
    if wanted is None:
        return None
    actual = resolve(read(record.id))
    is_same = actual == wanted or values.canonical(to_json(actual)) == values.canonical(to_json(wanted))
    return None if is_same else (actual, wanted)


def _repair(
    mirror: Mirror,
    record: RecordState,
    disputed: Mapping[str, bool],
    writer: Writer | None,
    transaction: Transaction | None,
) -> Iterator[Finding]:
    if (difference := _difference(mirror, record, mirror.read)) is None:
        return
    actual, wanted = difference
    finding = Finding(
        kind=Kind.VIEW_STALE,
        subject=record.id,
        record=record.id,
        source=mirror.name,
        message=f"{mirror.name} has {actual!r:.200} for {record.id!r}, and the log calls for {wanted!r:.200}.",
        events=tuple(sorted(seq for effect in record.effects.values() for seq in effect.seqs)),
        receipts=tuple(record.receipts),
    )
    if disputes := [key for key in record.effects if key in disputed]:
        message = f"{finding.message} It is left, since a provider does not confirm the log."
        is_open = any(disputed[key] for key in disputes)
        yield replace(finding, message=message, key=disputes[0], severity="problem" if is_open else "notice")
    elif writer is None or transaction is None or mirror.write is None:
        yield finding
    else:
        resolve(mirror.write(record.id, wanted))
        if _difference(mirror, record, mirror.read):
            yield replace(finding, message=f"{finding.message} It was written, and reads back otherwise.")
            return
        user = next((effect.user for effect in record.effects.values()), None)
        repair = RecordRepaired(
            record=record.id, user=user, view=mirror.name, before=to_json(actual), after=to_json(wanted)
        )
        seq = transaction.append([repair]).seq
        writer.count(Guard.VIEW_REPAIRED, seq)
        yield replace(finding, repaired=True, events=(*finding.events, seq))
