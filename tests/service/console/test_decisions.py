import pytest

import deedlog
from deedlog.service.console.forms import Field, Mistake
from tests.support.world import KEY, ask, time_out


@pytest.fixture
def two_must(billing):
    rule = deedlog.Approval(approvers=2, editable=["cents"])
    return billing.refund(approval=rule, money=deedlog.Money("cents", "USD"))


@pytest.fixture
def lee(as_role):
    return as_role("approver", name="lee")


def test_the_second_lead_is_told_who_was_first_and_what_became_of_their_reason(mem, refund, look, lee):
    approval = ask(mem.run("r"), refund)
    mine, theirs = look("/inbox"), lee("/inbox")
    assert "You approved" in mine.press("Approve", reason="Rang her").text
    assert "You approved" in mine.press("Approve", reason="Rang her").text  # The same form, sent twice.
    second = theirs.press("Approve", reason="Saw the photo")
    assert "kim was first" in second.text and "kept beside theirs, with your reason: “Saw the photo”" in second.text
    assert "notice good" not in second.html
    against = theirs.press("Deny", reason="On second thoughts")
    for words in ("Nothing was saved.", "kim was first, and approved it", "On second thoughts"):
        assert words in against.alarms
    assert (mem.approval(approval).by, len(mem.approval(approval).decisions)) == ("kim", 2)


def test_two_approvers_and_an_edit_that_nobody_approves_unseen(mem, billing, two_must, look, lee):
    run = mem.run("r")
    ask(run, two_must)
    mine, stale = look("/inbox"), lee("/inbox")
    mistaken = mine.press("Approve", reason="Half of it", **{"edit.cents": "$30.00"})
    assert "cents must be a whole number" in mistaken.alarms and 'value="$30.00"' in mistaken.html
    first = mistaken.press("Approve", **{"edit.cents": "3000"})
    assert "You approved refund of 30.00 USD" in first.text and "1 of 2 approvals" in first.text
    assert "The agent asked for 4800" in first.text and "Approve" not in [each["words"] for each in first.buttons]
    warned = stale.press("Approve")
    assert "kim has changed the arguments" in warned.alarms
    assert "2 of 2 approvals" in warned.press("Approve").text
    run.call(two_must, order=1842, cents=4800)
    assert billing.paid == [3000]


def test_revoking_too_late_says_so(mem, refund, look):
    ask(run := mem.run("r"), refund)
    done = look("/inbox").press("Approve")
    run.call(refund, order=1842, cents=4800)
    assert "has been performed" in done.press("Revoke").alarms


def test_an_unknown_outcome_names_the_key_that_the_provider_was_sent(served, store, billing, clock, as_role):
    acme = as_role("approver", tenant="acme")
    with deedlog.open(store, "acme", clock=clock) as mem:
        time_out(mem.run("r"), billing.refund(), billing, "after")
    assert f"Look up {billing.payments[0]['key']} at billing" in acme("/inbox").text
    assert billing.payments[0]["key"] == f"acme::{KEY}" and acme(f"/search?q=acme::{KEY}").has_link(KEY)


def test_it_happened_gives_the_program_a_result_of_the_shape_that_it_knows(mem, billing, look, lee):
    run, refund = mem.run("r"), billing.refund(deedlog.Provider("billing"))
    run.call(refund, order=7, cents=100)
    time_out(run, refund, billing, "after")
    page, stale = look("/inbox"), lee("/inbox")
    blank = page.press("It happened", reason="It is in billing")
    assert "Say what the provider gave" in blank.alarms and 'value="It is in billing"' in blank.html
    assert "re_1" not in blank.html and mem.effect(KEY).status == "unknown"
    assert (
        "You recorded that refund (order: 1842, cents: 4800) happened" in blank.press("It happened", result="re_2").text
    )
    assert run.call(refund, order=1842, cents=4800) == {"id": "re_2", "key": KEY, "order": 1842, "cents": 4800}
    for button in ("It happened", "It did not happen"):
        late = stale.press(button, reason="I looked too", result="re_2")
        assert "kim was first, and recorded that it happened" in late.alarms and "I looked too" in late.alarms


@pytest.mark.parametrize(("typed", "result"), [(" re_1 ", {"id": "re_1"}), ('{"ref": 1}', {"ref": 1})])
def test_a_tool_that_has_never_returned_takes_an_id_or_json(mem, billing, look, typed, result):
    time_out(mem.run("r"), billing.refund(), billing, "after")
    look(f"/inbox/effects/{KEY}").press("It happened", reason="Seen", result=typed)
    assert mem.effect(KEY).result == result


def test_a_field_keeps_its_values_type_and_every_character():
    for value in (48, 2**70, 1.5, True, "48", "two\nlines", "a\r\n\u202eb", None, {"a": [1]}):
        field = Field.holding("f", "f", value)
        assert (field.read(field.text), type(field.read(field.text))) == (value, type(value))
    for example, typed in ((1, "1.5"), (1, "1,000"), (1, "true"), (1.0, "NaN"), (1.0, "1e999"), (True, "1"), ([], "[")):
        with pytest.raises(Mistake):
            Field.holding("f", "f", example).read(typed)
