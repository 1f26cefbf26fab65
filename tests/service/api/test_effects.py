"""The protocol as an agent in another language would speak it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import deedlog
from tests.support.service import on_both_stores
from tests.support.world import KEY, said

RECEIPT = {"id": "re_1", "arguments": {"order": 1842, "cents": 4800}, "result": {"id": "re_1"}}


class Agent:
    def __init__(self, served, token=None, **provider):
        self.http, self.provider = served.http(token or served.admin), {"name": "billing", "settle": 30, **provider}

    def ask(self, nonce=None, cents=4800, run="r", **more):
        body = {"key": KEY, "tool": "refund", "provider": self.provider, "arguments": {"order": 1842, "cents": cents}}
        more |= {"nonce": nonce.ljust(16, "-")} if nonce else {}
        headers = {"idempotency-key": KEY}  # As an agent would that keeps its keys across a crash.
        return self.http.post(f"/v1/runs/{run}/calls", json=body | more, headers=headers).json()

    def ask_having_found(self, *receipts):
        return self.ask(lookup={"ticket": self.ask()["ticket"], "receipts": receipts})

    def report(self, outcome, attempt=1, **more):
        return self.http.put(f"/v1/effects/{KEY}/attempts/{attempt}", json={"outcome": outcome, **more})


@on_both_stores
def test_an_approved_effect_gets_one_go_ahead_among_many_askers_and_only_for_its_arguments(served, mem):
    agent = Agent(served)
    waiting = agent.ask(approval=True)
    assert (waiting["next"], waiting["why"]["title"]) == ("wait", "ApprovalRequired")
    assert agent.ask(approval=False)["next"] == "wait"
    mem.approve(waiting["why"]["details"]["approval_id"], by="kim")
    assert agent.ask(cents=48000)["title"] == "KeyConflict"
    with ThreadPoolExecutor(8) as pool:
        told = [
            each["next"] for each in pool.map(lambda number: agent.ask(f"try-{number}", run=f"r{number}"), range(8))
        ]
    assert sorted(told) == ["perform"] + ["wait"] * 7
    assert [agent.report("succeeded", result=number).json()["result"] for number in (1, 2)] == [1, 1]
    assert (agent.ask()["next"], agent.ask()["result"]) == ("done", 1)


def test_a_go_ahead_is_never_repeated_even_to_the_same_request(served):
    agent = Agent(served)
    assert [agent.ask("same")["next"] for _ in range(2)] == ["perform", "report"]
    agent.report("not_performed")
    assert agent.ask("same")["next"] == "report"  # A late twin, whose go-ahead nobody would hear.
    assert agent.ask("next")["attempt"] == 2
    assert agent.report("not_performed").json()["status"] == "started"  # A late twin of the first report.


def test_an_agent_that_died_after_its_go_ahead_is_not_told_to_disown_it_and_nobody_can_settle_it_early(served, clock):
    agent, verdict = Agent(served), {"performed": False, "reason": "Billing has nothing yet."}
    assert [agent.ask()["next"] for _ in range(2)] == ["perform", "wait"]
    early = agent.http.post(f"/v1/effects/{KEY}/settle", json=verdict).json()
    assert (early["title"], early["retry_after"], agent.ask()["next"]) == ("EffectInProgress", 60, "wait")
    clock.advance(seconds=60)
    assert agent.http.post(f"/v1/effects/{KEY}/settle", json=verdict).is_success
    assert agent.ask()["attempt"] == 2


def test_a_resent_request_that_its_first_sending_overtakes_is_told_so(serve, store):
    def lookup(key):
        if not told:
            told.append(None)
            told.append(agent.ask("same")["next"])

    told, agent = [], Agent(serve(store, providers=[deedlog.Provider("billing", lookup=lookup)]))
    assert (agent.ask("same")["next"], told[1]) == ("report", "perform")


def test_a_silent_agent_is_never_taken_for_dead(served, clock):
    agent = Agent(served, has_lookup=True)
    assert agent.ask_having_found()["next"] == "perform"
    clock.advance(hours=1)
    assert agent.ask_having_found()["why"]["title"] == "OutcomeUnknown"
    assert agent.ask_having_found(RECEIPT)["result"] == {"id": "re_1"}


def test_an_unknown_outcome_is_tried_again_only_on_a_lookup_that_began_after_it_had_settled(served, clock):
    agent = Agent(served, has_lookup=True)
    before_it = agent.ask()["ticket"]
    agent.ask_having_found()
    agent.report("unknown", error="timed out")
    assert agent.report("not_performed").status_code == 409
    too_early = agent.ask()["ticket"]
    clock.advance(seconds=31)
    for ticket in (before_it, "forged", too_early.replace(".", "x.")):
        assert agent.ask(lookup={"ticket": ticket, "receipts": []})["next"] == "lookup"
    assert agent.ask(lookup={"ticket": too_early, "receipts": []})["next"] == "wait"
    kept = agent.ask()["ticket"]
    clock.advance(minutes=2)
    assert agent.ask(lookup={"ticket": kept, "receipts": []})["next"] == "lookup"
    assert agent.ask(lookup={"ticket": agent.ask()["ticket"], "receipts": [], "error": "down"})["next"] == "wait"
    agent.ask_having_found()
    assert agent.ask_having_found()["attempt"] == 2


def test_the_servers_own_provider_counts_over_what_an_agent_declares(serve, store, billing, clock):
    agent = Agent(serve(store, providers=[billing.provider()], clock=clock), key_lifetime=10**6)
    agent.ask()
    agent.report("unknown")
    assert agent.ask()["next"] == "wait"
    billing.pay(KEY)
    assert agent.ask()["result"]["id"] == "re_1"


def test_remote_and_local_callers_share_one_key_and_cannot_report_for_each_other(served, mem, billing):
    agent, refund = Agent(served), billing.refund(billing.provider(lookup=None))
    mem.run("local").call(refund, order=1842, cents=4800)
    assert agent.ask()["result"]["id"] == "re_1"
    assert agent.report("not_performed").status_code == 404


def test_another_tenants_key_is_prefixed(served):
    assert Agent(served, served.token("agent", tenant="acme")).ask()["provider_key"] == f"acme::{KEY}"


def test_an_outcome_that_comes_after_an_erasure_leaves_no_content_and_the_key_stays_used(served, mem, place):
    mem.conversation("c", user="ann").append(said("hi"))
    agent = Agent(served)
    agent.ask(conversation="c")
    mem.forget(user="ann")
    assert [agent.report("succeeded", result="marzipan").status_code for _ in range(2)] == [410, 410]
    assert len([each for each in mem.events(types="stream.erased") if each.body.outcome]) == 1
    assert (place.files_holding("marzipan"), agent.ask(run="new")["title"]) == ([], "Erased")


@pytest.mark.parametrize("is_witnessed", [False, True])
def test_after_a_restore_a_remote_effect_is_held(serve, tmp_path, is_witnessed):
    from deedlog.service.tokens import TokenStore

    store, witness = tmp_path / "desk", str(tmp_path / "witness.db") if is_witnessed else None
    with serve(store, witness=witness) as served:
        deedlog.backup(store, tmp_path / "backup")
        assert Agent(served).ask()["next"] == "perform"
    deedlog.restore(tmp_path / "backup", tmp_path / "again", witness=witness)
    with deedlog.open(tmp_path / "again", witness=witness) as mem:
        TokenStore(mem._runtime.reader).reinstate(mem._runtime.writer, None, "boss")
    agent = Agent(serve(tmp_path / "again", witness=witness), served.admin)
    assert agent.ask()["why"]["title"] == "EffectHeld"
    agent.http.post(f"/v1/effects/{KEY}/release", json={"reason": "Billing has nothing."})
    assert agent.ask()["next"] == "perform"


def test_a_lease_fences_other_workers_and_a_step_is_done_once(served, clock):
    one, other = (served.client(served.admin).run("r") for _ in range(2))
    one.lease(duration=timedelta(seconds=10))
    assert one.step("find", lambda order: {"order": order}, 7) == {"order": 7}
    assert other.step("find", lambda order: 1 / 0, 7) == {"order": 7}
    assert one.step("nothing", lambda: None) is other.step("nothing", lambda: 1 / 0) is None
    with pytest.raises(deedlog.LeaseHeld):
        other.checkpoint(1)
    clock.advance(seconds=11)
    other.lease()
    with pytest.raises(deedlog.LeaseHeld):
        one.complete()
    other.complete("done")
    assert one.result() == "done"
