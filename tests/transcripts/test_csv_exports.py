import csv
import io

import deedlog
from tests.support.processes import command
from tests.support.world import ask


def exported(store, what, *options):
    text = command("export", "--format", f"{what}-csv", "--store", store, *options).stdout
    assert text.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(text[1:], newline="")))


def test_effects_and_approvals_are_exported_with_amounts_and_no_formula(mem, store, billing, clock):
    rule = deedlog.Approval(approvers=2, editable=["cents"])
    refund = billing.refund(approval=rule, money=deedlog.Money("cents", "EUR"))
    approval = ask(run := mem.run("r", user='=HYPERLINK("x")'), refund)
    mem.approve(approval, by="Zoë", arguments={"cents": 3005})
    mem.approve(approval, by="@lead", reason=' +1, "fine"\nsecond line\x1b[2J')
    run.call(refund, order=1842, cents=4800)
    clock.advance(days=40)
    ask(run, refund, order=2)
    paid, waiting = exported(store, "effects")
    assert [paid[name] for name in ("status", "amount", "currency", "performed_at", "approved_by", "user")] == [
        "succeeded", "30.05", "EUR", "2026-03-01 09:00:00", "Zoë; @lead", '\'=HYPERLINK("x")',
    ]  # fmt: skip
    assert (waiting["status"], waiting["performed_at"], None in paid) == ("awaiting_approval", "", False)
    assert [each["requested_at"] for each in (paid, waiting)] == ["2026-03-01 09:00:00", "2026-04-10 09:00:00"]
    (granted,) = exported(store, "approvals", "--until", "2026-04-01")
    assert [granted[name] for name in ("decided_by", "reason", "edited_from")] == [
        "'@lead", '\' +1, "fine"\nsecond line\\x1b[2J', '{"cents": 4800}',
    ]  # fmt: skip
    assert [each["key"] for each in exported(store, "effects", "--since", "2026-04-01")] == ["order-2-refund"]
