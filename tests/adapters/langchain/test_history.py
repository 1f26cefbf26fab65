"""What reaches the conversation, with each kind of checkpointer and with none."""

import subprocess
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import deedlog
from deedlog.adapters.langchain import DeedlogMiddleware
from deedlog.adapters.langgraph import DeedlogSaver
from tests.adapters.contract.desk import ASK, Model, refund
from tests.adapters.contract.langchain_driver import ChatModel
from tests.adapters.langchain.conftest import Shop, T
from tests.support.world import said

SAVERS = {
    "deedlog": lambda mem: DeedlogSaver(mem, user="ann"),
    "other": lambda _: InMemorySaver(),
    "none": lambda _: False,
}


def stored(shop, conversation="chat"):
    return [each["content"] or "call" for each in shop.mem.conversation(conversation).messages()]


@pytest.mark.parametrize("saver", SAVERS)
def test_messages_and_usage_are_stored_once_in_one_shape(mem, billing, saver):
    @wrap_model_call
    def metered(request, handler):
        (message,) = (response := handler(request)).result
        message.usage_metadata = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        message.response_metadata = {"model_name": "small-1"}
        return response

    shop = Shop(mem, billing).build(inner=[metered], saver=SAVERS[saver](mem), options={"user": "ann"})
    shop.say(), shop.say(), shop.say("Thanks.")
    assert stored(shop) == [
        ASK,
        "call",
        '{"id": "re_1"}',
        "Done.",
        ASK,
        "call",
        '{"id": "re_2"}',
        "Done.",
        "Thanks.",
        "Done.",
    ]
    call, result = mem.conversation("chat").messages()[1:3]
    assert call["tool_calls"][0]["function"] == {"name": "refund", "arguments": '{"order": 1842, "cents": 4800}'}
    assert (result["role"], result["name"], result["tool_call_id"]) == ("tool", "refund", call["tool_calls"][0]["id"])
    assert [(each.calls, each.input_tokens) for each in mem.usage(per="run")] == [(2, 20), (2, 20), (1, 10)]
    assert [(each.name, each.output_tokens) for each in mem.usage(per="model", user="ann")] == [("small-1", 10)]
    mem.forget(user="ann")
    assert stored(shop) == []


def test_a_thread_from_before_the_middleware_is_brought_in_whole(shop):
    saver = InMemorySaver()
    shop.agent = create_agent(ChatModel(script=shop.model), [], checkpointer=saver)
    shop.say("Hello."), shop.build(saver=saver).say("Again.")
    assert stored(shop) == ["Hello.", "Done.", "Again.", "Done."]


def test_an_application_that_sends_a_window_of_its_own_messages(shop):
    history = [said("Old."), said("Yes.", "assistant")]
    for text in ("Hi.", "Hi.", "Bye."):
        shop.build(saver=False).run({"messages": [*history[-2:], said(text)]})
        history += [said(text), said("Done.", "assistant")]
    assert stored(shop) == [each["content"] for each in history]


def test_a_forgotten_message_does_not_come_back_from_another_checkpointer(shop):
    shop.build().say("My aardvark.")
    for each in list(shop.mem.events(conversation="chat")):
        shop.mem.forget(seq=each.seq)
    shop.say("Hello.")
    assert stored(shop) == ["Hello.", "Done."]


def test_the_result_of_a_tool_that_ends_the_run_is_stored(any_shop):
    shop = any_shop.build(tool(return_direct=True)(any_shop.refund))
    shop.say()
    assert stored(shop) == [ASK, "call", '{"id": "re_1"}']
    shop.say("Thanks.")
    assert stored(shop)[3:] == ["Thanks.", "Done."]


def test_a_thread_that_its_checkpointer_has_lost_goes_on_with_a_later_turn(shop, billing):
    assert [(shop.build().say(), len(billing.paid))[1] for _ in range(3)] == [1, 2, 3]
    *_, before_the_model, _ = shop.agent.get_state_history(T)
    assert (shop.run(None, before_the_model.config)["messages"][-1].text, len(billing.paid)) == ("Done.", 3)


@pytest.mark.parametrize("saver", [None, False])
def test_a_subagents_reply_does_not_end_the_turn_of_a_run_that_then_fails(shop, billing, saver):
    def research():
        """Ask a colleague."""
        inner = create_agent(ChatModel(script=Model()), middleware=[DeedlogMiddleware(shop.mem, {})])
        return inner.invoke({"messages": ["Any news?"]})["messages"][-1].text

    def fail_at_the_end(told):
        if len(told) == 2:
            raise ConnectionError

    shop.model.plan(ASK, refund(), ("research", {}))
    shop.model.before = fail_at_the_end
    for _ in range(2):
        with pytest.raises(ConnectionError):
            shop.build(shop.refund, research, saver=saver).say()
    assert billing.paid == [4800]


def test_without_a_thread_a_call_is_known_by_the_opening_message_and_the_context(any_shop, billing):
    def fail_after_the_call(told):
        if told:
            raise ConnectionError

    shop = any_shop.build(saver=False)
    shop.model.before = fail_after_the_call
    for customer in ("ann", "ann", "bob"):
        with pytest.raises(ConnectionError):
            shop.say(config={}, context={"customer": customer})
    assert (billing.paid, len(shop.mem.conversations())) == ([4800] * 2, 2)
    shop.model.before = None
    assert [(shop.say(config={}, context={"customer": "ann"}), len(billing.paid))[1] for _ in range(2)] == [2, 3]


def test_without_a_thread_an_approved_call_is_made_when_the_input_comes_again(shop, billing):
    shop.build(saver=False, approval=True).say(config={})
    shop.mem.approve(shop.stop.value["approval_id"], by="lee")
    assert (shop.say(config={})["messages"][-1].text, billing.paid) == ("Done.", [4800])


def test_without_a_thread_rules_with_keys_leave_each_run_a_conversation_of_its_own(shop, billing):
    shop.build(saver=False, key="{order}")
    shop.say(config={}), shop.say(config={})
    assert (billing.paid, len(shop.mem.conversations())) == ([4800], 2)


def test_a_user_who_cannot_be_named_is_an_error_and_not_nobody(shop, billing):
    with pytest.raises(deedlog.InvalidInput, match="needs 'customer'"):
        shop.build(options={"user": lambda config: config["configurable"]["customer"]}).say()
    assert (billing.paid, stored(shop)) == ([], [])
    with pytest.raises(deedlog.InvalidInput, match="give `user` to DeedlogSaver"):
        shop.build(options={"user": "ann"}, saver=DeedlogSaver(shop.mem)).say()


@pytest.mark.slow
def test_the_example_runs_and_pays_once(tmp_path):
    example = Path(__file__).parents[3] / "examples/langchain_agent.py"
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("Billing pays")) == (0, "", 1)
    assert "Billing pays 3000" in done.stdout and "was not done again" in done.stdout
