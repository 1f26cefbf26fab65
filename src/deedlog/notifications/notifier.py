"""The notifier: the threads that deliver notifications, one for each destination so that none holds up another."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from deedlog.events.clock import backoff, check_span
from deedlog.events.errors import InvalidInput, ReadOnly, StoreError, StoreUnavailable
from deedlog.events.provider import Provider
from deedlog.events.values import describe
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.notifications.destinations import Destination, NotDelivered
from deedlog.notifications.outbox import Outbox
from deedlog.reconciler.mirror import Mirror
from deedlog.reconciler.reconciliation import names_of
from deedlog.reconciler.work_checks import DEFAULT_GRACE

if TYPE_CHECKING:
    from deedlog import aio

DEFAULT_CONSOLE = "http://127.0.0.1:8470"

_LOOK_EVERY_S = 0.25
_LOOK_FOR_REPORT_EVERY_S = 2.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 60.0
_WAIT_FOR_THREADS_S = 5.0

_logger = logging.getLogger("deedlog.notifications")


class Delivery:
    """An outbox, with the pauses between its tries."""

    def __init__(self, mem: Memory, destination: Destination, console_url: str, providers: Sequence[Provider]) -> None:
        self.mem, self._label = mem, destination.label
        self._outbox = Outbox(runtime_of(mem), destination, console_url, names_of(providers, ()))
        self._pauses: Iterator[float] | None = None
        self._not_before = self._look_at = 0.0

    def advance(self, stopping: threading.Event) -> bool:
        """Send what is due, unless it is too soon after a failure. False if something could not be sent."""
        if (now := time.monotonic()) < self._not_before:
            return False
        try:
            if now >= self._look_at or not self._outbox.is_idle:
                self._look_at = now + _LOOK_FOR_REPORT_EVERY_S
                self._outbox.deliver(stopping.is_set)
            self._pauses = None
            return True
        except Exception as error:
            self._pauses = self._pauses or backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S)
            self._not_before = self._look_at = time.monotonic() + next(self._pauses)
            if not stopping.is_set():
                # In one piece, since the server's log leaves a record's arguments out.
                cause = str(error) if isinstance(error, NotDelivered | StoreError) else f"{type(error).__name__}."
                _logger.warning(f"A notification to {self._label} will be tried again. {cause}")
            return False


class Notifier:
    """Announces one tenant's waiting approvals, unknown outcomes and new findings, from `start` until `stop`.

    Use it as a context manager, or call `run_once` from cron. Links lead to `console_url`. To have findings to
    announce, it reconciles `against` its providers and mirrors, with `repair` and `grace`, whenever no process has for
    `reconcile_every`.

    An approval or an outcome is sent within a second, or within a minute in a tenant that the server does not have
    open. Each destination has its own thread and queue. Pauses after a failure grow from a second to a minute, and
    failures are logged without the address's path or login. Progress is kept beside the views, not in the log.

    Any number of processes may share the work, and one sends to a destination at a time. If it dies, another on the
    same host goes on at once, and any other within a minute.
    """

    def __init__(
        self,
        mem: "Memory | aio.Memory",
        destinations: Iterable[Destination],
        *,
        console_url: str = DEFAULT_CONSOLE,
        against: Iterable[Provider | Mirror] = (),
        reconcile_every: timedelta | None = timedelta(minutes=5),
        repair: bool = False,
        grace: timedelta = DEFAULT_GRACE,
    ) -> None:
        self._mem, self._against = Memory(runtime_of(mem)), list(against)
        self._every = None if reconcile_every is None else check_span(reconcile_every, "reconcile_every")
        self._repair, self._grace = repair, check_span(grace, "grace")
        url, providers = check_console_url(console_url), [each for each in self._against if isinstance(each, Provider)]
        self._deliveries = [Delivery(self._mem, each, url, providers) for each in distinct(destinations)]
        if self._deliveries and (runtime_of(mem).store.views_access != "write" or not runtime_of(mem).reader.is_live):
            raise ReadOnly("A notifier keeps its progress beside the views, which this memory may not write.")
        self._repaired_at: datetime | None = None
        self._stopping, self._threads = threading.Event(), list[threading.Thread]()

    def __enter__(self) -> "Notifier":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._stopping = stopping = threading.Event()
        self._threads = [repeat(each.advance, stopping) for each in self._deliveries]
        if self._every:
            self._threads.append(repeat(self._reconcile, stopping, self._every.total_seconds() / 4))

    def stop(self) -> None:
        """Call it before the memory is closed. What has not been sent by now is left for the next notifier."""
        self._stopping.set()
        join(self._threads)

    def run_once(self) -> bool:
        """Instead of `start`: reconcile if that is due, and send what there is. False if some was not accepted."""
        stopping, results = threading.Event(), list[bool]()
        if self._every:
            self._reconcile(stopping)
        threads = [
            threading.Thread(target=lambda each: results.append(each.advance(stopping)), args=(delivery,))
            for delivery in self._deliveries
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return all(results)

    def _reconcile(self, stopping: threading.Event) -> None:
        def stop_if_told(done: int, total: int) -> None:
            if stopping.is_set():
                raise StoreUnavailable("The notifier is stopping.")

        try:
            last, now = self._mem.last_report(*self._against), runtime_of(self._mem).reader.now()
            # Another process's pass may not have repaired.
            done_at = self._repaired_at if self._repair else last.time if last else None
            if done_at is None or not timedelta(0) <= now - done_at < (self._every or timedelta(0)):
                self._mem.reconcile(*self._against, repair=self._repair, grace=self._grace, progress=stop_if_told)
                self._repaired_at = now
        except Exception as error:
            if not stopping.is_set():
                _logger.warning("Reconciling failed (%s).", runtime_of(self._mem).masked(describe(error)))


def check_console_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_plain = parts.scheme in ("http", "https") and parts.hostname and "@" not in parts.netloc
    except ValueError:
        is_plain = False
    if not is_plain or parts.query or parts.fragment or len(url.split()) != 1:
        raise InvalidInput("The console's address must be like https://deedlog.example.com, with no login or query.")
    return url.rstrip("/")


def distinct(destinations: Iterable[Destination]) -> list[Destination]:
    found = list(destinations)
    if not all(hasattr(each, "send") for each in found):
        raise InvalidInput("A destination is a deedlog.notifications.Webhook or Apprise, not a bare address.")
    return list({each.address: each for each in found}.values())


def repeat(
    work: Callable[[threading.Event], object], stopping: threading.Event, every_s: float = _LOOK_EVERY_S
) -> threading.Thread:
    """Start a thread that does some work again and again, until it is told to stop."""

    def loop() -> None:
        while not stopping.is_set():
            work(stopping)
            stopping.wait(min(every_s, threading.TIMEOUT_MAX))

    (thread := threading.Thread(target=loop, name="deedlog-notify", daemon=True)).start()
    return thread


def join(threads: Iterable[threading.Thread]) -> None:
    """Wait a little for the messages in hand. A destination that hangs must not keep the process from ending."""
    deadline = time.monotonic() + _WAIT_FOR_THREADS_S
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
