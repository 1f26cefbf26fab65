"""Backfilling after a restore: rebuilding the views of many tenants at once, and recording what providers did
meanwhile.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable

from msgspec import Struct

from deedlog.events.errors import DeedlogError, InvalidInput, StoreNotFound
from deedlog.events.limits import check_count
from deedlog.events.provider import Provider
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.projections.projection import View
from deedlog.reconciler.findings import Report
from deedlog.reconciler.mirror import Mirror
from deedlog.replay.reader import Progress
from deedlog.replay.rebuild import Rebuilt
from deedlog.storage.locations import Location

AppPart = Provider | Mirror | View


class Backfilled(Struct, frozen=True, kw_only=True):
    """What backfilling did for one tenant, or the `error` that stopped it."""

    tenant: str
    ok: bool
    rebuilt: list[Rebuilt] = []
    report: Report | None = None
    error: str | None = None


def backfill(
    store: Location,
    app: Iterable[AppPart] | Callable[[str], Iterable[AppPart]] = (),
    tenant: str | None = None,
    *,
    jobs: int | None = None,
    witness: Location | None = None,
    progress: Progress | None = None,
) -> list[Backfilled]:
    """Rebuild every view of one tenant, or of all in `jobs` processes, and then reconcile each with repair.

    `app` holds your providers, mirrors and views, or gives them for a tenant. One tenant's failure does not stop
    the others. Agents can go on meanwhile, and doing it again after a kill goes on from where it was.
    """
    if not (names := memory.tenants(store) if tenant is None else [tenant]):
        raise StoreNotFound("There is no store to backfill. Nothing was written.")
    if jobs is not None and not check_count(jobs, "jobs"):
        raise InvalidInput("jobs must be 1 or more.")
    shared = [] if callable(app) else list(app)
    apps = {name: list(app(name)) if callable(app) else shared for name in names}

    def open_tenant(name: str) -> Memory:
        views = [part for part in apps[name] if isinstance(part, View)]
        return memory.open(store, name, views=views, create=False, witness=witness)

    if tenant is not None:
        open_tenant(tenant).close()  # A name that is wrong is the caller's mistake, not a failure to report.
    results = []
    for name, rebuilt in zip(names, _rebuild_all(open_tenant, names, jobs or os.cpu_count() or 1), strict=True):
        against = [part for part in apps[name] if not isinstance(part, View)]
        results.append(_reconcile(open_tenant, name, rebuilt, against))
        if progress:
            progress(len(results), len(names))
    return results


# Set in each worker. Workers are forked, because users' views are functions that may not be picklable.
_opener: list[Callable[[str], Memory]] = []


def _rebuild_all(open_tenant: Callable[[str], Memory], names: list[str], jobs: int) -> list[list[Rebuilt] | str]:
    if min(jobs, len(names)) == 1:
        return [_rebuild(name, open_tenant) for name in names]
    import multiprocessing  # Slow to import.
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(min(jobs, len(names)), context, _start_worker, (open_tenant, os.getpid())) as pool:
        started = [pool.submit(_rebuild, name) for name in names]
        return [
            "The process that was rebuilding it died."
            if isinstance(each.exception(), BrokenProcessPool)
            else each.result()
            for each in started
        ]


def _start_worker(open_tenant: Callable[[str], Memory], parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    _opener.append(open_tenant)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _rebuild(name: str, open_tenant: Callable[[str], Memory] | None = None) -> list[Rebuilt] | str:
    try:
        with (open_tenant or _opener[-1])(name) as mem:
            return mem.rebuild()
    except DeedlogError as error:
        return str(error)


def _reconcile(
    open_tenant: Callable[[str], Memory], name: str, rebuilt: list[Rebuilt] | str, against: list[Provider | Mirror]
) -> Backfilled:
    """Reconcile one tenant in this process, and not in a worker, because providers' clients may not survive a fork."""
    if isinstance(rebuilt, str):
        return Backfilled(tenant=name, ok=False, error=rebuilt)
    try:
        with open_tenant(name) as mem:
            report = mem.reconcile(*against, repair=True)
    except DeedlogError as error:
        return Backfilled(tenant=name, ok=False, rebuilt=rebuilt, error=str(error))
    return Backfilled(tenant=name, ok=report.ok, rebuilt=rebuilt, report=report)
