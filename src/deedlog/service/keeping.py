"""The server's own rounds: it keeps the views current, reconciles on schedule, and closes tenants that rest."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from deedlog.memory import memory
from deedlog.service import logs
from deedlog.service.tenants import Tenants

_ROUND_S = 10.0
_IDLE_S = 900.0


def start(tenants: Tenants) -> None:
    _every(_ROUND_S, tenants, _tidy)
    if (every := tenants.settings.reconcile_every) is not None:
        _every(every.total_seconds(), tenants, _reconcile)


def _every(seconds: float, tenants: Tenants, work: Callable[[Tenants], None]) -> None:
    def loop() -> None:
        while not tenants.closing.is_set():
            try:
                work(tenants)
            except Exception as error:
                logs.failure("round failed", error)
            tenants.closing.wait(min(seconds, threading.TIMEOUT_MAX))

    threading.Thread(target=loop, name="deedlog-rounds", daemon=True).start()


def _tidy(tenants: Tenants) -> None:
    tenants.close_idle(_IDLE_S)
    for name in list(tenants.open):
        with tenants.holding(name), _alone(name):
            if tenant := tenants.open.get(name):
                for chore in tenant.chores:
                    chore.last()  # Drops what an erasure has outdated, even if nobody looks.
                tenant.fold()


def _reconcile(tenants: Tenants) -> None:
    for name in sorted({*memory.tenants(tenants.settings.store), tenants.settings.home}):
        with tenants.holding(name), _alone(name):
            started, tenant = time.perf_counter(), tenants.get(name)
            with suppress(Exception):  # The chore has logged it, and keeps it as its result.
                report = tenant.reconciling.run(partial(tenant.reconcile, repair=tenants.settings.repair))
                took, found = time.perf_counter() - started, sum(each.is_open for each in report.findings)
                logs.line("reconciled", tenant=name, status=report.status, open_findings=found, ms=round(took * 1000))


@contextmanager
def _alone(name: str) -> Iterator[None]:
    """One tenant's trouble does not end the round for the others."""
    try:
        yield
    except Exception as error:
        logs.failure("tenant unavailable", error, tenant=name)
