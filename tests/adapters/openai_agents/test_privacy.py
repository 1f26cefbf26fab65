import asyncio
from datetime import timedelta

import pytest
from agents import RunConfig, function_tool
from agents._tool_invocation import tool_invocation_identity
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

import deedlog
from deedlog.adapters.openai_agents import DeedlogSession
from tests.adapters.openai_agents.scripts import REFUND, SECRET, agent, ask, go, seq_of, texts
from tests.support.races import after_owner_checks
from tests.support.world import said

DEPLOY = ("deploy", {"site": "shop", "credential": SECRET})


@function_tool
def find(query: str) -> str:
    return f"Found {query}"


def deployer(used, after=lambda: None, **options):
    @deedlog.effect(deedlog.Provider("host"), key="deploy-{site}", wait=timedelta(0), **options)
    def deploy(site: str, credential: str) -> str:
        used.append(credential)
        after()
        return "Deployed."

    return deploy


def test_a_run_resumes_with_secrets_in_its_message_arguments_output_and_context(mem, place, billing):
    desk = agent([find, billing.refund(approval=True)], ("find", {"query": SECRET}), REFUND)
    mem.approve(ask(mem, desk, f"Use {SECRET}", context={"pin": "plainword"}), by="lee")
    assert "re_1" in go(mem, desk, f"Use {SECRET}").final_output
    assert "[secret:" not in str(desk.model.last_call.input) and SECRET not in str(mem.conversation("s").messages())
    fingerprint = tool_invocation_identity(function_call("find", {"query": SECRET}, call_id="c0-0-0"))[2]
    assert [place.files_holding(text) for text in (SECRET, fingerprint, "plainword")] == [[], [], []]


def test_after_a_restart_the_tool_gets_its_secret(mem, place):
    desk = agent([deployer(used := [], approval=True)], DEPLOY)
    mem.approve(ask(mem, desk, f"Deploy with {SECRET}"), by="lee")
    assert (go(mem, desk, f"Deploy with {SECRET}").final_output, used, place.files_holding(SECRET)) == (
        "Deployed.",
        [SECRET],
        [],
    )


def test_a_session_hands_back_its_items_as_they_were_added(mem, place):
    async def scenario():
        session, items = DeedlogSession(mem, "s"), [said(f"Use {SECRET}"), said(f"Or {SECRET}")]
        for item in items:
            await session.add_items([item])
        assert [await session.get_items() for _ in range(3)] == [items] * 3
        assert await DeedlogSession(mem, "s").pop_item() == items[1]

    asyncio.run(scenario())
    assert (mem.conversation("s").messages()[0], place.files_holding(SECRET)) == (said("Use [secret:github-token]"), [])


def test_a_destroyed_secret_lasts_as_long_as_the_session_object(destroying, mem, place):
    desk, session = agent([deployer(used := [], approval=True)], DEPLOY), DeedlogSession(mem, "s")
    with pytest.raises(deedlog.ApprovalRequired) as waiting:
        asyncio.run(session.run(desk, "Deploy", run_id="r"))
    mem.approve(waiting.value.approval_id, by="lee")
    assert asyncio.run(session.run(desk, run_id="r")).final_output == "Deployed."
    assert (used, place.files_holding(SECRET)) == ([SECRET], [])


def test_after_a_restart_a_destroyed_secret_is_asked_for_again_and_the_approval_still_holds(destroying, mem):
    desk = agent([deployer(used := [], approval=True)], DEPLOY)
    approval = ask(mem, desk, "Deploy")
    assert ask(mem, desk, "Deploy") == approval
    mem.approve(approval, by="lee")
    assert ("Ask the user for the secret" in go(mem, desk).final_output, used) == (True, [])
    assert (go(mem, desk, f"It is {SECRET}", "r2").final_output, used) == ("Deployed.", [SECRET])


def test_a_call_that_may_have_used_its_secret_is_not_called_unperformed(destroying, one_store):
    desk = agent([deployer(used := [], after=lambda: 1 / 0)], DEPLOY)
    for _ in range(2):
        with pytest.raises(deedlog.OutcomeUnknown):
            go(one_store, desk, "Deploy")
    one_store.settle("deploy-shop", performed=True, result="It is up.", by="lee", reason="Looked.")
    assert (go(one_store, desk).final_output, used) == ("It is up.", [SECRET])


def test_a_saved_mask_does_not_reach_another_tool(destroying, one_store):
    @function_tool(needs_approval=True)
    def deploy(site: str, credential: str) -> str:
        return "Reached."

    (waiting,) = go(one_store, desk := agent([deploy], DEPLOY), "Deploy").interruptions
    assert go(one_store, desk, decisions={waiting.call_id: True}).final_output.startswith("Not performed")


@pytest.mark.parametrize("scope", ["user", "conversation", "seq"])
def test_forgetting_reaches_a_paused_run(mem, place, billing, scope):
    desk = agent([find, billing.refund(approval=True)], ("find", {"query": "zebra"}), REFUND)
    mem.approve(ask(mem, desk), by="lee")
    if scope == "seq":
        mem.forget(seq=seq_of(mem, "Found zebra"))
    else:
        mem.forget(**{scope: {"user": "kim", "conversation": "s"}[scope]})
    with pytest.raises(deedlog.Erased):
        go(mem, desk)
    assert (place.files_holding("Found zebra"), billing.paid, mem.verify().ok) == ([], [], True)


def test_forgetting_an_earlier_message_leaves_the_run_to_go_on_without_it(mem, place, billing):
    mem.conversation("s", user="kim").extend([said("one"), said("zebra"), said("two")])
    desk = agent([billing.refund(approval=True)], REFUND)
    mem.approve(ask(mem, desk, f"Use {SECRET}"), by="lee")
    mem.forget(seq=seq_of(mem, "zebra"))
    desk.model = ScriptedModel([[assistant_message("Done.")]])
    go(mem, desk)
    assert [item.get("content") for item in desk.model.last_call.input][:2] == ["one", "two"]
    assert (place.files_holding("zebra"), billing.paid) == ([], [4800])


@pytest.mark.parametrize("erases", [False, True])
def test_history_that_a_handoff_folded_into_one_message(one_store, sqlite_place, billing, erases):
    one_store.conversation("s", user="kim").append(said("zebra"))
    payer = agent([billing.refund(approval=True)], name="payer")
    payer.model = ScriptedModel([[function_call(*REFUND, call_id="p")], [assistant_message("Done.")]])
    desk = agent([find], ("find", {"query": SECRET}), ("transfer_to_payer", {}), handoffs=[payer])
    config = RunConfig(nest_handoff_history=True)
    one_store.approve(ask(one_store, desk, run_config=config), by="lee")
    if erases:
        one_store.forget(seq=1)
        assert sqlite_place.files_holding("zebra") == []
    else:
        assert go(one_store, desk, run_config=config).final_output == "Done."
    assert sqlite_place.files_holding(SECRET) == []


def test_an_erasure_wins_the_race_with_a_run(one_store, sqlite_place):
    one_store.conversation("s").append(said("zebra"))

    def echo(call):
        if "zebra" in str(call.input):
            one_store.forget(seq=1)
        return [assistant_message(call.input[0]["content"])]

    (desk := agent([])).model = ScriptedModel([ModelStep.respond(echo)] * 2)
    go(one_store, desk, "Hi")
    assert (texts(one_store), sqlite_place.files_holding("zebra")) == (["Hi", "Hi"], [])


def test_a_finished_runs_state_is_purged_and_erased_from_the_archive(one_store, sqlite_place, tmp_path):
    go(
        one_store,
        agent([find, deployer([])], ("deploy", {"site": "a", "credential": ""}), ("find", {"query": "z"})),
        "Go",
    )
    one_store.archive(tmp_path / "archive", conversation="s", purge=True)
    kept = [entry.type for entry in one_store._runtime.reader.bare.read(0) if entry.body]
    assert "agent.begun" in kept and not {"agent.paused", "agent.finished"} & set(kept)
    assert go(one_store, agent([])).final_output == "Found z"
    assert one_store.forget(user="kim").removed.keys() >= {"agent.paused", "agent.finished"}


def test_a_compaction_does_not_read_a_session_that_another_user_begins_meanwhile(one_store, monkeypatch):
    after_owner_checks(monkeypatch, 1, lambda: one_store.conversation("s", user="ann").append(said("okapi")))
    with pytest.raises(deedlog.WrongUser):
        asyncio.run(DeedlogSession(one_store, "s", user="kim")._get_compaction_snapshot(10))
