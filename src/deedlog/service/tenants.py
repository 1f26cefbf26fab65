"""The tenants that the server has open, and the periodic tasks that look after them.

Each open tenant has connections to the store, so idle ones are closed. The tasks also keep the views current, and
reconcile and forget on schedule.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.erasure.eraser import ErasureReceipt
from deedlog.events.errors import StoreUnavailable
from deedlog.events.provider import Provider
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.recall.recall_service import IndexStatus
from deedlog.reconciler.findings import Report
from deedlog.reconciler.mirror import Mirror
from deedlog.replay.reader import Progress
from deedlog.replay.verification import Verification
from deedlog.service import logs
from deedlog.service.background import BackgroundJob, LogWatcher, ReconcileJob
from deedlog.service.readiness import ReadinessProbe
from deedlog.service.sessions import SessionStore
from deedlog.service.settings import Settings
from deedlog.service.tokens import TokenStore

_WAIT_FOR_JOBS_S = 5.0
_MAINTAIN_EVERY_S = 10.0
_IDLE_S = 900.0
# Scheduled work waits this long for one tenant, and then goes on to the next beside it, up to so many at once.
_HEAD_START_S, _MOST_AT_ONCE = 1.0, 16


class Tenant:
    """One open tenant: its memory, tokens, background jobs and request counts."""

    def __init__(self, mem: Memory, settings: Settings, closing: threading.Event) -> None:
        self.runtime = runtime_of(mem)
        reader = self.runtime.reader
        self.mem, self.settings, self.name, self.closing = mem, settings, mem.tenant, closing
        self.token_store, self.session_store = TokenStore(reader), SessionStore(reader)
        self.watcher = LogWatcher(reader.log, closing)
        # For the quick path of an append: writers that act as the owners of conversations that were appended to.
        self.conversation_writers: dict[str, ConversationWriter] = {}
        mirrors = settings.mirrors if self.name == settings.home else ()
        self._against: list[Provider | Mirror] = [*settings.providers, *mirrors]
        self.reconcile_job = ReconcileJob(reader, closing, partial(mem.last_report, *self._against))
        self.verify_job = BackgroundJob[Verification]("verify", reader, closing)
        self.index_job = BackgroundJob[IndexStatus]("index", reader, closing)
        # The backup's files as they were when read, and what was wrong with them.
        self.backup_job = BackgroundJob[tuple[list[str], str | None]]("backup", reader, closing)
        self.witness_job = BackgroundJob[str | None]("witness", reader, closing)
        self.forget_job = BackgroundJob[ErasureReceipt]("forget", reader, closing)
        self.views_job = BackgroundJob[int]("views", reader, closing)
        # Only the event loop changes these.
        self.requests: Counter[tuple[str, str, int]] = Counter()
        self.seconds: dict[tuple[str, str], float] = {}
        self.feeds: Counter[str] = Counter()
        self.active_by_token: Counter[str] = Counter()  # Requests, feeds included, by the digest of their token.
        self.appended = 0
        self.active_requests = 0
        self.used_at = time.monotonic()

    def reconcile(self, progress: Progress | None, **options: Any) -> Report:
        return self.mem.reconcile(*self._against, grace=self.settings.grace, progress=progress, **options)

    def forget_by_age(self, progress: Progress) -> ErasureReceipt:
        age, keeps = self.settings.forget_older_than, self.settings.keep_effects
        return self.mem.forget(older_than=age, keep_effects=keeps, by="serve", progress=progress)

    def update_views(self) -> None:
        """Bring the views up to date in the background, so that no page has to wait for a long backlog."""
        views = self.runtime.views
        self.views_job.start(partial(views.catch_up, views.projections), 0)

    @property
    def jobs(self) -> tuple[BackgroundJob[Any], ...]:
        return (
            self.reconcile_job,
            self.verify_job,
            self.index_job,
            self.forget_job,
            self.views_job,
            self.backup_job,
            self.witness_job,
        )

    def close(self) -> None:
        for job in self.jobs:
            job.wait(_WAIT_FOR_JOBS_S)
        if dead_rows := self.runtime.store.dead_rows:
            dead_rows.leave_to_others()  # A server has to stop quickly, and goes on when it is started again.
        self.mem.close()


class Tenants:
    """The open tenants by name. It opens them on demand, and closes the least recently used."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.closing = threading.Event()
        self.probe = ReadinessProbe(settings, lambda: self.get(settings.home).mem.position())
        self.open: dict[str, Tenant] = {}
        self.in_use: list[str] = []  # These are not closed. A list, since any thread can add and remove at once.
        # It is held only while the fields change. Opening and closing can take long, and must not delay other tenants.
        self._changing = threading.Lock()
        self._opening = WeakValueDictionary[str, threading.Lock]()
        self._closers: list[threading.Thread] = []
        self._is_closed = False

    def get(self, name: str, *, create: bool = False) -> Tenant:
        if tenant := self.open.get(name):
            tenant.used_at = time.monotonic()
            return tenant
        with self._changing:
            self._refuse_if_closed()
            turn = self._opening.setdefault(name, threading.Lock())
        with turn, self.kept_open(name), ExitStack() as on_failure:
            with self._changing:  # `close_idle` may have taken it out for a moment.
                if tenant := self.open.get(name):
                    return tenant
            given = self.settings
            mem = memory.open(
                given.store,
                name,
                create=create,
                views=given.views,
                witness=given.witness,
                recall=given.recall,
                clock=given.clock,
            )
            on_failure.callback(mem.close)
            with self._changing:
                self._refuse_if_closed()
                self.open[name] = tenant = Tenant(mem, given, self.closing)
                on_failure.pop_all()
                self._close_idle(0, keep=given.most_open_tenants)
            return tenant

    def _refuse_if_closed(self) -> None:
        if self._is_closed:
            raise StoreUnavailable("The server is shutting down. Nothing was written; try again.")

    @contextmanager
    def kept_open(self, name: str) -> Iterator[None]:
        self.in_use.append(name)
        try:
            yield
        finally:
            self.in_use.remove(name)

    def close_idle(self, idle_s: float) -> None:
        with self._changing:
            self._close_idle(idle_s, keep=0)

    def _close_idle(self, idle_s: float, keep: int) -> None:
        for tenant in sorted(self.open.values(), key=lambda each: each.used_at):
            if len(self.open) <= keep or time.monotonic() - tenant.used_at < idle_s:
                return
            if tenant.name == self.settings.home:
                continue
            # Taken out first, so that a request has either said that it wants it, or comes here to open it again.
            del self.open[tenant.name]
            if tenant.name in self.in_use or tenant.active_requests or any(job.is_running for job in tenant.jobs):
                self.open[tenant.name] = tenant
            else:
                closer = threading.Thread(target=_close, args=(tenant,), name="deedlog-close")
                closer.start()
                self._closers = [closer, *filter(threading.Thread.is_alive, self._closers)]

    def close(self) -> None:
        self.closing.set()
        with self._changing:
            self._is_closed = True
            self.probe.close()
            for closer in self._closers:
                closer.join()
            while self.open:
                self.open.popitem()[1].close()


def _close(tenant: Tenant) -> None:
    with _logging_failures(tenant.name):
        tenant.close()


def start_periodic_tasks(tenants: Tenants) -> None:
    """Each runs on a thread of its own until the server closes."""
    _every(_MAINTAIN_EVERY_S, tenants, _maintain)
    if (every := tenants.settings.reconcile_every) is not None:
        _every(every.total_seconds(), tenants, _TenantRounds(_reconcile))
    if tenants.settings.forget_older_than is not None:
        _every(tenants.settings.forget_every.total_seconds(), tenants, _TenantRounds(_forget))


def _every(seconds: float, tenants: Tenants, work: Callable[[Tenants], None]) -> None:
    def loop() -> None:
        while not tenants.closing.is_set():
            try:
                work(tenants)
            except Exception as error:
                logs.failure("round failed", error)
            tenants.closing.wait(min(seconds, threading.TIMEOUT_MAX))

    threading.Thread(target=loop, name="deedlog-periodic", daemon=True).start()


def _maintain(tenants: Tenants) -> None:
    tenants.close_idle(_IDLE_S)
    for name in list(tenants.open):
        with tenants.kept_open(name), _logging_failures(name):
            if tenant := tenants.open.get(name):
                for job in tenant.jobs:
                    job.last()  # Drops what an erasure has outdated, even if nobody looks.
                tenant.update_views()


class _TenantRounds:
    """Does some work in every tenant, once a call. A slow tenant delays no other, and sits out until it ends."""

    def __init__(self, work: Callable[[Tenant], None]) -> None:
        self._work = work
        self._running: dict[str, threading.Thread] = {}
        self._slots = threading.Semaphore(_MOST_AT_ONCE)

    def __call__(self, tenants: Tenants) -> None:
        self._running = {name: thread for name, thread in self._running.items() if thread.is_alive()}
        for name in sorted({*memory.tenants(tenants.settings.store), tenants.settings.home} - self._running.keys()):
            if tenants.closing.is_set():
                return
            self._slots.acquire()
            thread = threading.Thread(target=self._run, args=(tenants, name), name="deedlog-periodic", daemon=True)
            thread.start()
            thread.join(_HEAD_START_S)
            self._running[name] = thread

    def _run(self, tenants: Tenants, name: str) -> None:
        try:
            with tenants.kept_open(name), _logging_failures(name):
                self._work(tenants.get(name))
        finally:
            self._slots.release()


def _reconcile(tenant: Tenant) -> None:
    started = time.perf_counter()
    with suppress(Exception):  # The job has logged it, and keeps it as its result.
        report = tenant.reconcile_job.run(partial(tenant.reconcile, repair=tenant.settings.repair))
        took, found = time.perf_counter() - started, sum(each[0].is_open for each in report.causes())
        logs.line("reconciled", tenant=tenant.name, status=report.status, open_findings=found, ms=round(took * 1000))


def _forget(tenant: Tenant) -> None:
    with suppress(Exception):  # The job has logged it, and the next round finishes the erasure.
        receipt = tenant.forget_job.run(tenant.forget_by_age)
        logs.line("forgot", tenant=tenant.name, erasure=receipt.id, events=receipt.events)


@contextmanager
def _logging_failures(name: str) -> Iterator[None]:
    """One tenant's failure does not end a periodic task for the others."""
    try:
        yield
    except Exception as error:
        logs.failure("tenant unavailable", error, tenant=name)
