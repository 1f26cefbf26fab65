"""Calling effects, and what people decide about them. The people are truthful."""

import deedlog
from tests.simulation.checkers import effects
from tests.simulation.checkers.violation import require
from tests.simulation.operations.operation import operation

_ANSWERS = (
    deedlog.ApprovalRequired,
    deedlog.Denied,
    deedlog.KeyConflict,
    deedlog.OutcomeUnknown,
    deedlog.NotPerformed,
    deedlog.ProviderUnavailable,
    deedlog.Erased,
    deedlog.RunFinished,
)
_TOO_LATE = (deedlog.AlreadyDecided, deedlog.Erased, deedlog.NotFound, deedlog.EffectInProgress)


def arguments_of(step, cents=4800):
    book = step.book
    if step.order not in book.orders:
        book.orders[step.order] = step.chat, book.word(book.owners[step.chat])
    step.chat, note = book.orders[step.order]
    return {"order": step.order, "cents": cents, "note": note}


@operation(
    "effects",
    promise=4,
    weight=9,
    points=12,
    fragility=1.6,
    is_staple=True,
    refusals=_ANSWERS,
    rivals=("call", "wait", "decide", "settle", "forget"),
    sequels=("wait", "decide", "settle", "release"),
)
def call(step):
    book, rng = step.book, step.rng
    # An order that has ended for good has little more to show.
    endings = {row.type for row in step.log.stream("effect", f"order-{step.order}")}
    if endings & {"attempt.succeeded", "receipt.found", "approval.denied", "stream.erased"} and rng.random() < 0.75:
        step.order = len(book.orders)
    elif book.rewinds and not step.outer and rng.random() < 0.5:
        step.order = rng.randint(0, len(book.orders))
    key = book.outside_key(step.order)
    arguments = arguments_of(step, 48000 if rng.random() < 0.15 else 4800)
    run = step.mem.run(f"run-{step.order}-{rng.randrange(3)}", conversation=step.chat, user=book.owners[step.chat])
    step.say(run.id, arguments)
    try:
        result = run.call(step.simulation.bank.refund, **arguments)
    except deedlog.NotPerformed:
        effects.check_not_performed(step, key, (run.id, arguments))
        raise
    effects.check_result(step, key, arguments, result)
    if rng.random() < 0.2:
        run.step("notify", lambda: book.word(book.owners[step.chat]))
        run.complete()


def _requests(book):
    return [row for row in book.log.of_type("approval.requested") if row.seq not in book.log.erased]


@operation(
    "effects",
    promise=4,
    weight=3,
    is_staple=True,
    is_possible=_requests,
    refusals=_TOO_LATE,
    rivals=("call",),
    sequels=("wait", "call"),
)
def decide(step):
    requests = _requests(step.book)
    undecided = [row for row in requests if effects.approval_id(row) not in step.book.approved]
    request = step.rng.choice(undecided[-2:] if undecided and step.rng.random() < 0.8 else requests)
    step.order, approval = step.log.fields(request)["arguments"]["order"], effects.approval_id(request)
    verdict = step.choice or step.rng.choice(("approve",) * 4 + ("deny", "revoke"))
    step.say(verdict, request.seq)
    if verdict == "approve":
        step.book.approved.add(approval)
    getattr(step.mem, verdict)(approval, by="reviewer")
    step.look()
    wanted = "approval.granted" if verdict == "approve" else "approval.denied"
    recorded = [step.log.fields(row).get("approval_id") for row in step.log.of_type(wanted)]
    require(approval in recorded, 1, f"A decision on request {request.seq} was acknowledged, and is not in the log.")
    if verdict != "approve":
        step.book.revoked.add(approval)
        if step.simulation.is_witness_sure and not step.faults:
            step.book.denied_calls.add((step.order, step.log.fields(request)["arguments"]["cents"]))


@operation(
    "effects",
    promise=4,
    weight=1.5,
    points=2,
    sequels=("call",),
    is_possible=lambda book: effects.in_doubt(book.log),
    refusals=_TOO_LATE,
    rivals=("call", "settle"),
)
def settle(step):
    name, attempt = step.rng.choice(sorted(effects.in_doubt(step.log).items()))
    step.order = int(name.removeprefix("order-"))
    _tell_the_truth(step, name, attempt)


def _held(book):
    return [row for row in book.log.of_type("effect.held") if row.seq not in book.log.erased]


@operation("effects", promise=4, weight=1.5, is_possible=_held, sequels=("call",), refusals=_TOO_LATE, may_yield=False)
def release(step):
    name = step.log.fields(step.rng.choice(_held(step.book)))["key"]
    step.order = int(name.removeprefix("order-"))
    book, log = step.book, step.log
    # Releasing all is a person's word that nothing was lost but what deedlog knows of.
    known = {book.outside_key(log.fields(row).get("key", "")[6:]) for row in log.of_type("attempt.succeeded")}
    sent = {each.key for each in step.simulation.bank.requests if book.owns(each.arguments["note"])}
    if step.rng.random() < 0.5 and sent <= known:
        step.say("all")
        step.mem.release(by="operator", reason="checked")
    else:
        _tell_the_truth(step, name, None)


def _tell_the_truth(step, name, attempt):
    bank, key = step.simulation.bank, step.book.outside_key(step.order)
    if not bank.is_on_its_way(key):
        paid = bank.paid(key)
        step.say(name, attempt, "performed" if paid else "not performed")
        result = paid[0].result if paid else None
        step.mem.settle(name, performed=bool(paid), by="operator", reason="checked", result=result, attempt=attempt)
