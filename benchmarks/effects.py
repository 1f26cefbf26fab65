"""One approved refund beside the same as a DBOS workflow, and how soon an idle worker pays after the approval."""

import itertools
import multiprocessing
import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import apsw

import deedlog
from benchmarks.measuring import Result, Settings, in_turns, rate_ratio, seconds_each
from tests.support import postgres

_REFUNDS_A_ROUND = 20


def run(settings: Settings) -> Iterator[Result]:
    with deedlog.open(settings.folder / "ours") as mem, _on_dbos(settings.folder / "dbos.db") as theirs:
        sides = (lambda each=each: seconds_each(each, _REFUNDS_A_ROUND) for each in (on_deedlog(mem), theirs))
        yield rate_ratio("One approved effect / a DBOS workflow", *in_turns(settings.rounds, *sides), 2)
    with ExitStack() as stack:
        server = os.environ.get("DEEDLOG_TEST_POSTGRES") or stack.enter_context(postgres.Server()).url
        stores = {
            "SQLite": str(settings.folder / "worker"),
            "PostgreSQL": stack.enter_context(postgres.scratch_database(server)),
        }
        for name, store in stores.items():
            delays = [each * 1000 for each in _from_approval_to_payment(store, _REFUNDS_A_ROUND)]
            figure = f"{statistics.median(delays):.0f} ms, at most {max(delays):.0f}"
            yield Result(
                f"From an approval to its effect, by an idle worker on {name}",
                "",
                "",
                figure,
                "under 100 ms",
                max(delays) < 100,
            )


def on_deedlog(mem: deedlog.Memory) -> Callable[[], None]:
    paid: dict[str, deedlog.Receipt] = {}
    billing, orders = deedlog.Provider("billing", lookup=paid.get), itertools.count()

    @deedlog.effect(billing, key="refund-{order}", record="order-{order}", approval=True)
    def refund(order: int, cents: int, *, key: str) -> dict[str, str]:
        paid[key] = deedlog.Receipt(key, key, {"order": order, "cents": cents}, {"id": key})
        return {"id": key}

    def once() -> None:
        run = mem.run(f"cancel-{(order := next(orders))}")
        try:
            run.call(refund, order=order, cents=4800)
        except deedlog.ApprovalRequired as waiting:
            mem.approve(waiting.approval_id, by="reviewer")
        run.call(refund, order=order, cents=4800)
        run.complete()
        if len(paid) != order + 1:
            raise RuntimeError("The refund was not made.")

    return once


@contextmanager
def _on_dbos(path: Path) -> Iterator[Callable[[], None]]:
    """DBOS is spared two costs: its default journal, which syncs more often, and polling for the approval."""
    from dbos import DBOS

    with closing(apsw.Connection(str(path))) as database:
        database.pragma("journal_mode", "wal")
    settings = {"system_database_url": f"sqlite:///{path}", "enable_otlp": False}
    DBOS(config={"name": "bench", "log_level": "ERROR", **settings})
    paid, orders, sent = {}, itertools.count(), threading.Semaphore(0)

    @DBOS.step()
    def refund(order: int, cents: int) -> dict[str, str]:
        paid[order] = cents
        return {"id": f"refund-{order}"}

    @DBOS.workflow()
    def cancel(order: int, cents: int) -> dict[str, str] | None:
        sent.acquire()
        return refund(order, cents) if DBOS.recv("approval") == "yes" else None

    def once() -> None:
        handle = DBOS.start_workflow(cancel, order := next(orders), 4800)
        DBOS.send(handle.workflow_id, "yes", "approval")
        sent.release()
        handle.get_result()
        if len(paid) != order + 1:
            raise RuntimeError("The refund was not made.")

    DBOS.launch()
    try:
        yield once
    finally:
        DBOS.destroy()


def _from_approval_to_payment(store: str, refunds: int) -> list[float]:
    """The seconds from each approval's return until a worker in another process enters the effect's function."""
    context = multiprocessing.get_context("fork")
    paid_at = context.SimpleQueue()
    refund = deedlog.effect(deedlog.Provider("billing"), key="refund-{order}", approval=True, name="refund")(
        lambda order: paid_at.put(time.monotonic())
    )
    cancel = deedlog.workflow(name="cancel")(lambda run, order: run.call(refund, order=order))
    deedlog.open(store).close()
    worker = context.Process(target=lambda: deedlog.Worker(deedlog.open(store), [cancel]).run(), daemon=True)
    worker.start()
    delays = []
    with deedlog.open(store) as mem:
        for order in range(refunds):
            run = mem.start(cancel, f"cancel-{order}", order=order)
            while not getattr(run.state(), "wait", None):
                time.sleep(0.01)
            time.sleep(0.3 + order * 0.003)  # Until the worker is idle, and at every phase of its polling.
            mem.approve(mem.approvals()[0].id, by="reviewer")
            approved_at = time.monotonic()
            delays.append(paid_at.get() - approved_at)
    worker.kill()
    return delays
