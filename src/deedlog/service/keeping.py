"""The server's own rounds: it keeps the views current, reconciles on schedule, and closes tenants that rest."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from deedlog.memory import opening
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
    if tenants.settings.reconcile_every is None:  # Otherwise each holds its last report.
        tenants.close_idle(_IDLE_S)
    for tenant in list(tenants.open.values()):
        for chore in tenant.chores:
            chore.last()  # Drops what an erasure has outdated, even if nobody looks.
        tenant.fold()


def _reconcile(tenants: Tenants) -> None:
    for name in sorted({*opening.tenants(tenants.settings.store), tenants.settings.home}):
        started = time.perf_counter()
        try:
            tenant = tenants.get(name)
        except Exception as error:
            logs.failure("tenant unavailable", error, tenant=name)
            continue
        with suppress(Exception):  # The chore has logged it, and keeps it as its result.
            report = tenant.reconciling.run(partial(tenant.reconcile, repair=tenants.settings.repair))
            took, found = round((time.perf_counter() - started) * 1000), sum(each.is_open for each in report.findings)
            logs.line("reconciled", tenant=name, status=report.status, open_findings=found, ms=took)
