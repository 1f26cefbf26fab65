"""The lease on a conversation's turn, which lets one process at a time go on with it: an application or a worker.

No effect's safety rests on it. It keeps two processes from both asking the model and both storing a reply.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from deedlog.events.bodies import Body
from deedlog.events.clock import later
from deedlog.events.framework_events import TurnRecorded
from deedlog.events.ports import LivenessLock
from deedlog.replay.reader import Reader
from deedlog.replay.streams import is_lease_held
from deedlog.storage.writer import Transaction, Writer

LEASE = timedelta(seconds=60)


class NewestTurn(NamedTuple):
    """The last word on a conversation's turns. `record` is None if there is none, or it has been erased."""

    record: TurnRecorded | None
    version: int


def newest_turn(reader: Reader, scope: str) -> NewestTurn:
    event = next(reader.stream_newest_first(reader.stream_id("turn", scope), 1), None)
    record = event.body if event and isinstance(event.body, TurnRecorded) else None
    return NewestTurn(record, event.version if event else 0)


def is_being_worked_on(record: TurnRecorded, reader: Reader, locks: LivenessLock) -> bool:
    """Whether a living process holds the turn."""
    return record.status == "held" and is_lease_held(reader, locks, record.presence, record.until)


class TurnLease:
    """One process's hold on the turn of one `scope`. `held` is what it has recorded, while it has the lease."""

    def __init__(self, reader: Reader, writer: Writer, locks: LivenessLock, scope: str) -> None:
        self._reader, self._writer, self._locks, self._scope = reader, writer, locks, scope
        self._stream = reader.stream_id("turn", scope)
        self._lock, self._version = ExitStack(), 0
        self.held: TurnRecorded | None = None

    def take(self, choose: Callable[[NewestTurn], TurnRecorded]) -> NewestTurn | None:
        """Take the lease for the turn that `choose` gives. Gives what stood before, or None if another has it."""
        presence: list[str | None] = []

        def decide(transaction: Transaction) -> NewestTurn | None:
            transaction.version(self._stream)
            before = newest_turn(self._reader, self._scope)
            if before.record and is_being_worked_on(before.record, self._reader, self._locks):
                return None
            presence[:] = presence or [self._lock.enter_context(self._locks.hold())]
            held = replace(choose(before), status="held", until=later(self._reader.now(), LEASE), presence=presence[0])
            transaction.append([held])
            self.held, self._version = held, before.version + 1
            self._locks.discard(before.record.presence if before.record else None)
            return before

        try:
            return self._writer.transact(decide)
        finally:
            if self.held is None:
                self._lock.close()
                self._locks.discard(next(iter(presence), None))

    def renew(self) -> None:
        if self.held is not None:
            self._record(replace(self.held, until=later(self._reader.now(), LEASE)), lambda _: ())

    def release(self, record: TurnRecorded, beside: Callable[[int], Sequence[Body]] = lambda _: ()) -> None:
        """Give the lease up, and leave `record` as the last word. `beside` gets that word's version."""
        held, self.held = self.held, None
        with self._lock:
            self._record(replace(record, until=None, presence=None), beside)
            self._locks.discard(held.presence if held else None)

    def _record(self, record: TurnRecorded, beside: Callable[[int], Sequence[Body]]) -> None:
        def decide(transaction: Transaction) -> None:
            transaction.version(self._stream)
            now = newest_turn(self._reader, self._scope)
            if now.record is None:
                return  # It has been erased, and its names must not come back.
            # Whoever has taken the turn over has the last word.
            own = [record] if now.version == self._version else []
            if bodies := [*own, *beside(self._version + 1)]:
                transaction.append(bodies)
            self._version += len(own)

        self._writer.transact(decide)
