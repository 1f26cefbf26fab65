"""Sales that a worker carries out, and what people do to them meanwhile."""

from contextlib import suppress
from datetime import timedelta

import deedlog
from deedlog.workers.agenda import Agenda
from deedlog.workers.execution import Execution
from tests.simulation.checkers import effects, workflows
from tests.simulation.operations.operation import operation

_STOPPED = (deedlog.LeaseHeld, deedlog.RunFinished, deedlog.NotFound)
_RIVALS = ("work", "work", "vote", "flip_switch", "undo_sale", "wait")


def _has_sales(book):
    return bool(book.sales)


@operation("workflows", promise=10, weight=4, is_staple=True, sequels=("work", "start_sale"))
def start_sale(step):
    sale, cents = len(step.book.sales), step.rng.choice((3000, 4000, 4000, 6000))
    step.book.sales[sale] = cents
    step.say(sale, cents)
    step.mem.start(step.simulation.shop.sell, f"sale-{sale}", sale=sale, cents=cents)


@operation(
    "workflows",
    promise=10,
    weight=8,
    points=30,
    fragility=1.6,
    is_staple=True,
    is_possible=_has_sales,
    rivals=_RIVALS,
    sequels=("vote", "wait", "work"),
)
def work(step):
    """What a worker does when it starts, without its threads."""
    mem, sell = step.mem, step.simulation.shop.sell
    for run in Agenda(mem._runtime, [sell.name], retries_now=False).due(()):
        step.say(run.id)
        Execution(mem, sell, run, step.worker.name, timedelta(seconds=60)).run()


def _requests(book):
    return book.log.of_type("approval.requested")


def _vote(step, request, by, **edit):
    step.book.votes.add((approval := effects.approval_id(request), by))
    step.mem.approve(approval, by=by, **edit)


@operation(
    "workflows",
    promise=4,
    weight=5,
    is_staple=True,
    is_possible=_requests,
    refusals=(deedlog.AlreadyDecided, deedlog.NotFound, deedlog.InvalidInput),
    rivals=("vote", "work"),
    sequels=("vote", "work"),
)
def vote(step):
    request, by = step.rng.choice(_requests(step.book)[-2:]), step.rng.choice(("lead-1", "Lead-1", "lead-2", "lead-3"))
    verdict = step.rng.choice(("approve",) * 6 + ("edit", "edit", "deny"))
    step.say(verdict, request.seq, by)
    if verdict == "deny":
        step.mem.deny(effects.approval_id(request), by=by)
    else:
        _vote(step, request, by, arguments={"cents": step.rng.choice((2000, 5000))} if verdict == "edit" else None)


@operation("workflows", promise=4, weight=1.2, sequels=("work", "flip_switch"))
def flip_switch(step):
    (step.mem.unpause if step.mem.pauses() else step.mem.pause)(by="operator")


@operation("workflows", promise=4, weight=0.5, is_possible=_has_sales, refusals=_STOPPED, rivals=_RIVALS)
def cancel_sale(step):
    step.say(sale := step.rng.choice(list(step.book.sales)))
    if step.mem.run(f"sale-{sale}").state():
        step.mem.run(f"sale-{sale}").cancel()


@operation(
    "workflows",
    promise=4,
    weight=1.2,
    points=12,
    is_possible=_has_sales,
    refusals=(
        *_STOPPED,
        deedlog.OutcomeUnknown,
        deedlog.NotPerformed,
        deedlog.ProviderUnavailable,
        deedlog.EffectsPaused,
    ),
    rivals=_RIVALS,
    sequels=("work",),
)
def undo_sale(step):
    step.say(sale := step.rng.choice(list(step.book.sales)))
    step.mem.run(f"sale-{sale}").undo(*step.simulation.shop.effects)


def finish_sales(step):
    """People give every answer that is wanted, and the worker is given time."""
    book, shop = step.book, step.simulation.shop
    for _ in range(2 * len(book.sales) + 4 if book.sales else 0):
        step.look()
        if not workflows.open_sales(book):
            break
        step.mem.unpause(by="operator")
        for request, by in ((request, by) for request in _requests(book) for by in ("lead-1", "lead-2")):
            with suppress(deedlog.AlreadyDecided):
                _vote(step, request, by, arguments=step.mem.approval(effects.approval_id(request)).edits)
        for effect in step.mem.effects(("started", "unknown", "held")) if book.rewinds else ():
            # A caller that a copy of the store has brought back can never be shown to be dead.
            done = [each.what for each in shop.deeds if each.key.endswith(effect.key) and each.tenant == book.tenant]
            attempt = effect.attempts[-1].number if effect.attempts else None
            step.mem.settle(effect.key, performed=bool(done), by="operator", reason="checked", attempt=attempt)
        work(step)
        step.simulation.clock.true_s += 3600
    step.look()
    workflows.check_finished(book, shop.deeds)
