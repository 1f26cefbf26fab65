"""Relays one tenant's events. An error in one tenant is reported, and does not stop the others."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from deedlog.events import codec
from deedlog.events.envelope import FIRST_EPOCH, Entry, Head
from deedlog.events.errors import CorruptLog, NewerFormat, NotAStore, StoreError, TopicError
from deedlog.events.log_events import ErasureApplied
from deedlog.events.ranges import Ranges
from deedlog.recovery.keyrings import KeyringFile
from deedlog.relay import records
from deedlog.relay.address import Address
from deedlog.relay.records import Position, Record
from deedlog.relay.sender import Sender
from deedlog.relay.tenant_pool import TenantPool
from deedlog.replay import relay_marks
from deedlog.replay.entries import entry_pages, whole_batches
from deedlog.replay.reader import Reader

TRANSACTION_BYTES = 8 * 1024 * 1024
_CLEARED_AT_ONCE = 50_000
_SAVE_PROGRESS_S = 1.0  # Each save is a synced write to the store.
_RETRY_S = 5.0


def _first_position(sender: Sender, reader: Reader) -> Position:
    identity, partition = reader.log.identity, sender.partition_for(reader.log.tenant)
    link = identity.first_link.hex()
    return Position(log=identity.log_id.hex(), partition=partition, seq=0, epoch=FIRST_EPOCH, link=link)


def send_events(sender: Sender, reader: Reader, at: Position, end: int) -> None:
    """Send whole batches up to `end`, checked against the chain, until the transaction is full.

    If the store fails, what was sent can still be committed.
    """
    tenant, part_bytes = reader.log.tenant, sender.limits.part_bytes
    for page in whole_batches(entry_pages(reader.log, at.seq, end), at.head, end):
        large, last = at.large, page[-1]
        for entry in page:
            if len(entry.body or b"") > part_bytes:
                large = records.with_large(large, entry.seq, records.part_count(entry, part_bytes))
        at = replace(at, seq=last.seq, epoch=last.epoch, link=last.link.hex(), large=large)
        sender.send(tenant, _records(tenant, at, page, _erased_by(page), part_bytes), at)
        if sender.uncommitted_bytes >= TRANSACTION_BYTES:
            return


def _start_over(sender: Sender, reader: Reader, old: Position) -> None:
    """Tombstone every record of the history that is given up. If this is cut off, it can be done again."""
    tenant = reader.log.tenant
    prefix = records.key_prefix(tenant, old.history)

    def cleared(first: int) -> Iterator[Record]:
        for seq in range(first, min(first + _CLEARED_AT_ONCE, old.seq + 1)):
            yield from records.tombstones(prefix, seq, old.most_parts(seq))
            yield b"%b%d" % (prefix, seq), None, None

    for first in range(1, old.seq + 1, _CLEARED_AT_ONCE):
        sender.send(tenant, cleared(first), old)
        sender.commit()
    anew = replace(_first_position(sender, reader), history=old.history + 1, partition=old.partition)
    # The tombstones' segment has still to be closed, or the broker would keep the old history.
    sender.send(tenant, (), replace(anew, tombstoned_ms=sender.positions[tenant].tombstoned_ms))
    sender.commit()


def _erased_by(page: list[Entry]) -> Ranges:
    """The events that this page erases.

    Purged ones do not count: a purge moves a body, and the topic keeps its copy.
    """
    found = (codec.decode(entry).body for entry in page if entry.type == ErasureApplied.TYPE)
    return Ranges(pair for body in found if isinstance(body, ErasureApplied) for pair in body.ranges)


def _records(tenant: str, at: Position, page: list[Entry], erased: Ranges, part_bytes: int) -> Iterator[Record]:
    yield from records.of_entries(tenant, at.log, at.history, page, part_bytes)
    prefix = records.key_prefix(tenant, at.history)
    for seq in erased:
        yield from records.tombstones(prefix, seq, at.most_parts(seq))


class _HistoryDiverged(StoreError):
    """The topic holds events that are not in the tenant's log."""


class TenantRelay:
    """One tenant's progress, its last error, and when to try it again."""

    def __init__(
        self,
        name: str,
        tenants: TenantPool,
        address: Address,
        keyring: KeyringFile | None,
        report: Callable[[str], None],
        may_start_over: bool,
    ) -> None:
        self.name, self.events, self.seq = name, 0, 0
        self.error: str | None = None
        self.is_stopped = False
        self._tenants, self._address, self._keyring, self._report = tenants, address, keyring, report
        self._may_start_over = may_start_over
        self._link: bytes | None = None  # Of the last event on the topic, once the log is known to hold it.
        self._end: int | None = None  # Where a single run ends.
        self._registered_log: bytes | None = None
        self._is_behind, self._retry_at = True, 0.0
        self._saved_seq: int | None = None
        self._saved_at = 0.0

    def observe_head(self, head: Head | None) -> None:
        """Note where the log ends. `head` is None if the store cannot say so cheaply."""
        if time.monotonic() >= self._retry_at:
            self._is_behind |= head is None or head.link != self._link
            if self._registered_log is None:
                with self._isolating_errors():
                    self._reader()

    def resume(self, sender: Sender) -> None:
        """Start again on a new connection. A commit that was cut off may or may not have taken effect."""
        if self._link is not None:
            self.count_committed(sender)
        self._is_behind, self._link, self._retry_at = True, None, 0.0

    def is_due(self, *, is_hot: bool = False) -> bool:
        return (self._is_behind or is_hot) and time.monotonic() >= self._retry_at

    def send_next(self, sender: Sender, once: bool) -> None:
        """Add the tenant's next events to the open transaction, after checking that topic and log agree."""
        with self._isolating_errors():
            reader = self._reader()
            head, at = reader.head(), sender.positions.get(self.name) or _first_position(sender, reader)
            if head.link != at.head.link and not reader.has_link(at.seq, at.head.link):
                if not self._may_start_over:
                    self.seq, self._saved_seq = at.seq, None
                    relay_marks.note(reader.bare, self._address.name, relay_marks.STOPPED)
                    raise self._other_history(at.seq, head.seq)
                _start_over(sender, reader, at)
                at = sender.positions[self.name]
            self._may_start_over = False  # Permission was for the history that is there now, not for a later restore.
            self._end = self._end if once and self._end is not None else head.seq
            self.seq, self._link, self._is_behind = at.seq, at.head.link, at.seq < self._end
            if self._is_behind:
                send_events(sender, reader, at, self._end)
            if self.error:
                self._report(f"{self.name}: relaying again.")
            self.error, self.is_stopped = None, False

    def count_committed(self, sender: Sender) -> None:
        if self._link is not None and (at := sender.positions.get(self.name)):
            self.events += at.seq - self.seq
            self.seq, self._link = at.seq, at.head.link
            self._is_behind &= at.seq < (self._end or 0)

    def save_progress(self, *, at_once: bool = False) -> None:
        """Record in the store how far the tenant has been relayed. Only `doctor` uses the figure."""
        is_time = at_once or time.monotonic() - self._saved_at > _SAVE_PROGRESS_S
        if self._link is not None and self._saved_seq != self.seq and is_time:
            self._saved_at = time.monotonic()
            with self._isolating_errors():
                relay_marks.note(self._reader().bare, self._address.name, self.seq)
                self._saved_seq = self.seq

    def _reader(self) -> Reader:
        """The tenant's reader. The store is told of the topic first, so that no erasure can overlook it."""
        reader = self._tenants.runtime(self.name).reader
        if (identity := reader.log.identity).log_id != self._registered_log:
            if self._keyring:
                self._keyring.add(self.name, identity)
            if (saved_seq := relay_marks.read(reader.bare).get(self._address.name)) is None:
                relay_marks.note(reader.bare, self._address.name, saved_seq := 0)
            self._registered_log, self._saved_seq = identity.log_id, saved_seq
        return reader

    @contextmanager
    def _isolating_errors(self) -> Iterator[None]:
        try:
            yield
        except TopicError:
            raise
        except StoreError as error:
            self._tenants.release(self.name)  # A restore may have replaced it.
            self._registered_log = None
            if isinstance(error, _HistoryDiverged):
                self._link = None
            if str(error) != self.error:
                self._report(f"{self.name}: {error}")
            self.error, self._retry_at, self._is_behind = str(error), time.monotonic() + _RETRY_S, True
            self.is_stopped = isinstance(error, _HistoryDiverged | CorruptLog | NewerFormat | NotAStore)

    def _other_history(self, relayed: int, head: int) -> _HistoryDiverged:
        return _HistoryDiverged(
            f"The topic {self._address.name} holds another history: its event {relayed:,} is not in this log, which "
            f"ends at {head:,}. The store was restored, put back or replaced. The relay has stopped for this tenant, "
            f"and mixed nothing. To keep the topic's history: deedlog restore BACKUP --topic {self._address.url} "
            f"--tenant {self.name} --replace. To keep the store's: deedlog relay --tenant {self.name} --start-over"
        )
