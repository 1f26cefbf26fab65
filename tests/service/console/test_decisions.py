from datetime import timedelta

import pytest

import deedlog
from deedlog.service.console.forms import Field, Mistake
from tests.support.world import KEY, ask, said, time_out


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


def test_a_stale_tab_does_not_take_back_its_own_leads_edit(mem, two_must, look):
    approval = ask(mem.run("r"), two_must)
    page = look("/inbox")
    for _ in range(2):  # The same form, sent twice.
        assert "You approved refund of 30.00 USD" in page.press("Approve", **{"edit.cents": "3000"}).text
    assert "You have changed the arguments" in page.press("Approve").alarms
    assert mem.approval(approval).arguments["cents"] == 3000


def test_a_confirmation_names_what_was_approved_and_not_what_it_became(mem, two_must, look):
    approval = ask(mem.run("r"), two_must)
    done = look("/inbox").press("Approve").address
    mem.approve(approval, by="lee", arguments={"cents": 9000})
    page = look(done)
    assert "You approved refund of 48.00 USD" in page.text and "lee has since changed the arguments" in page.text
    assert page.text.count("which a later edit voided") == 1 and "notice good" not in page.html
    done = page.press("Approve").address
    mem.revoke(approval, by="lee")
    assert "no longer counts: the request has since been denied" in look(done).text


@pytest.mark.parametrize(("typed", "meant"), [("30", "0.30 USD"), ("4801", "48.01 USD"), ("480000", "4,800.00 USD")])
def test_an_amount_that_may_be_in_other_units_is_shown_back_as_money(mem, two_must, look, typed, meant):
    approval = ask(mem.run("r"), two_must)
    asked = look("/inbox").press("Approve", reason="Agreed", **{"edit.cents": typed})
    assert f"What you typed is {meant}, and the request is for 48.00 USD" in asked.alarms
    assert "is 0.07 USD" in asked.press("Approve", **{"edit.cents": "7"}).alarms
    assert mem.approval(approval).decisions == ()
    assert f"You approved refund of {meant}" in asked.press("Approve").text
    assert mem.approval(approval).decisions[-1].reason == "Agreed"


def test_an_amount_that_is_text_stays_an_amount(mem, two_must, look):
    approval = ask(mem.run("r"), two_must, cents="4800")
    for typed in ("30,00", "-3000", "$30", ""):
        assert "must stay a number" in look("/inbox").press("Approve", **{"edit.cents": typed}).alarms
    assert mem.approval(approval).decisions == ()


def test_the_currency_that_a_card_shows_cannot_be_edited_from_under_it():
    rule, money = deedlog.Approval(editable=["unit"]), deedlog.Money("cents", "{unit}")
    with pytest.raises(deedlog.InvalidInput, match="gives the currency"):
        deedlog.effect(deedlog.Provider("billing"), key="k", approval=rule, money=money)(lambda cents, unit: None)


def test_what_the_customer_last_said_is_not_what_someone_else_did(served, mem, refund, look):
    mem.conversation("room").append(said("Welcome", "system"))
    for name in ("room", "shared"):
        mem.conversation(name, user="ann").append(said("Do not refund"))
    served.client(served.token("agent", user="ann")).conversation("shared").share("bob", access="write")
    for order, name in enumerate(("room", "shared")):
        ask(mem.run(name, conversation=name, user="ann"), refund, order=order)
    mem.conversation("room", user="bob").append(said("Go ahead"))
    served.client(served.token("agent", user="bob")).conversation("shared").append(said("Go ahead"))
    text = look("/inbox").text
    assert text.count("Do not refund") == 2 and "Go ahead" not in text


def test_a_card_says_that_the_customers_words_may_have_been_erased(mem, refund, look):
    chat = mem.conversation("c", user="ann")
    chat.append(said("Hello", "assistant"))
    mem.forget(seq=chat.append(said("Do not refund")).seq)
    ask(mem.run("r", conversation="c"), refund)
    assert "Some of the newest messages have been erased" in look("/inbox").text


def test_a_stale_tab_cannot_end_a_later_pause(mem, look):
    mem.pause(by="kim", reason="A drill")
    stale = look("/inbox/limits")
    mem.unpause(by="kim"), mem.pause(by="lee", reason="Wrong prices")
    refused = stale.press("Resume")
    assert "lee has paused all effects anew" in refused.alarms and len(mem.pauses()) == 1
    assert "Nothing is paused" in refused.press("Resume").text


@pytest.mark.parametrize(("scope", "name"), [("tool", "refund"), ("provider", "billing")])
def test_a_pause_of_a_misspelt_name_says_that_it_may_stop_nothing(mem, refund, look, scope, name):
    ask(mem.run("r"), refund)
    assert not look("/inbox/limits").press("Pause", scope=scope, name=name).alarms
    assert "may stop nothing" in look("/inbox/limits").press("Pause", scope=scope, name=name.title()).alarms


def test_an_expired_request_is_nowhere_said_to_wait(mem, billing, clock, look):
    ask(mem.run("r", user="ann"), billing.refund(approval=True, approval_lifetime=timedelta(minutes=5)))
    asked = mem.head
    mem.conversation("c").append(said("Meanwhile"))
    clock.advance(minutes=6)
    for address in ("/effects", "/users/ann", "/runs/r", f"/inbox/effects/{KEY}", "/search?q=ord"):
        assert "awaiting approval" not in (text := look(address).text) and "expired" in text, address
    assert "awaiting approval" in look(f"/runs/r?at={asked}").text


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


@pytest.mark.parametrize(
    ("typed", "result"), [(" re_1 ", {"id": "re_1"}), ('{"ref": 1}', {"ref": 1}), ('"re_1"', "re_1")]
)
def test_a_tool_that_has_never_returned_takes_an_id_or_json(mem, billing, look, typed, result):
    time_out(mem.run("r"), billing.refund(), billing, "after")
    look(f"/inbox/effects/{KEY}").press("It happened", reason="Seen", result=typed)
    assert mem.effect(KEY).result == result


def test_a_result_without_an_id_is_not_left_blank(mem, billing, look):
    @deedlog.effect(deedlog.Provider("billing"), key="order-{order}-refund")
    def refund(order, cents):
        if order == 1842:
            raise TimeoutError
        return {"ok": True}

    (run := mem.run("r")).call(refund, order=7, cents=100)
    time_out(run, refund, billing, "after")
    blank = look("/inbox").press("It happened", reason="Seen")
    assert "Fill in the result (ok)" in blank.alarms
    blank.press("It happened", **{"result.ok": "true"})
    assert run.call(refund, order=1842, cents=4800) == {"ok": True}


def test_a_stale_tab_is_not_told_that_what_has_been_paid_did_not_happen(mem, billing, look):
    time_out(run := mem.run("r"), refund := billing.refund(deedlog.Provider("billing")), billing, "before")
    page = look("/inbox")
    assert "so it may be tried again" in page.press("It did not happen", reason="Not there").text
    run.call(refund, order=1842, cents=4800)
    again = page.press("It did not happen", reason="Not there")
    assert "has been performed" in again.text and "notice good" not in again.html


def test_an_effects_page_says_what_has_become_of_it(mem, billing, look):
    back = deedlog.effect(billing.provider(), key="back-{order}", name="back")(lambda order, *, key: None)
    (run := mem.run("r")).call(billing.refund(undo=back), order=7, cents=100)
    run.undo()
    assert look("/inbox/effects/order-7-refund").has_link("back-7")
    slow = deedlog.effect(deedlog.Provider("bank"), key="wire", name="wire")(lambda: deedlog.Pending("w_1"))
    mem.run("w").call(slow)
    assert "not known to have finished" in look("/inbox/effects/wire").text
    mem.add_receipt(deedlog.Receipt("wire", "w_1", status="failed"), by="hook")
    text = look("/inbox/effects/wire").text
    assert "The program now gets an error" in text and "was performed" not in text
    assert "bank did" not in look("/runs/w").text


def test_a_field_keeps_its_values_type_and_every_character():
    for value in (48, 2**70, 1.5, True, "48", "two\nlines", "a\r\n\u202eb", None, {"a": [1]}):
        field = Field.holding("f", "f", value)
        assert (field.read(field.text), type(field.read(field.text))) == (value, type(value))
    for example, typed in ((1, "1.5"), (1, "1,000"), (1, "true"), (1.0, "NaN"), (1.0, "1e999"), (True, "1"), ([], "[")):
        with pytest.raises(Mistake):
            Field.holding("f", "f", example).read(typed)
