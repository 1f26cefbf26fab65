"""One approved refund, from the request to the finished run, beside the same as a DBOS workflow."""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

import deedlog
from benchmarks.measuring import Result, Settings, in_turns, rate_ratio, seconds_each

_REFUNDS_A_ROUND = 20


def run(settings: Settings) -> Iterator[Result]:
    with deedlog.open(settings.folder / "ours") as mem, _on_dbos(settings.folder / "dbos.db") as theirs:
        sides = (lambda each=each: seconds_each(each, _REFUNDS_A_ROUND) for each in (on_deedlog(mem), theirs))
        yield rate_ratio("One approved effect / a DBOS workflow", *in_turns(settings.rounds, *sides), 3)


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
