"""The witness: a small record, kept away from the store, that shows when the store has gone back in time.

A store goes back in time when it is restored from a backup, put back from a snapshot, or replaced by a replica that was
behind. This is called a rollback. The log cannot show one, because an older log is still a valid log. If the lost
events said that a refund was paid, the refund now looks unpaid, and the program would pay it again.

A witness prevents that. It is a separate file or database, so it does not go back with the store. Each attempt at an
effect is synced to the witness before the effect's function is called. After a rollback the witness has an attempt that
the log lacks, and the effect is held instead of repeated. `rollback_detector` makes that comparison.

The witness also records the log's head, approvals and denials, pauses, stopped runs, erasures and the folders of
backups, so that a rollback cannot undo those either. It has ids, digests and positions, and none of the events'
content. The strings that name each kind of record, such as "charter", are part of the stored format.
"""

import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from hashlib import sha256
from itertools import islice
from typing import TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType

from deedlog.events.codec import BODY_TYPES
from deedlog.events.effect_events import EffectBody
from deedlog.events.envelope import Entry, Head
from deedlog.events.errors import StoreError, WitnessUnavailable
from deedlog.events.ports import WitnessStore

T = TypeVar("T", bound=Struct)
Mark = tuple[int, bytes]  # An event's sequence number, and the start of its link.

_ONLY = b"-"
_MARK = struct.Struct(">q8s")
_MARKS_PER_RECORD = 1000


class WitnessMetadata(Struct, frozen=True):
    """A witness's id, and the log that it watches.

    `is_complete` says that the witness has every attempt that was ever made, in whatever history of that log.
    """

    id: str
    log_id: bytes
    is_complete: bool = False
    is_retired: bool = False


class AttemptRecord(Struct, frozen=True):
    """The witness's record of the newest attempt at one effect.

    `head` is the attempt's position in the log, and `presence` its caller's liveness token. `first_us` is no later than
    the effect's first attempt. `follows_lost` says that a rollback lost an earlier attempt. `user` is a digest of
    whose it was, and `run` of the run that it took forward.
    """

    head: Head
    first_us: int = 0
    presence: str | None = None
    follows_lost: bool = False
    # Unset rather than None, because a record is replaced only if it encodes to the bytes that are stored.
    run: bytes | UnsetType = UNSET
    user: bytes | UnsetType = UNSET


class ErasureSubject(Struct, frozen=True):
    """What an erasure was asked to forget, which is enough to repeat the erasure after a rollback."""

    scope: str
    subject: str
    until: datetime | None = None


class PauseRecord(Struct, frozen=True):
    """The newest position of the stop switch for one tool, one provider or all effects, and its event's place."""

    head: Head
    tool: str | None
    provider: str | None
    is_paused: bool


class Witness:
    """Typed access to the records in a `WitnessStore`.

    A method that takes `old` and `new` is a compare-and-swap: it writes only if the record is still `old`.
    """

    def __init__(self, witness_store: WitnessStore) -> None:
        self.label = witness_store.label
        self.close = witness_store.close
        self._witness_store = witness_store

    def metadata(self) -> WitnessMetadata | None:
        return self._get("charter", _ONLY, WitnessMetadata)

    def create(self, log_id: bytes) -> None:
        """Sets up a new witness for a log. If several processes do this at once, the first one wins."""
        self._witness_store.create()
        self.update_metadata(None, WitnessMetadata(os.urandom(8).hex(), log_id))

    def update_metadata(self, old: WitnessMetadata | None, new: WitnessMetadata) -> None:
        self._swap("charter", _ONLY, old, new)

    def head(self) -> Head | None:
        return self._get("head", _ONLY, Head)

    def update_head(self, old: Head | None, new: Head) -> bool:
        return self._swap("head", _ONLY, old, new, is_urgent=False)

    def attempt_record(self, stream: bytes) -> AttemptRecord | None:
        return self._get("attempt", stream, AttemptRecord)

    def attempt_records(self) -> Iterator[tuple[bytes, AttemptRecord]]:
        return self._values("attempt", AttemptRecord)

    def record_attempt(self, stream: bytes, old: AttemptRecord | None, new: AttemptRecord) -> bool:
        return self._swap("attempt", stream, old, new)

    def record_earlier_attempts(self, newest_first: list[Entry]) -> None:
        """Adds attempts that the log had before this witness was attached. Existing records are kept."""
        seen = {
            e.stream: msgspec.json.encode(AttemptRecord(Head(e.seq, e.epoch, e.link))) for e in reversed(newest_first)
        }
        if seen:
            self._add("attempt", seen)

    def note_grant(self, approval_id: str) -> None:
        self._add("grant", {approval_id.encode(): _ONLY})

    def has_grant(self, approval_id: str) -> bool:
        return self._has("grant", approval_id.encode())

    def note_denial(self, denial: bytes) -> None:
        self._add("denial", {denial: _ONLY})

    def has_denial(self, denial: bytes) -> bool:
        return self._has("denial", denial)

    def denials(self) -> list[bytes]:
        return [denial for denial, _ in self._records("denial")]

    def note_stop(self, how: str, subject: bytes) -> None:
        """Records that an approval's id was "withdrawn", or that a run's stream is "cancelled" or "undoing"."""
        if not self.has_stop(how, subject):
            self._add(how, {subject: _ONLY})

    def has_stop(self, how: str, subject: bytes) -> bool:
        return self._has(how, subject)

    def note_pause(self, new: PauseRecord) -> None:
        key = sha256(msgspec.json.encode([new.tool, new.provider])).digest()[:16]
        while True:
            old = self._get("pause", key, PauseRecord)
            is_later = old is None or (new.head.epoch, new.head.seq) > (old.head.epoch, old.head.seq)
            if not is_later or self._swap("pause", key, old, new):
                return

    def pauses(self) -> list[PauseRecord]:
        return [record for _, record in self._values("pause", PauseRecord)]

    def note_backup(self, folder: str) -> None:
        self._add("backup", {os.fsencode(folder): _ONLY})

    def backups(self) -> list[str]:
        return [os.fsdecode(folder) for folder, _ in self._records("backup")]

    def erasures(self) -> dict[str, ErasureSubject]:
        return {key.decode(): about for key, about in self._values("erasure", ErasureSubject)}

    def marks(self, erasure: str) -> Iterator[Mark]:
        """The positions of the events that an erasure removed."""
        for _, value in self._records(f"erased {erasure}"):
            yield from _MARK.iter_unpack(value)

    def erased_effects(self, erasure: str) -> list[bytes]:
        return [stream for stream, _ in self._records(f"effects {erasure}")]

    def record_erasure(self, erasure: str, about: ErasureSubject, erased: Iterable[Entry]) -> None:
        """Records an erasure, with the events and effects that it removed."""
        entries = iter(erased)
        while group := list(islice(entries, _MARKS_PER_RECORD)):
            marks = b"".join(_MARK.pack(entry.seq, entry.link) for entry in group)
            self._add(f"erased {erasure}", {sha256(marks).digest()[:16]: marks})
            if effects := {each.stream: _ONLY for each in group if issubclass(BODY_TYPES[each.type], EffectBody)}:
                self._add(f"effects {erasure}", effects)
        self._add("erasure", {erasure.encode(): msgspec.json.encode(about)})

    def _get(self, kind: str, key: bytes, shape: type[T]) -> T | None:
        value = self._witness_store.get(kind, key)
        return None if value is None else self._decode(value, shape)

    def _has(self, kind: str, key: bytes) -> bool:
        return self._witness_store.get(kind, key) is not None

    def _swap(self, kind: str, key: bytes, old: T | None, new: T, *, is_urgent: bool = True) -> bool:
        before = None if old is None else msgspec.json.encode(old)
        return self._witness_store.swap(kind, key, before, msgspec.json.encode(new), is_urgent=is_urgent)

    def _add(self, kind: str, records: Mapping[bytes, bytes]) -> None:
        self._witness_store.add_missing(kind, records)

    def _values(self, kind: str, shape: type[T]) -> Iterator[tuple[bytes, T]]:
        return ((key, self._decode(value, shape)) for key, value in self._records(kind))

    def _records(self, kind: str) -> Iterator[tuple[bytes, bytes]]:
        after = b""
        while page := self._witness_store.page(kind, after):
            yield from page
            after = page[-1][0]

    def _decode(self, value: bytes, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(value, type=shape)
        except (msgspec.DecodeError, TypeError) as error:
            raise WitnessUnavailable(f"A note in the witness {self.label} is damaged ({error}).") from error


class DefaultWitness(Witness):
    """The witness that a store has when none is named. Its failures never stop work.

    A failed read finds nothing, a failed write is skipped, and `problem` says why. Workers may also act without this
    witness, on another host or after it was lost. So a record in it counts, but a missing record proves nothing: it
    detects rollbacks, and never vouches that an effect was not attempted.
    """

    def __init__(self, witness_store: WitnessStore) -> None:
        super().__init__(witness_store)
        self.problem: str | None = None

    def _get(self, kind: str, key: bytes, shape: type[T]) -> T | None:
        with self._recording_failure():
            return super()._get(kind, key, shape)
        return None

    def _has(self, kind: str, key: bytes) -> bool:
        with self._recording_failure():
            return super()._has(kind, key)
        return False

    def _swap(self, kind: str, key: bytes, old: T | None, new: T, *, is_urgent: bool = True) -> bool:
        with self._recording_failure():
            # A record that cannot be read can never be given as `old`, and the caller would try for ever.
            is_done = super()._swap(kind, key, old, new, is_urgent=is_urgent)
            self.problem = None
            return is_done or self._get(kind, key, type(new)) is None
        return True

    def _add(self, kind: str, records: Mapping[bytes, bytes]) -> None:
        with self._recording_failure():
            super()._add(kind, records)
            self.problem = None

    def _records(self, kind: str) -> Iterator[tuple[bytes, bytes]]:
        with self._recording_failure():
            yield from super()._records(kind)

    def _values(self, kind: str, shape: type[T]) -> Iterator[tuple[bytes, T]]:
        with self._recording_failure():
            yield from super()._values(kind, shape)

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self.problem = str(error)
