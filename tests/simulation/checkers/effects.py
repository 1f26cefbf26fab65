"""Promises 4 and 5, judged by the provider's own payments."""

from datetime import datetime

from tests.simulation.checkers.violation import require


def check_call(step, key, arguments):
    """At the moment when the effect's function is entered."""
    require(step.operation.name == "call", 5, f"{step.operation.name} performed {key}.")
    book, log = step.book, step.log
    require(key == book.outside_key(arguments["order"]), 8, f"{book.tenant} sent the key {key!r}.")
    rows = log.stream("effect", f"order-{arguments['order']}")
    starts = [row for row in rows if row.type == "attempt.started"]
    require(starts and starts[-1].seq > step.head_before, 4, f"{key} is performed with no attempt on disk.")
    if not step.simulation.plan.needs_approval:
        return
    asked, granted = {}, {}
    for row in (row for row in rows if row.seq < starts[-1].seq):
        fields = log.fields(row)
        if row.type == "approval.requested":
            asked[approval_id(row)] = fields
        elif row.type == "approval.granted" and fields["approval_id"] in book.approved:
            granted[fields["approval_id"]] = asked[fields["approval_id"]]
        elif row.type in ("approval.denied", "approval.expired"):
            granted.pop(fields["approval_id"], None)
    fitting = [fields for fields in granted.values() if fields["arguments"] == arguments]
    require(fitting, 4, f"{key} is performed with {arguments}, for which no approval stands.")
    used = {name for name, fields in granted.items() if fields["arguments"] == arguments}
    # An attempt that was in doubt has used its approval already.
    require(used - book.revoked or len(starts) > 1, 4, f"{key} is performed on an approval that was revoked.")
    require(
        (arguments["order"], arguments["cents"]) not in book.denied_calls, 4, f"{key} was denied, and is performed."
    )
    if (expiry := fitting[-1].get("expires_at")) and len(starts) == 1 and not step.others:
        require(step.began_at <= datetime.fromisoformat(expiry), 4, f"{key} is performed after its approval expired.")


def approval_id(row):
    return f"ap-{row.seq}-{row.body_digest[:5].hex()}"


def check_repeat(simulation, first, second, settle_s):
    """A second payment is allowed only where docs/concepts/guarantees.md says that it can happen."""
    if (reason := excuse(simulation, first, second, settle_s)) is not None:
        simulation.outcomes["paid twice", reason] += 1
    require(reason, 4, f"{first.key} was paid twice.")


def excuse(simulation, first, second, settle_s):
    plan = simulation.plan
    if any(first.key in book.unprotected for book in simulation.books.values()):
        return "a rollback that nothing could tell of"
    older, newer = sorted((first, second), key=lambda each: (each.jumps_before, each.call_began_s))  # One lands late.
    jumps = simulation.clock.jumps[older.jumps_before :]
    if plan.has_lookup and any(jump > 0 for jump in jumps) and newer.call_began_s < older.shows_s:
        return "the clock jumped over settle"
    if plan.honours_keys and any(jump < 0 for jump in jumps):
        return "the clock went back within a key's lifetime"
    if plan.honours_keys and second.lands_s - second.call_began_s > settle_s:
        return "a retry under an honoured key took longer than settle"
    return None


def check_log(simulation, book, new):
    for row in new:
        fields = book.log.fields(row)
        if row.type in ("attempt.succeeded", "receipt.found") and fields.get("provider") == "bank":
            key = book.outside_key(fields["key"].removeprefix("order-"))
            results = [payment.result for payment in simulation.bank.paid(key)]
            require(fields.get("result") in results, 4, f"Event {row.seq} records a payment that was not made.")


def check_result(step, key, arguments, result):
    payments = step.simulation.bank.paid(key)
    require(result in [each.result for each in payments], 4, f"The call of {key} gave {result}, which was not paid.")
    is_same = result == {"key": key, **arguments}
    # A log that has lost the first call cannot compare, and a provider that honours the key repeats its first answer.
    # A person who settles the lost call gives its result too.
    is_settled = any(row.type == "effect.settled" for row in step.log.stream("effect", key.rpartition("::")[2]))
    is_lost = step.book.rewinds and (step.simulation.plan.honours_keys or is_settled)
    is_excused = key in step.book.unprotected or is_lost
    require(is_same or is_excused, 4, f"{key} was called with {arguments}, and gave {result}.")


def check_not_performed(step, key, call):
    """Only a key that certainly moved no money may be said not to have.

    A run that repeats a `call` which did nothing hears so again, also if other arguments have been paid since.
    """
    bank = step.simulation.bank
    is_unsent = all(each.arguments != call[1] for each in bank.requests if each.key == key)
    if is_unsent and call in _attempts(step.log, key):
        return
    is_certain = not bank.paid(key) and not bank.is_on_its_way(key)
    is_excused = key in step.book.unprotected or step.simulation.clock.jumps or step.book.rewinds
    require(is_certain or is_excused, 4, f"{key} is said not to have been performed, and was.")


def _attempts(log, key):
    """The run and the arguments of each."""
    asked = None
    for row in log.stream("effect", key.rpartition("::")[2]):
        fields = log.fields(row)
        if row.type == "effect.requested":
            asked = fields.get("arguments")
        elif row.type == "attempt.started":
            yield fields.get("by_run", fields.get("run")), asked


def in_doubt(log):
    """The keys with an attempt that has neither ended for certain nor been settled, each with its newest attempt."""
    doubts, newest, done = {}, {}, set()
    for row in log.rows:
        if row.type.startswith(("attempt.", "receipt.", "effect.")) and row.seq not in log.erased:
            fields = log.fields(row)
            open_attempts = doubts.setdefault(key := fields["key"], set())
            if row.type == "attempt.started":
                open_attempts.add(fields["attempt"])
                newest[key] = fields["attempt"]
            elif row.type == "attempt.failed":
                open_attempts.discard(fields["attempt"])
            elif row.type in ("attempt.succeeded", "receipt.found") or fields.get("performed"):
                done.add(key)
            elif row.type == "effect.settled":
                open_attempts.clear()
    return {key: newest[key] for key, attempts in doubts.items() if attempts and key not in done}


def leased(log, doubts, now):
    """The keys among `doubts` whose newest attempt has recorded no end, and whose lease still runs."""
    newest = {
        fields["key"]: fields
        for fields in map(log.fields, log.of_type("attempt.started", "attempt.unknown", "attempt.failed"))
        if fields.get("key") in doubts and fields["attempt"] == doubts[fields["key"]]
    }
    ends = {key: fields.get("lease_until") for key, fields in newest.items()}
    return {key for key, end in ends.items() if end and now < datetime.fromisoformat(end)}
