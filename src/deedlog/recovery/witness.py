"""A witness: a small record, kept away from the store, that shows when the store has gone back in time."""

import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from hashlib import sha256
from itertools import islice
from typing import TypeVar

import msgspec
from msgspec import Struct

from deedlog.events.bodies import EffectBody
from deedlog.events.codec import BODY_TYPES
from deedlog.events.envelope import Entry, Head
from deedlog.events.errors import StoreError, WitnessUnavailable
from deedlog.events.ports import WitnessStore

# --- A witness: a small record, kept away from the store, of heads, attempts, decisions, erasures and backups.
#
# It holds no content.

T = TypeVar("T", bound=Struct)
Mark = tuple[int, bytes]  # An event's sequence number, and the start of its link.

_ONLY = b"-"
_MARK = struct.Struct(">q8s")
_MARKS_PER_RECORD = 1000


class WitnessMetadata(Struct, frozen=True):
    """`is_complete` says that every attempt ever made is in the witness, in whatever history."""

    id: str
    log_id: bytes
    is_complete: bool = False
    is_retired: bool = False


class AttemptRecord(Struct, frozen=True):
    """The newest attempt under a key. `first_us` is no later than its first; `follows_lost` says that one was lost."""

    head: Head
    first_us: int = 0
    presence: str | None = None
    follows_lost: bool = False


class ErasureSubject(Struct, frozen=True):
    """What an erasure is about."""

    scope: str
    subject: str
    until: datetime | None = None


class Witness:
    def __init__(self, witness_store: WitnessStore) -> None:
        self.label = witness_store.label
        self.close = witness_store.close
        self._witness_store = witness_store

    def metadata(self) -> WitnessMetadata | None:
        return self._get("charter", _ONLY, WitnessMetadata)

    def create(self, log_id: bytes) -> None:
        """Of several that do this at once, the first stands."""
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

    def note_backup(self, folder: str) -> None:
        self._add("backup", {os.fsencode(folder): _ONLY})

    def backups(self) -> list[str]:
        return [os.fsdecode(folder) for folder, _ in self._records("backup")]

    def erasures(self) -> dict[str, ErasureSubject]:
        return {key.decode(): about for key, about in self._values("erasure", ErasureSubject)}

    def marks(self, erasure: str) -> Iterator[Mark]:
        for _, value in self._records(f"erased {erasure}"):
            yield from _MARK.iter_unpack(value)

    def erased_effects(self, erasure: str) -> list[bytes]:
        return [stream for stream, _ in self._records(f"effects {erasure}")]

    def learn_erasure(self, erasure: str, about: ErasureSubject, erased: Iterable[Entry]) -> None:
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


# --- The witness that a store has when none is named.


class DefaultWitness(Witness):
    """A witness that never stops work: where it fails, it has seen nothing and `problem` says why.

    Workers may act without it, on another host or after it was lost. So what it has seen counts, and what it has not
    seen proves nothing: it notices rollbacks, and never vouches for one.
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
            # A note that cannot be read can never be named as `old`, and the caller would try for ever.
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
