"""Approval rules, caps, pauses, undo and promise 10, judged by the shop's own deeds."""

from tests.simulation.checkers.effects import approval_id
from tests.simulation.checkers.violation import require

CAP, WINDOW_S = 9000, 600


def needs_approval(cents, **_):
    return cents > 4000


def check_call(step, deed):
    """At the moment when an effect's function is entered. Its attempt is the newest in its stream."""
    log, name = step.log, f"{deed.what}-{deed.sale}"
    require(step.operation.name in ("work", "undo_sale", "recover"), 5, f"{step.operation.name} performed {name}.")
    rows = log.stream("effect", name)
    started = [row for row in rows if row.type == "attempt.started"][-1]
    switched = [row for row in log.of_type("effects.paused", "effects.unpaused") if row.seq < started.seq]
    require(not switched or switched[-1].type == "effects.unpaused", 4, f"{name} was started during a pause.")
    stopped = [row for row in log.stream("run", f"sale-{deed.sale}") if row.type in ("run.undoing", "run.ended")]
    is_late = deed.what != "uncharge" and stopped and stopped[0].seq < started.seq
    require(not is_late, 4, f"{name} was started after its run had stopped.")
    if deed.what == "charge":
        _check_approved(step.book, deed, [row for row in rows if row.seq < started.seq])


def _check_approved(book, deed, rows):
    cents, people = book.sales[deed.sale], set()
    for row in rows:
        fields = book.log.fields(row)
        if row.type == "approval.requested":
            people, request = set(), approval_id(row)
        elif row.type == "approval.edited":
            cents, people = fields["edits"]["cents"], set()
        elif row.type in ("approval.endorsed", "approval.granted") and (request, fields["by"]) in book.votes:
            people.add(fields["by"].lower())
        elif row.type in ("approval.denied", "approval.withdrawn", "approval.expired"):
            people = set()
    require(deed.cents == cents, 4, f"{deed.key} charges {deed.cents}, and {cents} were asked for or approved.")
    is_approved = len(people) >= 2 or not needs_approval(book.sales[deed.sale])
    require(is_approved, 4, f"{deed.key} is performed with the approval of only {sorted(people)}.")


def check_deed(step, deed, earlier):
    """Just before the shop acts."""
    own = [each for each in earlier if each.tenant == deed.tenant]
    done = {each.what: each for each in own if each.sale == deed.sale}
    require(deed.what not in done, 4, f"{deed.key} was performed twice.")
    if deed.what == "uncharge":
        require("charge" in done, 4, f"{deed.key} takes back a charge that was never made.")
        require(done["charge"].cents == deed.cents or step.book.rewinds, 4, f"{deed.key} takes back another amount.")
    # Only a witness that has failed or been lost could not tell of an undo that a rollback took.
    is_known = step.simulation.is_witness_sure and not step.book.rewinds
    require(deed.what != "ship" or "uncharge" not in done or not is_known, 4, f"{deed.key} ships after its undo.")
    if deed.what == "charge" and not step.book.rewinds:
        began = {each: _began_s(step.log, each) for each in (*own, deed) if each.what == "charge"}
        for end in began.values():
            total = sum(each.cents for each, time in began.items() if 0 <= end - time < WINDOW_S - 1)
            require(total <= CAP, 4, f"With {deed.key}, {total} are charged within one window of a cap of {CAP}.")


def _began_s(log, deed):
    return [row for row in log.stream("effect", f"charge-{deed.sale}") if row.type == "attempt.started"][
        -1
    ].time_us / 1e6


def open_sales(book):
    """The sales that were started, and whose runs have not ended, or are being undone."""
    found = []
    for sale in book.sales:
        types = [
            row.type
            for row in book.log.stream("run", f"sale-{sale}")
            if row.type in ("run.ended", "run.undoing", "run.submitted")
        ]
        found += [sale] * bool(types and types[-1] != "run.ended")
    return found


def check_finished(book, deeds):
    """With the faults over, every request approved and time enough, nothing may be left half done."""
    require(not open_sales(book), 10, f"The worker has not finished the sales {open_sales(book)}.")
    for sale in book.sales if not book.rewinds else ():
        ends = [book.log.fields(row) for row in book.log.stream("run", f"sale-{sale}") if row.type == "run.ended"]
        done = {each.what for each in deeds if (each.tenant, each.sale) == (book.tenant, sale)}
        if ends and ends[-1]["status"] == "completed":
            require(done == {"charge", "ship"}, 10, f"The sale {sale} is completed, with only {done} done.")
        elif ends and ends[-1]["status"] == "undone":
            require(("charge" in done) == ("uncharge" in done), 10, f"The sale {sale} is undone, and still charged.")
