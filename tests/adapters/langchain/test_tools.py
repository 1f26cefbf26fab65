"""Tools of every kind under a rule, beside the middleware and the error handling that LangChain has."""

import asyncio
import operator
import time
from datetime import timedelta
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, StructuredTool, Tool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel, field_validator

import deedlog
from deedlog.adapters.langchain import DeedlogMiddleware
from deedlog.adapters.langgraph import DeedlogSaver, as_tool, finish_open_calls
from deedlog.adapters.langgraph.node_context import NodeContext
from tests.adapters.contract.desk import ASK, Model, refund
from tests.adapters.contract.langchain_driver import ChatModel
from tests.adapters.langchain.conftest import T
from tests.support.postgres import until
from tests.support.world import raises


def statuses(shop):
    return [each.status for each in shop.mem.effects()]


def own_graph(shop, tools):
    def model(state):
        return {"messages": [ChatModel(script=shop.model).invoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_sequence([("open", finish_open_calls(tools)), model]).add_node(tools)
    builder.add_edge(START, "open").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    shop.agent = builder.compile(checkpointer=DeedlogSaver(shop.mem, user="ann"))
    return shop


@pytest.mark.parametrize("place", ["outer", "inner"])
def test_retrying_middleware_does_not_repeat_a_payment(any_shop, billing, place):
    billing.after = raises(TimeoutError())
    any_shop.build(**{place: [ToolRetryMiddleware(initial_delay=0)]}).say()
    until(lambda: statuses(any_shop) != ["started"])  # An attempt that timed out lasts while any pool job may pay.
    assert (any_shop.stop.value["kind"], billing.paid, statuses(any_shop)) == ("waiting", [4800], ["unknown"])
    assert any_shop.stop.value["action_requests"] == []


@pytest.mark.parametrize("how", ["handle_tool_error", "error message", "validation", "ToolNode"])
def test_a_failure_that_langchain_would_turn_into_text_is_unknown(shop, billing, how):
    def refund(order: int, cents: int, id: Annotated[str, InjectedToolCallId]):
        """Refund an order."""
        shop.refund(order, cents)
        if how == "validation":
            Refund(cents=None)
        if how == "error message":
            return ToolMessage("Timed out", status="error", tool_call_id=id)
        raise ToolException("Timed out")

    made = StructuredTool.from_function(refund, handle_tool_error=how != "ToolNode", handle_validation_error=True)
    shop.build(made)
    (own_graph(shop, shop.middleware.tool_node([made], handle_tool_errors=True)) if how == "ToolNode" else shop).say()
    assert (shop.stop.value["kind"], billing.paid, statuses(shop)) == ("waiting", [4800], ["unknown"])


class Refund(BaseModel):
    order: int = 1
    cents: int

    @field_validator("cents")
    @classmethod
    def is_even(cls, cents):
        assert cents % 2 == 0, "must be even"
        return cents


def test_arguments_are_held_to_the_tools_own_schema_before_anyone_is_asked(shop, billing):
    shop.build(tool("refund", args_schema=Refund)(shop.refund), approval=lambda cents, **_: cents > 100)
    shop.model.plan(ASK, refund(cents=4801), ("refund", {"cents": "100", "why": "x"}), refund(1, 100))
    shop.say()
    assert ("must be even" in shop.model.told[0], "not done again" in shop.model.told[2]) == (True, True)
    assert [(each.arguments, each.result) for each in shop.mem.effects()] == [
        ({"order": 1, "cents": 100}, {"id": "re_1"})
    ]


def test_tools_with_a_json_schema_a_lone_input_or_only_a_coroutine(in_memory):
    async def slow(text: str):
        """Send."""
        sent.append(text)

    sent, model = [], Model()
    schema = {"type": "object", "properties": {"text": {"type": "string"}, "more": True}}
    tools = [
        StructuredTool(name="json", description="Send.", args_schema=schema, func=lambda text: sent.append(text)),
        Tool("lone", sent.append, "Send."),
        slow,
    ]
    calls = [
        (name, {"__arg1" if name == "lone" else "text": text}) for name in ("json", "lone", "slow") for text in "aab"
    ]
    model.plan(ASK, *calls)
    middleware = DeedlogMiddleware(in_memory, dict.fromkeys(("json", "lone", "slow"), deedlog.Rule()))
    asyncio.run(create_agent(ChatModel(script=model), tools, middleware=[middleware]).ainvoke({"messages": [ASK]}, T))
    assert "".join(sent) == "ababab"


class State(AgentState):
    payee: str
    total: Annotated[int, operator.add]


def test_injected_state_and_arguments_reach_the_tool_and_not_the_log(shop):
    def refund(
        order: int,
        cents: int,
        to: Annotated[str, InjectedState("payee")],
        db: Annotated[object, InjectedToolArg] = None,
    ):
        """Refund an order."""
        return to

    shop.build(refund, agent={"state_schema": State}).model.plan(ASK, ("refund", {"order": 1, "cents": 2, "to": "x"}))
    shop.run({"messages": [ASK], "payee": "kim"})
    assert (shop.model.told, shop.mem.effects()[0].arguments) == (["kim"], {"order": 1, "cents": 2})


def test_a_commands_update_is_applied_once_also_if_its_step_was_lost(shop, billing):
    def refund(order: int, cents: int, id: Annotated[str, InjectedToolCallId]):
        """Refund an order."""
        return Command(
            update={"total": cents, "messages": [ToolMessage(shop.refund(order, cents)["id"], tool_call_id=id)]}
        )

    shop.build(refund, key="{order}", agent={"state_schema": State}).model.plan(ASK, *shop.model.plans[ASK] * 2)
    assert (shop.say()["total"], "not done again" in shop.model.told[1]) == (4800, True)
    asking = [each for each in shop.agent.get_state_history(T) if each.next == ("model",)][-1]
    assert shop.run(None, asking.config)["total"] == 4800  # The model is asked again, as after a crash.
    assert (shop.say()["total"], shop.model.told[-1][:4], billing.paid) == (4800, "re_1", [4800])


def test_an_artifact_comes_back_with_a_replay_and_nothing_else_is_rebuilt_as_an_object(shop):
    @tool(response_format="content_and_artifact")
    def refund(order: int, cents: int):
        """Refund an order."""
        return [{"type": "text", "text": "Paid."}], {"receipt": b"%PDF", "by": timedelta(days=2)}

    shop.build(refund, key="{order}").say()
    first, again = (each for each in shop.say()["messages"] if isinstance(each, ToolMessage))
    assert first.artifact == again.artifact == {"receipt": b"%PDF", "by": timedelta(days=2)}
    assert (len(first.content), "not done again" in again.content[1]["text"], first.id != again.id) == (1, True, True)

    forged = shop.mem.effects()[0].result
    forged["langchain"]["turn"] = "other"
    shop.billing.after = raises(TimeoutError())
    shop.build(key="{order}-2").say()
    shop.mem.settle("1842-2", performed=True, result=forged, by="lee", reason="Seen.")
    assert shop.run(None)["messages"][-2].artifact is None


@pytest.mark.parametrize("approval", [False, True])
def test_a_tool_that_asks_its_own_questions_gets_the_answers_and_acts_once(any_shop, billing, approval):
    def refund(order: int, cents: int):
        """Refund an order."""
        return shop.refund(order, interrupt("How much?") + interrupt("And for postage?"))

    (shop := any_shop).build(refund, approval=approval).say()
    if approval:
        shop.answer("approve")
    assert (shop.stop.value, statuses(shop)) == ("How much?", ["failed"])
    assert (shop.run(Command(resume=100)), shop.stop.value)[1] == "And for postage?"
    shop.run(Command(resume=5)), shop.run(Command(resume=5))
    assert (shop.stop, billing.paid, statuses(shop)) == (None, [105], ["succeeded"])


@pytest.mark.parametrize("is_ours", [False, True])
@pytest.mark.parametrize("is_in_console", [False, True])
def test_a_tools_question_is_not_answered_by_what_ended_an_earlier_wait(any_shop, is_ours, is_in_console):
    answers, no = [], {"decisions": [{"type": "reject"}]}

    def refund(order: int, cents: int):
        """Refund an order."""
        answers.extend([interrupt("Sure?"), interrupt("Quite sure?")])

    shop = any_shop.build(refund, approval=True, saver=DeedlogSaver(any_shop.mem) if is_ours else None)
    shop.say(), shop.run(Command(resume="Yes."))
    if is_in_console:
        shop.mem.approve(shop.stop.value["approval_id"], by="lee"), shop.run(Command(resume=True))
    else:
        shop.answer("approve")
    assert (shop.run(None), shop.stop.value)[1] == "Sure?"
    shop.run(Command(resume=no)), shop.run(Command(resume={shop.stop.id: "No."}))
    assert (shop.stop, answers) == (None, [no, "No."])


@pytest.mark.parametrize("saver", [None, False])
@pytest.mark.parametrize("ending", ["return_direct", "response_format"])
def test_a_turn_that_ends_in_a_result_is_over(any_shop, billing, saver, ending):
    class Answer(BaseModel):
        text: str

    if ending == "return_direct":
        shop = any_shop.build(tool(return_direct=True)(any_shop.refund), saver=saver)
    else:
        shop = any_shop.build(saver=saver, agent={"response_format": Answer})
        shop.model.plan(ASK, refund(), refund(), ("Answer", {"text": "Paid."}))
    assert [(shop.say(), len(billing.paid))[1] for _ in range(3)] == [1, 2, 3]


def test_a_direct_result_beside_another_does_not_end_the_turn(shop, billing):
    def look_up():
        """Say where an order is."""

    shop.build(tool(return_direct=True)(shop.refund), look_up).model.plan(ASK, [refund(), ("look_up", {})], refund())
    assert (shop.say(), billing.paid)[1] == [4800]


def test_a_slow_call_does_not_stop_the_one_beside_it(any_shop, billing):
    billing.after = lambda: time.sleep(0.1)
    any_shop.build(wait=timedelta(0)).model.plan(ASK, [refund(1, 1), refund(2, 2)])
    assert (any_shop.say()["messages"][-1].text, sorted(billing.paid)) == ("Done.", [1, 2])


@pytest.mark.parametrize("place", ["outer", "inner"])
@pytest.mark.parametrize("keep", [1, 3])
def test_summarizing_neither_begins_a_turn_nor_joins_two(shop, billing, place, keep):
    summaries = SummarizationMiddleware(
        FakeListChatModel(responses=["One.", "Two.", "Three."]), trigger=("messages", 3), keep=("messages", keep)
    )
    moves = iter([*([[refund()]] * 3 + [[]]) * 3])

    def answer(history):
        Model.answer(planned := Model(), history)
        planned.plan(ASK, *filter(None, [next(moves)]))
        return planned.answer([{"role": "user", "content": ASK}])

    shop.model.answer = answer
    shop.build(**{place: [summaries]})
    for turn in (1, 2, 3):
        assert ("summary" in shop.say()["messages"][0].text, billing.paid) == (True, [4800] * turn)
    assert [each["role"] for each in shop.mem.conversation("chat").messages()] == [
        *("user", *("assistant", "tool") * 3, "assistant")
    ] * 3


def test_an_approved_call_goes_through_the_other_middleware_when_the_user_writes_again(any_shop, billing):
    @wrap_tool_call
    def halve(request, handler):
        return handler(request.override(tool_call=request.tool_call | {"args": {"order": 1, "cents": 2400}}))

    async def ahalve(_, request, handler):
        return await halve.wrap_tool_call(request, handler)

    type(halve).awrap_tool_call = ahalve
    shop = any_shop.build(outer=[halve], approval=True)
    shop.say(), shop.mem.approve(shop.stop.value["approval_id"], by="lee")
    kinds = [each.type for each in shop.say("Any news?")["messages"]]
    assert (kinds, billing.paid) == (["human", "ai", "tool", "human", "ai"], [2400])
    shop.say(), shop.say("Never mind.")
    assert [each.status for each in shop.mem.approvals(None)] == ["granted", "withdrawn"]


@pytest.mark.parametrize("kind", ["rule", "effect"])
def test_a_graph_of_ones_own_waits_edits_and_lets_the_user_write_again(any_shop, billing, kind):
    shop, approval = any_shop, deedlog.Approval(editable=["cents"])
    effect = as_tool(shop.mem, billing.refund(approval=approval))
    tools = (
        ToolNode([effect]) if kind == "effect" else shop.build(approval=approval).middleware.tool_node([shop.refund])
    )
    own_graph(shop, tools).model.plan(ASK, [refund(1, 100), refund(2, 200), ("look_up", {})])
    shop.say()
    first, second = (each["approval_id"] for each in shop.stop.value["action_requests"])
    shop.run(Command(resume={"approval_id": first, "approved": True, "by": "lee", "arguments": {"cents": 50}}))
    assert (shop.stop.value["approval_id"], billing.paid) == (second, [50])
    kinds = [each.type for each in shop.say("Never mind the second.")["messages"]]
    assert (kinds, shop.mem.approval(second).status) == (["human", "ai", *["tool"] * 3, "human", "ai"], "withdrawn")
    assert ('{"cents": 50}' in shop.model.told[0], billing.paid, shop.mem.effects()[0].user) == (True, [50], "ann")


def test_the_middleware_finishes_an_effects_open_call_too(shop, billing):
    effect = as_tool(shop.mem, billing.refund(approval=True))
    middleware = DeedlogMiddleware(shop.mem, {})
    shop.agent = create_agent(
        ChatModel(script=shop.model), [effect], middleware=[middleware], checkpointer=InMemorySaver()
    )
    shop.say(), shop.mem.approve(shop.stop.value["approval_id"], by="lee")
    assert (shop.say("Any news?")["messages"][-1].text, billing.paid) == ("Done.", [4800])
    with pytest.raises(deedlog.InvalidInput, match="an effect already"):
        DeedlogMiddleware(shop.mem, {"refund": deedlog.Rule()}, tools=[effect])


def test_a_subagents_calls_belong_to_the_users_turn(shop, billing):
    inner, outer = shop.build(saver=False).agent.copy({"checkpointer": None}), Model()

    def delegate(task: str):
        """Hand a task on."""
        return inner.invoke({"messages": [task]})["messages"][-1].text

    shop.model.plan("Refund it.", refund())
    outer.plan(ASK, ("delegate", {"task": ASK}), ("delegate", {"task": "Refund it."}))
    shop.agent = create_agent(ChatModel(script=outer), [delegate], checkpointer=InMemorySaver())
    assert [(shop.say(), billing.paid)[1] for _ in range(2)] == [[4800], [4800, 4800]]


def test_rules_are_checked_as_soon_as_the_tools_are_known(shop, billing):
    @wrap_model_call
    def hide(request, handler):
        return handler(request.override(tools=[]))

    class Supply(AgentMiddleware):
        def __init__(self, supplied):
            self.supplied = supplied

        def wrap_model_call(self, request, handler):
            return handler(request.override(tools=self.supplied))

        def wrap_tool_call(self, request, handler):
            return handler(request.override(tool=self.supplied[0]))

    misspelt = {"refnud": deedlog.Rule()}
    for early in (
        lambda: DeedlogMiddleware(shop.mem, misspelt, tools=[shop.refund]),
        lambda: DeedlogMiddleware(shop.mem, misspelt).tool_node([shop.refund]),
        lambda: create_agent(ChatModel(script=None), [shop.refund], middleware=[DeedlogMiddleware(shop.mem, misspelt)]),
        lambda: shop.build(tool("pay")(shop.refund), outer=[hide]),
        lambda: shop.build(tool("pay")(shop.refund), outer=[Supply([])]).say("Hello."),
    ):
        with pytest.raises(deedlog.InvalidInput, match="no such tool"):
            early()
    shop.build(outer=[hide], key="first").say()
    shop.build(tool("pay")(shop.refund), outer=[Supply([tool(shop.refund)])], key="second").say()
    assert (billing.paid, statuses(shop)) == ([4800] * 2, ["succeeded"] * 2)


def test_a_store_that_fails_before_the_call_stops_the_graph_and_tells_the_model_nothing(shop, billing, monkeypatch):
    own_graph(shop, shop.build().middleware.tool_node([shop.refund], handle_tool_errors=True))
    with monkeypatch.context() as patched:
        patched.setattr(NodeContext, "user", lambda _: raises(deedlog.StoreUnavailable("It is locked."))())
        assert (shop.say(), shop.stop.value["kind"], shop.model.told)[1:] == ("waiting", [])
    assert (shop.run(None)["messages"][-1].text, billing.paid) == ("Done.", [4800])


def test_a_tool_that_calls_another_through_its_runtime_keeps_to_the_rule(shop, billing):
    def dispatch(name: str, runtime: ToolRuntime):
        """Call a tool by its name."""
        found = next(each for each in runtime.tools if each.name == name)
        return [found.invoke({"order": 1, "cents": 100})["id"] for _ in range(2)]

    shop.build(shop.refund, dispatch).model.plan(ASK, ("dispatch", {"name": "refund"}))
    assert (shop.say()["messages"][-2].content, billing.paid) == ('["re_1", "re_1"]', [100])


@pytest.mark.parametrize("more", [[], ["And now?"]])
def test_a_call_that_only_the_input_holds_is_not_run(shop, billing, more):
    def look_up():
        """Say where an order is."""
        billing.pay("none")

    calls = [{"id": name, "name": name, "args": {"order": 1, "cents": 1}} for name in ("refund", "look_up")]
    shop.build(shop.refund, look_up).run({"messages": ["Hello.", AIMessage("", tool_calls=calls), *more]})
    assert (shop.result["messages"][-1].text, billing.paid) == ("Done.", [])
