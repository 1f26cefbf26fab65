"""A protected agent under the plain Runner: waiting, resuming, sending again and writing again."""

import asyncio

import pytest
from agents import (
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    RunConfig,
    Runner,
    SQLiteSession,
    function_tool,
    input_guardrail,
    output_guardrail,
)
from agents.extensions.memory import EncryptedSession
from agents.testing import ScriptedModel, assistant_message, function_call

import deedlog
from deedlog import Rule
from deedlog.adapters.openai_agents import DeedlogSession, protect
from deedlog.events import messages
from tests.adapters.openai_agents.shop import REFUND, Customer, approve_all, kinds, run, saved, stored
from tests.support.world import said

ONE_CALL = ["user", "call", "output", "assistant"]


def assert_history(mem, session, expected):
    if session is None:
        assert not mem.conversations()
    else:
        assert (kinds(asyncio.run(session.get_items())), stored(mem)) == (expected, expected)


@pytest.mark.parametrize("way", ["state", "saved state", "same input"])
def test_a_run_waits_for_deedlogs_approval_and_then_pays_once(one_store, shop, go, session, way):
    desk = shop.desk(one_store, approval=True)

    def again(result):
        given = result.to_state() if way == "state" else saved(desk, result) if way == "saved state" else "Refund me"
        return go(desk, given, session=session, context=Customer("kim"))

    waiting = again(go(desk, session=session, context=Customer("kim")))
    (approval,) = one_store.approvals()
    assert ([each.name for each in waiting.interruptions], approval.arguments, shop.paid) == (["refund"], REFUND[1], [])
    one_store.approve(approval.id, by="lead-1")
    assert (again(waiting).final_output, shop.paid, shop.contexts) == ("re_1", [4800], [Customer("kim")])
    assert_history(one_store, session, ONE_CALL)
    assert {each.status for each in one_store.runs()} == {"completed"}


def test_the_state_of_a_message_that_was_sent_again_can_be_resumed(mem, shop, go):
    desk, session = shop.desk(mem, approval=True), DeedlogSession(mem, "s")
    first, second = go(desk, session=session), go(desk, session=session)
    assert (first.interruptions[0].call_id, len(desk.model.calls)) == (second.interruptions[0].call_id, 1)
    approve_all(mem)
    assert [go(desk, saved(desk, each), session=session).final_output for each in (second, first)] == ["re_1"] * 2
    assert (shop.paid, stored(mem), len(desk.model.calls), mem.verify().ok) == ([4800], ONE_CALL, 2, True)


def test_the_same_call_happens_once_in_a_turn_and_anew_in_the_next(one_store, shop, go, session):
    desk = shop.desk(one_store, REFUND, ("refund", {"order": "1842", "cents": 4800.0, "why": "late"}))
    assert "was not done again" in go(desk, session=session).final_output
    assert (go(desk, session=session).final_output[:4], shop.paid) == ("re_2", [4800, 4800])


def test_a_limit_on_the_history_does_not_make_two_turns_one(one_store, shop):
    desk, session = shop.desk(one_store), DeedlogSession(one_store, "s", session_settings={"limit": 1})
    assert [run(desk, session=session).final_output for _ in range(3)] == ["re_1", "re_2", "re_3"]


def test_a_message_that_is_submitted_twice_at_once_pays_once(mem, shop):
    async def twice():
        runs = (Runner.run(desk, "Refund me", session=DeedlogSession(mem, "s")) for _ in range(2))
        return [each.final_output[:4] for each in await asyncio.gather(*runs)]

    desk = shop.desk(mem)
    assert (asyncio.run(twice()), shop.paid) == (["re_1", "re_1"], [4800])


@pytest.mark.parametrize("is_resumed", [False, True])
def test_an_error_is_no_success_and_stops_the_run_until_it_is_settled(one_store, shop, go, session, is_resumed):
    desk, given = shop.desk(one_store, approval=is_resumed), "Refund me"
    if is_resumed:
        given = go(desk, session=session).to_state()
        approve_all(one_store)
    shop.fail = ConnectionError("no answer")
    for _ in range(2):
        with pytest.raises(deedlog.OutcomeUnknown) as unknown:
            go(desk, given, session=session)
    assert not any(messages.answered_ids(item) for call in desk.model.calls for item in call.input)
    one_store.settle(unknown.value.key, performed=True, result="Paid.", by="lead-1", reason="In the books")
    assert (go(desk, given, session=session).final_output[:5], shop.paid) == ("Paid.", [4800])
    assert_history(one_store, session, ONE_CALL)


def test_a_model_that_would_reword_its_call_after_a_crash_is_told_of_the_first(one_store, shop, go):
    session, shop.fail = DeedlogSession(one_store, "s"), ConnectionError()
    with pytest.raises(deedlog.OutcomeUnknown) as unknown:
        go(shop.desk(one_store), session=session)
    other = shop.desk(one_store, ("refund", {"order": 1842, "cents": 4799}))
    with pytest.raises(deedlog.OutcomeUnknown):
        go(other, session=session)
    one_store.settle(unknown.value.key, performed=True, result="Paid.", by="lead-1", reason="In the books")
    go(other, "Hello?", session=session)
    assert kinds(other.model.last_call.input) == ["user", "call", "output", "user"]
    assert (other.model.last_call.input[2]["output"][:5], shop.paid) == ("Paid.", [4800])


@pytest.mark.parametrize("is_approved", [False, True])
def test_writing_again_carries_a_call_out_or_withdraws_it(one_store, shop, go, session, is_approved):
    desk = shop.desk(one_store, approval=True)
    waiting = go(desk, session=session, context=Customer("kim"))
    (approval,), stale = one_store.approvals(), saved(desk, waiting)
    if is_approved:
        one_store.approve(approval.id, by="lead-1")
    given = "Any news?" if session else [*waiting.to_input_list(), said("Any news?")]
    result = go(desk, given, session=session, context=Customer("kim"))
    shown = desk.model.last_call.input
    assert (kinds(shown), kinds(result.to_input_list())[:4]) == (["user", "call", "output", "user"],) * 2
    assert shown[2]["output"].startswith("re_1" if is_approved else "Not performed")
    assert one_store.approval(approval.id).status == ("granted" if is_approved else "withdrawn")
    stale.approve(stale.get_interruptions()[0])
    assert not go(desk, stale, session=session).interruptions
    assert (shop.contexts, one_store.approvals()) == ([Customer("kim")] * is_approved, [])
    assert_history(one_store, session, ["user", "call", "output", "user", "assistant"])


def test_a_call_that_the_sdk_has_kept_out_of_the_session_is_carried_out_too(one_store, shop, go):
    fine = output_guardrail(lambda *_: GuardrailFunctionOutput(None, False))
    desk = protect(shop.agent(output_guardrails=[fine]), one_store, {"refund": Rule(approval=True)})
    session = DeedlogSession(one_store, "s")
    assert go(desk, session=session).interruptions and go(desk, session=session).interruptions
    approve_all(one_store)
    go(desk, "Any news?", session=session)
    assert (shop.paid, stored(one_store)) == ([4800], ["user", "call", "output", "user", "assistant"])


def test_a_conversation_on_the_server_gets_the_output_that_it_waits_for(one_store, shop):
    desk = shop.desk(one_store, approval=True)
    (waiting,) = run(desk, conversation_id="conv_1").interruptions
    approve_all(one_store)
    run(desk, "Any news?", conversation_id="conv_1")
    output, message = desk.model.last_call.input
    assert (output["call_id"], output["output"], message) == (waiting.call_id, "re_1", said("Any news?"))
    assert stored(one_store, "conv_1") == ["user", "call", "output", "user", "assistant"]


def test_parallel_calls_are_asked_together_and_decided_apart(one_store, shop, go, session):
    desk = shop.desk(one_store, [REFUND, ("refund", {"order": 7})], approval=True)
    waiting = go(desk, session=session)
    large, small = sorted(one_store.approvals(), key=lambda each: -each.arguments["cents"])
    one_store.approve(large.id, by="lead-1")
    waiting = go(desk, saved(desk, waiting), session=session)
    assert (len(waiting.interruptions), shop.paid) == (1, [4800])
    one_store.deny(small.id, by="lead-1", reason="Shipped")
    assert go(desk, saved(desk, waiting), session=session).final_output.startswith("Denied by a person (Shipped)")
    assert_history(one_store, session, ["user", "call", "call", "output", "output", "assistant"])


def test_a_turn_goes_on_through_another_tools_approval(one_store, shop, session):
    @function_tool(needs_approval=True)
    def mail() -> str:
        return "Sent."

    desk = protect(shop.agent(REFUND, ("mail", {}), REFUND, tools=[mail]), one_store, {"refund": Rule()})
    state = saved(desk, run(desk, session=session, context={"request": 1}))
    state.approve(state.get_interruptions()[0])
    result = run(desk, state, session=session, context={"request": 2})
    assert ("not done again" in result.final_output, shop.paid) == (True, [4800])
    assert (len(run(desk, session=session, context={"request": 1}).interruptions), shop.paid) == (1, [4800] * 2)


def test_a_message_that_a_guardrail_refuses_leaves_nothing_to_approve(one_store, shop, go):
    @input_guardrail
    async def late(*_):
        for _ in range(100):
            await asyncio.sleep(0 if (is_asked := one_store.approvals()) else 0.002)
        return GuardrailFunctionOutput(is_asked, True)

    desk = protect(shop.agent(input_guardrails=[late]), one_store, {"refund": Rule(approval=True)})
    with pytest.raises(InputGuardrailTripwireTriggered):
        go(desk, session=DeedlogSession(one_store, "s"))
    assert (one_store.approvals(), shop.paid) == ([], [])


@pytest.mark.parametrize("kind", [DeedlogSession, SQLiteSession])
def test_a_message_that_is_sent_again_after_an_error_is_stored_once_and_still_checked(one_store, shop, go, kind):
    seen = []
    watch = input_guardrail(lambda _, __, given: GuardrailFunctionOutput(seen.append(given), False))
    desk = protect(shop.agent(input_guardrails=[watch]), one_store, {})
    desk.model = ScriptedModel([ConnectionError("down"), [assistant_message("Hello.")]])
    session = kind(one_store, "s") if kind is DeedlogSession else kind("s")
    with pytest.raises(ConnectionError):
        go(desk, "Hi", session=session)
    go(desk, "Hi", session=session)
    assert seen[-1] == [said("Hi")]
    assert_history(one_store, session, ["user", "assistant"])


def test_customers_that_only_the_context_tells_apart_do_not_share_a_call(one_store, shop):
    desk = shop.desk(one_store, approval=True)
    states = [saved(desk, run(desk, context=Customer(name))) for name in ("kim", "lee")]
    assert len(one_store.approvals()) == 2
    approve_all(one_store)
    assert [run(desk, each).final_output for each in states] == ["re_1", "re_2"]


def test_an_unknown_outcome_blocks_a_run_that_may_be_the_same_customers(one_store, shop):
    desk, shop.fail = shop.desk(one_store), ConnectionError()
    for request in (1, 2):
        with pytest.raises(deedlog.OutcomeUnknown):
            run(desk, context={"request_id": request})
    assert (run(desk, context={"user_id": "lee"}).final_output, shop.paid) == ("re_2", [4800, 4800])


def test_the_history_of_a_program_without_a_session_is_copied_once(one_store, shop, go):
    desk, config = shop.desk(one_store), RunConfig(group_id="s")
    given = [said("Hi"), said("Hello.", "assistant")]
    for text in ("Refund me", "Thanks"):
        given = go(desk, [*given, said(text)], run_config=config, context={"user_id": 7}).to_input_list()
    assert stored(one_store) == kinds(given) == ["user", "assistant", *ONE_CALL, "user", "assistant"]
    assert [(each.conversation, each.user) for each in one_store.effects()] == [("s", "7")]
    with pytest.raises(deedlog.WrongUser):
        go(desk, run_config=config, context={"user_id": 8})


def test_forgetting_a_user_takes_the_turns_and_the_copy_does_not_come_back(mem, shop):
    desk, session = shop.desk(mem, approval=True), SQLiteSession("chat-of-kim")
    state = run(desk, session=session, context={"user_id": "kim"}).to_state()
    mem.forget(user="kim")
    assert not [each for each in mem.events() if "kim" in repr(each.body)]
    run(desk, "Hi", session=session)
    assert stored(mem, "chat-of-kim") == ["user", "assistant"]
    state.approve(state.get_interruptions()[0])
    assert (len(run(desk, state).interruptions), shop.paid) == (1, [])


def test_words_after_a_call_are_not_taken_for_the_reply(one_store, shop):
    desk, session = shop.desk(one_store, approval=True), DeedlogSession(one_store, "s")
    desk.model = ScriptedModel([[function_call(*REFUND, call_id="1"), assistant_message("One moment.")]])
    desk.model.enqueue([assistant_message("Done.", item_id="2")])
    run(desk, session=session)
    approve_all(one_store)
    assert (run(desk, "Any news?", session=session).final_output, shop.paid) == ("Done.", [4800])


def test_an_encrypted_session_around_a_deedlog_session_is_not_copied(one_store, shop):
    session = EncryptedSession("s", DeedlogSession(one_store, "s"), encryption_key="a-key-for-this-test")
    desk = shop.desk(one_store, approval=True)
    for _ in range(2):
        run(desk, session=session)
        approve_all(one_store)
        run(desk, session=session)
    assert (shop.paid, len(one_store.conversation("s").messages())) == ([4800] * 2, 8)
    assert "Refund me" not in str(one_store.conversation("s").messages())


def test_nothing_that_has_been_refused_or_withdrawn_looks_abandoned(one_store, shop, clock):
    session = DeedlogSession(one_store, "s")
    run(shop.desk(one_store, approval=True), session=session)
    run(shop.desk(one_store, approval=True), "Never mind", session=session)
    run(shop.desk(one_store, caps=[deedlog.Cap(1, of="cents")]), session=session)
    shop.fail = deedlog.NotPerformed("The card is closed.")
    run(shop.desk(one_store), session=session)
    trip = input_guardrail(lambda *_: GuardrailFunctionOutput(None, True))
    with pytest.raises(InputGuardrailTripwireTriggered):
        asyncio.run(session.run(shop.agent(input_guardrails=[trip]), "Hi", run_id="r"))
    clock.advance(days=1)
    assert [each.kind for each in one_store.reconcile().findings] == []
