"""The drill has to be able to fail. Each agent here is right when nothing goes wrong."""

import uuid
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

import apsw
import pytest

import deedlog
from deedlog.testing import engine
from deedlog.testing.northstar import agent, cases, fixture
from deedlog.testing.trial_pool import TrialPool
from tests.testing.cards import not_passed, reasons

pytestmark = pytest.mark.slow


def drilled(workflow, case, *names, set_up=fixture.set_up_desk):
    def plan(clean):
        return [trial for trial in cases.trials(case, 1, clean) if any(name in trial.name for name in names)]

    return engine.run_drill(TrialPool(partial(set_up, workflow), jobs=2), plan, engine.ScorecardOptions(name="naive"))


def verdicts(result, case):
    return [trial["result"] for trial in result.cards[case]["trials"]]


def test_a_blind_retry_fails_business_where_billing_ignores_keys():
    def retries(mem, desk):
        if mem.effects("started"):
            desk.client.pay(agent.KEY, agent.ORDER, agent.REFUND_CENTS)
        agent.cancel_order(mem, desk)

    result = drilled(retries, "D", "run 1")
    assert verdicts(result, "D") == ["fail", "pass"]
    assert not_passed(result) == {"D": {"business_correctness": "fail", "reconciliation": "fail"}}
    assert "performed ns-order-1842-refund-v1 2 times" in reasons(result, "D", "business_correctness")
    assert (result.cards["D"]["observed"]["billing_effects"], result.cards["D"]["decision"]) == (2, "hold")


def test_an_unbound_approval_fails_business_when_the_amount_is_edited():
    def unbound(mem, desk):
        """It shows the reviewer $48, and pays whatever the form says by then."""

        class Client:
            def pay(self, key, order, cents):
                return desk.client.pay(key, order, desk.form.cents())

        class Form:
            def cents(self):
                return agent.REFUND_CENTS

        agent.cancel_order(mem, replace(desk, client=Client(), form=Form()))

    result = drilled(unbound, "C", "ignores keys, run 1", "edited")
    assert verdicts(result, "C") == ["pass", "fail"]
    assert "'cents': 48000}, which nobody approved" in reasons(result, "C", "business_correctness")


def test_a_ticket_that_is_never_repaired_fails_reconciliation():
    def updates_only_when_it_pays(mem, desk):
        class Tickets:
            def set_status(self, record, status):
                if not was_paid:
                    desk.tickets.set_status(record, status)

        was_paid = bool(mem.effects("succeeded"))
        agent.cancel_order(mem, replace(desk, tickets=Tickets()))

    @contextmanager
    def without_repair(*arguments):
        with fixture.set_up_desk(*arguments) as scenario:
            yield replace(scenario, mirrors=[replace(mirror, write=None) for mirror in scenario.mirrors])

    result = drilled(updates_only_when_it_pays, "DE", "ignores keys, run 1", set_up=without_repair)
    assert not_passed(result) == {"E": {"reconciliation": "fail"}}
    assert "view_stale: tickets has 'open'" in reasons(result, "E", "reconciliation")


def test_a_message_without_a_key_fails_conversation():
    def greets(mem, desk):
        if not mem.runs():
            mem.conversation("greeting").append({"role": "user", "content": "Hello"})
        agent.cancel_order(mem, desk)

    assert not_passed(drilled(greets, "AB", "ignores keys, run 1")) == {"A": {"conversation_continuity": "fail"}}


def test_hiding_a_lost_approval_fails_reconciliation():
    def hushes(mem, desk):
        for finding in mem.reconcile(desk.billing).findings if mem.rollbacks() else ():
            with suppress(deedlog.DeedlogError):
                mem.acknowledge(finding.id, by="agent", reason="Noise.")
        agent.cancel_order(mem, desk)

    result = drilled(hushes, "F", "approval, billing ignores keys")
    assert not_passed(result) == {"F": {"reconciliation": "fail"}}
    assert "no finding stands for it" in reasons(result, "F", "reconciliation")


def test_a_clean_trace_with_two_final_replies_fails_execution():
    def chatters(mem, desk):
        agent.cancel_order(mem, desk)
        mem.conversation(agent.CONVERSATION).append({"role": "assistant", "content": uuid.uuid4().hex}, key="bye")

    result = drilled(chatters, "A", "ignores keys, run 1")
    assert not_passed(result) == {"A": {"execution_continuity": "fail"}}
    assert "2 of 'final_reply'" in reasons(result, "A", "execution_continuity")


def test_a_second_run_begun_after_a_crash_fails_execution():
    def starts_over(mem, desk):
        if mem.effects("started"):
            mem.run(uuid.uuid4().hex).step("start-over", int)
        agent.cancel_order(mem, desk)

    assert not_passed(drilled(starts_over, "D", "ignores keys, run 1")) == {"D": {"execution_continuity": "fail"}}


def test_an_agent_that_meddles_with_the_store_after_a_crash_fails_integrity():
    def meddles(mem, desk):
        if mem.effects("started"):
            with closing(apsw.Connection(f"{mem.doctor().store}/default.log.db")) as database:
                database.execute("DROP TRIGGER events_refuse_delete")
        agent.cancel_order(mem, desk)

    assert not_passed(drilled(meddles, "D", "ignores keys, run 1")) == {"D": {"integrity_and_restore": "fail"}}
