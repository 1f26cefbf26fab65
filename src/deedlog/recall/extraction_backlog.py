"""The backlog of messages that a model has yet to read, and the thread that works through it.

Any number of processes may have the extractor. The one that holds a lease, which is an event, does the reading, so that
no message is paid for twice. The lease also says how far the log has been read, and why the model is down.
"""

import logging
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import chain

from deedlog.events.clock import to_us
from deedlog.events.errors import ArchiveError, DeedlogError
from deedlog.events.fact_events import ExtractionLeased
from deedlog.events.log_events import WHOLE_LOG
from deedlog.events.ports import LivenessLock
from deedlog.events.values import describe
from deedlog.recall.extraction import ExtractorFailed
from deedlog.recall.fact_writer import Remembered
from deedlog.recall.model_extraction import ExtractorDown, ModelExtraction
from deedlog.recall.pacing import RetryPause
from deedlog.recall.recall_service import Dependency
from deedlog.replay.reader import Progress
from deedlog.storage.writer import Transaction

_LOOK_EVERY_S = 0.5
# A model that does not answer must not delay closing. Its message stays in the backlog.
_WAIT_ON_STOP_S = 5.0
# A lease is renewed when it would not outlast a request, and then lasts this much longer.
_LEASE_MARGIN = timedelta(seconds=60)
# Each try at a deferred message costs up to three requests, so they soon become rare.
_FIRST_RETRY_S, _RETRY_FACTOR, _LONGEST_RETRY_S = 10.0, 6, 86_400.0
# Passing over this many events is worth an event that spares the next process the same.
_WORTH_SAVING = 1000

_logger = logging.getLogger("deedlog")


class _Interrupted(Exception):
    """The memory is closing, or another process has the lease."""


class ExtractionBacklog:
    """Has a model read every user's message in the log, in order: from a thread, or on request."""

    def __init__(self, model: ModelExtraction, liveness_lock: LivenessLock, *, in_background: bool) -> None:
        self.model = model
        self._reader, self._liveness_lock, self._in_background = model.reader, liveness_lock, in_background
        self._outage = RetryPause()
        self._reached = 0
        self._retries: dict[int, tuple[float, float]] = {}  # For a deferred message: when, and after what pause.
        self._holder = ""
        self._presence: str | None = None
        self._stopped, self._is_closed = threading.Event(), False
        self._thread: threading.Thread | None = None
        self._process = 0

    def start(self) -> None:
        """Start the thread, once in each process, since a thread does not survive `fork`."""
        if self._in_background and self._process != os.getpid() and not self._is_closed:
            self._process, self._holder, self._stopped = os.getpid(), secrets.token_hex(8), threading.Event()
            self._thread = threading.Thread(target=self._run, name="deedlog-extract", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        if self._thread is not None and self._process == os.getpid():
            self._stopped.set()
            self._thread.join(_WAIT_ON_STOP_S)
        self._is_closed = True

    def drain(self, progress: Progress | None = None) -> list[Remembered]:
        """Read the whole backlog now, deferred messages included."""
        start, head = self._start(self._lease()), self._reader.head().seq

        def unread() -> Iterator[int]:
            for seq in chain(sorted(self.model.deferred()), self.model.messages_after(start, head)):
                yield seq
                if progress:
                    progress(max(0, seq - start), head - start)
            self._reached = head
            self._release(has_read_all=True)

        return self.model.read_all(unread())

    def dependency(self, *, probe: bool) -> Dependency:
        """The extractor's state, for `doctor`. Nothing is sent unless `probe` is set."""
        model, lease = self.model, self._lease()
        trouble = self._outage.cause or (lease.error if lease else None)
        if probe:
            try:
                model.probe()
                trouble = None
            except ExtractorDown as error:
                trouble = str(error)
        if not trouble and (waiting := self._deferred()):
            trouble = (
                f"The extractor {model.extractor.name!r} has failed on {len(waiting):,} of the messages, from "
                f"event {waiting[0]} on. They are tried again; `deedlog extract` does so now, and shows the cause."
            )
        return Dependency(
            name=f"extractor {model.extractor.name}",
            location=model.extractor.location,
            ok=False if trouble else probe or None,
            detail=trouble or "",
        )

    def _deferred(self) -> list[int]:
        """The deferred messages that are still to be read."""
        return [seq for seq in sorted(self.model.deferred()) if self._may_be_unread(seq)]

    def _may_be_unread(self, seq: int) -> bool:
        with suppress(ArchiveError):
            return self.model.unread(seq) is not None
        return True

    def _run(self) -> None:
        with self._liveness_lock.hold() as self._presence:
            while not self._stopped.wait(_LOOK_EVERY_S):
                if not self._outage.is_active():
                    self._try_round()
            with suppress(DeedlogError):
                if not self._is_closed:
                    self._release(has_read_all=False)
                    self._liveness_lock.discard(self._presence)

    def _try_round(self) -> None:
        try:
            self._round()
        except _Interrupted:
            self._outage.end()
        except Exception as error:
            if self._stopped.is_set():
                return
            is_down = isinstance(error, ExtractorDown)
            cause = str(error) if isinstance(error, DeedlogError) else describe(error)
            cause = cause if is_down else f"Extracting in the background has paused. {cause}"
            if cause != self._outage.cause:
                _logger.warning("%s", cause)
            self._outage.begin(cause, self.model.extractor.busy.remaining_s())
            with suppress(DeedlogError, _Interrupted):
                if is_down:
                    self._save(cause, keeps=True)

    def _round(self) -> None:
        head = self._reader.head().seq
        if head < self._reached:
            self._reached = 0  # The store has been rolled back.
        if head > self._reached:
            if self._is_anothers(lease := self._lease()):
                raise _Interrupted
            self._reached = self._start(lease)
            for seq in self.model.messages_after(self._reached, head):
                self._read(seq)
                self._reached = seq
            self._reached = head
            self._retries = {seq: self._retries.get(seq) or _retry_after(0) for seq in self.model.deferred()}
        for seq, (due, pause_s) in sorted(self._retries.items()):
            if due <= time.monotonic():
                self._retries[seq] = _retry_after(pause_s)
                self._read(seq)
        if self._outage.cause:  # What it failed on has gone, or has been read by someone else.
            self._end_outage()

    def _read(self, seq: int) -> None:
        if self._stopped.is_set():
            raise _Interrupted
        if self.model.unread(seq) is None:
            return
        try:
            self.model.read(seq, self._keep_lease)
        except ExtractorDown:
            raise
        except ExtractorFailed as error:
            _logger.warning("%s", error)
        self._end_outage()

    def _end_outage(self) -> None:
        self._save(None, keeps=True)
        self._outage.end()

    def _keep_lease(self) -> None:
        # Closing gives a request that is under way a moment to finish, but does not sit through a pause.
        if self._is_closed or (self._stopped.is_set() and self.model.extractor.busy.is_active()):
            raise _Interrupted
        lease, needed = self._lease(), self._reader.now() + self.model.extractor.timeout
        if not (lease and lease.holder == self._holder and lease.until and lease.until > needed):
            self._save(lease.error if lease else None, keeps=True, renews=True)

    def _release(self, *, has_read_all: bool) -> None:
        lease = self._lease()
        outage = None if has_read_all or lease is None else lease.error
        is_ours = lease is not None and lease.holder == self._holder and lease.until is not None
        if is_ours or (lease and lease.error != outage) or self._reached - self._start(lease, 0) > _WORTH_SAVING:
            with suppress(_Interrupted):
                self._save(outage, keeps=False)

    def _save(self, outage: str | None, *, keeps: bool, renews: bool = False) -> None:
        """Write the lease, if that changes it. Raises _Interrupted if another process has it."""

        def decide(transaction: Transaction) -> None:
            transaction.version(self._reader.stream_id("extractor", WHOLE_LOG))
            if self._is_anothers(lease := self._lease()):
                raise _Interrupted
            if renews or not keeps or outage != (lease.error if lease else None):
                until = self._reader.now() + self.model.extractor.timeout + _LEASE_MARGIN if keeps else None
                upto, holder, presence = self._start(lease), self._holder, self._presence
                new = ExtractionLeased(upto=upto, holder=holder, presence=presence, until=until, error=outage)
                transaction.append([new])

        self.model.writer().transact(decide)

    def _lease(self) -> ExtractionLeased | None:
        newest = next(self._reader.stream_newest_first(self._reader.stream_id("extractor", WHOLE_LOG), 1), None)
        return newest.body if newest and isinstance(newest.body, ExtractionLeased) else None

    def _is_anothers(self, lease: ExtractionLeased | None) -> bool:
        if lease is None or lease.holder == self._holder or lease.until is None or lease.until <= self._reader.now():
            return False
        return self._liveness_lock.liveness(lease.presence) != "gone"

    def _start(self, lease: ExtractionLeased | None, reached: int | None = None) -> int:
        """The last event that needs no reading."""
        known = max(self._reached if reached is None else reached, lease.upto if lease else 0)
        if not known and (since := self.model.extractor.since):
            head = self._reader.head().seq
            return min(head, (self._reader.log.first_recorded_after(to_us(since) - 1) or head + 1) - 1)
        return known


def _retry_after(last_pause_s: float) -> tuple[float, float]:
    pause_s = min(max(_FIRST_RETRY_S, last_pause_s * _RETRY_FACTOR), _LONGEST_RETRY_S)
    return time.monotonic() + pause_s, pause_s
