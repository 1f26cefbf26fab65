"""The tenants that the server has open. Each holds connections, so those that rest are closed."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events.errors import StoreUnavailable
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.recall.recall_service import IndexStatus
from deedlog.reconciler.findings import Report
from deedlog.replay.reader import Progress
from deedlog.replay.verification import Verification
from deedlog.service.chores import BackgroundJob, Finished
from deedlog.service.settings import Settings
from deedlog.service.tokens import TokenStore
from deedlog.service.watching import Watch

_WAIT_FOR_CHORES_S = 5.0


class Tenant:
    def __init__(
        self, mem: Memory, settings: Settings, closing: threading.Event, report: Finished[Report] | None
    ) -> None:
        reader = mem._runtime.reader
        self.mem, self.settings, self.name, self.closing = mem, settings, mem.tenant, closing
        self.keyring = TokenStore(reader)
        self.watch = Watch(reader.log, closing)
        self.chat_writers: dict[
            str, ConversationWriter
        ] = {}  # Of conversations that have been appended to, as their owners.
        self.reconciling = BackgroundJob[Report]("reconcile", reader, closing, report)
        self.verifying = BackgroundJob[Verification]("verify", reader, closing)
        self.indexing = BackgroundJob[IndexStatus]("index", reader, closing)
        self.folding = BackgroundJob[int]("views", reader, closing)
        # Only the event loop changes these.
        self.requests: Counter[tuple[str, str, int]] = Counter()
        self.seconds: dict[tuple[str, str], float] = {}
        self.feeds: Counter[str] = Counter()
        self.under_way: Counter[str] = Counter()  # Requests, feeds included, by the digest of their token.
        self.appended = 0
        self.visitors = 0
        self.used_at = time.monotonic()

    def reconcile(self, progress: Progress, *, repair: bool = False) -> Report:
        mirrors = self.settings.mirrors if self.name == self.settings.home else ()
        return self.mem.reconcile(*self.settings.providers, *mirrors, repair=repair, progress=progress)

    def fold(self) -> None:
        """So that no page has to wait for a long backlog."""
        views = self.mem._runtime.views
        self.folding.start(partial(views.catch_up, views.projections), 0)

    @property
    def chores(self) -> tuple[BackgroundJob[Any], ...]:
        return self.reconciling, self.verifying, self.indexing, self.folding

    def close(self) -> None:
        for chore in self.chores:
            chore.wait(_WAIT_FOR_CHORES_S)
        self.mem.close()


class Tenants:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.closing = threading.Event()
        self.open: dict[str, Tenant] = {}
        self.wanted: list[str] = []  # These are not closed. A list, since any thread can add and remove at once.
        self._reports: dict[str, Finished[Report] | None] = {}  # Of those that are closed.
        self._changing = threading.Lock()
        self._is_closed = False

    def get(self, name: str, *, create: bool = False) -> Tenant:
        if tenant := self.open.get(name):
            tenant.used_at = time.monotonic()
            return tenant
        with self._changing:
            if self._is_closed:
                raise StoreUnavailable("The server is shutting down. Nothing was written; try again.")
            if name not in self.open:
                given = self.settings
                self._close_idle(0, keep=given.most_open_tenants - 1)
                mem = memory.open(
                    given.store,
                    name,
                    create=create,
                    views=given.views,
                    witness=given.witness,
                    recall=given.recall,
                    clock=given.clock,
                )
                self.open[name] = Tenant(mem, given, self.closing, self._reports.pop(name, None))
            return self.open[name]

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        self.wanted.append(name)
        try:
            yield
        finally:
            self.wanted.remove(name)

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
            if tenant.name in self.wanted or tenant.visitors or any(chore.is_running for chore in tenant.chores):
                self.open[tenant.name] = tenant
            else:
                self._reports[tenant.name] = tenant.reconciling.kept
                tenant.close()

    def close(self) -> None:
        self.closing.set()
        with self._changing:
            self._is_closed = True
            while self.open:
                self.open.popitem()[1].close()
