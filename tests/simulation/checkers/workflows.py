"""Approval rules, caps, pauses, undo and promise 10, judged by the shop's own deeds."""

from dataclasses import dataclass

from tests.simulation.checkers.effects import approval_id
from tests.simulation.checkers.violation import require


@dataclass(frozen=True)
class Deed:
    """Something that the shop has done: a charge, a shipment, or taking a charge back."""

    tenant: str
    what: str
    key: str
    sale: int
    cents: int | None


def needs_approval(cents, **_):
    return cents > 4000


def check_call(book, deed):
    """At the moment when an effect's function is entered. Its attempt is the newest in its stream."""
    log, name = book.log, f"{deed.what}-{deed.sale}"
    rows = log.stream("effect", name)
    started = next((row for row in reversed(rows) if row.type == "attempt.started"), None)
    require(started, 4, f"{name} is performed with no attempt on disk.")
    switched = [row for row in log.of_type("effects.paused", "effects.unpaused") if row.seq < started.seq]
    require(not switched or switched[-1].type == "effects.unpaused", 4, f"{name} was started during a pause.")
    stopped = [row for row in log.stream("run", f"sale-{deed.sale}") if row.type in ("run.undoing", "run.ended")]
    is_late = deed.what != "uncharge" and stopped and stopped[0].seq < started.seq
    require(not is_late, 4, f"{name} was started after its run had stopped.")
    if deed.what == "charge" and started.seq not in log.erased:
        _check_approved(book, deed, [row for row in rows if row.seq < started.seq])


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


def check_deed(book, deed, earlier):
    """Just before the shop acts."""
    own = [each for each in earlier if each.tenant == deed.tenant]
    done = {each.what: each for each in own if each.sale == deed.sale}
    require(deed.what not in done, 4, f"{deed.key} was performed twice.")
    if deed.what == "uncharge":
        require("charge" in done, 4, f"{deed.key} takes back a charge that was never made.")
        require(done["charge"].cents == deed.cents or book.rewinds, 4, f"{deed.key} takes back another amount.")
    require(deed.what != "ship" or "uncharge" not in done or book.may_lose_undo, 4, f"{deed.key} ships after its undo.")
    if deed.what == "charge" and not book.rewinds:
        began = {each: _began_s(book.log, each) for each in (*own, deed) if each.what == "charge"}
        for end in began.values():
            total = sum(each.cents for each, time in began.items() if 0 <= end - time < book.window_s - 1)
            require(total <= book.cap, 4, f"With {deed.key}, {total} are charged within one window of the cap.")


def _began_s(log, deed):
    starts = [row for row in log.stream("effect", f"charge-{deed.sale}") if row.type == "attempt.started"]
    return starts[-1].time_us / 1e6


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


def check_told(book, deeds, reported):
    """Every charge that stands approved has been made, or its key is among those that a report names."""
    charged = {each.sale for each in deeds if (each.tenant, each.what) == (book.tenant, "charge")}
    for sale in book.sales.keys() - charged:
        rows = [row for row in book.log.stream("effect", f"charge-{sale}") if row.seq not in book.log.erased]
        if rows and rows[-1].type == "approval.granted":
            require(f"charge-{sale}" in reported, 10, f"The sale {sale} is approved and unpaid, and nobody is told.")
