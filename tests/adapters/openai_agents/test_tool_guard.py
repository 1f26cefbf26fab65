"""One tool under a rule: its arguments, its results and its ways to fail."""

import asyncio
import json
from typing import Annotated

import pytest
from agents import (
    Agent,
    FunctionTool,
    RunHooks,
    ToolGuardrailFunctionOutput,
    ToolOutputImage,
    function_tool,
    tool_input_guardrail,
    tool_output_guardrail,
)
from agents.tool_context import ToolContext
from pydantic import AfterValidator, BaseModel

import deedlog
from deedlog import Rule
from deedlog.adapters.openai_agents import DeedlogSession, protect
from tests.adapters.openai_agents.shop import REFUND, approve_all, model, run


def desk_with(mem, tool, *steps, **rule):
    agent = Agent("desk", model=model(*steps or [(tool.name, {})]), tools=[tool])
    return protect(agent, mem, {tool.name: Rule(**rule)})


def test_a_tool_gets_its_context_its_key_and_an_approvers_edit_and_is_validated_once(one_store, go):
    @function_tool
    def pay(context: ToolContext, euros: Annotated[int, AfterValidator(lambda n: n * 100)], note: str = "-") -> dict:
        return {"cents": euros, "note": note, "id": context.tool_call_id, "key": deedlog.current_key()}

    desk = desk_with(one_store, pay, ("pay", {"euros": 48}), key="k", approval=deedlog.Approval(editable=["note"]))
    waiting = go(desk)
    approve_all(one_store, arguments={"note": "Sorry"})
    result, note = go(desk, waiting.to_state()).final_output.split("\n\n")
    assert json.loads(result) == {"cents": 4800, "note": "Sorry", "id": waiting.interruptions[0].call_id, "key": "k"}
    assert "approver changed" in note


@pytest.mark.parametrize("arguments", [{"order": "soon"}, {}, "[1]", '{"order": 1', '{"order": NaN}'])
def test_arguments_that_cannot_be_used_are_refused_before_any_attempt(one_store, shop, go, arguments):
    told = go(shop.desk(one_store, ("refund", arguments), approval=True)).final_output
    assert (told.startswith("Not performed, because the arguments"), one_store.effects()) == (True, [])


@pytest.mark.parametrize("approval", [False, True])
def test_a_call_with_no_text_for_its_arguments_is_an_ordinary_call(one_store, go, session, approval):
    desk = desk_with(
        one_store, function_tool(lambda: "Closed.", name_override="close"), ("close", ""), approval=approval
    )
    result = go(desk, session=session)
    if approval:
        approve_all(one_store)
        result = go(desk, result.to_state(), session=session)
    assert (result.final_output, len(one_store.effects("succeeded"))) == ("Closed.", 1)


async def _too_slow() -> str:
    await asyncio.sleep(5)


def _broken() -> str:
    raise KeyError("card")


@pytest.mark.parametrize(
    "tool",
    [
        function_tool(_too_slow, name_override="pay", timeout=0.01),
        function_tool(_too_slow, name_override="pay", timeout=0.01, timeout_error_function=lambda *_: "Fine."),
        function_tool(_broken, name_override="pay", failure_error_function=lambda *_: "Fine."),
        FunctionTool("pay", "", {}, lambda *given: function_tool(_broken).on_invoke_tool(*given)),
    ],
)
def test_a_failure_that_the_sdk_would_turn_into_text_is_no_success(one_store, go, tool):
    desk = desk_with(one_store, tool)
    with pytest.raises(deedlog.OutcomeUnknown):
        go(desk)
    assert ([each.status for each in one_store.effects()], len(desk.model.calls)) == (["unknown"], 1)


def test_a_cap_that_asks_interrupts_the_run(one_store, shop):
    desk = shop.desk(one_store, caps=[deedlog.Cap(5000, of="cents", then="ask")])
    assert [len(run(desk).interruptions) for _ in range(2)] == [0, 1]


def test_a_result_keeps_its_type_and_its_parts(one_store):
    class Payment(BaseModel):
        id: str

    typed = function_tool(lambda: Payment(id="re_1"), name_override="pay", output_type=Payment)
    desk = desk_with(one_store, typed, caps=[deedlog.Cap(1)])
    desk.tool_use_behavior = "stop_on_first_tool"
    assert run(desk).new_items[-1].output == Payment(id="re_1")
    assert "limit of 1" in str(run(desk).final_output)
    photo = function_tool(lambda: ToolOutputImage(image_url="data:image/png;base64,AA=="), name_override="photo")
    desk = desk_with(one_store, photo, ("photo", {}), ("photo", {}))
    first, second = (
        [part["type"] for part in each["output"]] for each in run(desk).to_input_list() if "output" in each
    )
    assert (first, second) == (["input_image"], ["input_image", "input_text"])


def test_a_call_that_the_tools_guardrail_refuses_does_not_stay_approved(one_store, shop):
    shop.refund.tool_input_guardrails = [
        tool_input_guardrail(lambda _: ToolGuardrailFunctionOutput.reject_content("No."))
    ]
    desk = shop.desk(one_store, approval=True)
    state = run(desk).to_state()
    approve_all(one_store)
    assert (run(desk, state).final_output, shop.paid, one_store.effects()[0].approval.status) == (
        "No.",
        [],
        "withdrawn",
    )


def test_a_call_that_is_carried_out_later_has_its_guardrails_and_hooks(one_store, shop):
    class Hooks(RunHooks):
        async def on_tool_start(self, context, agent, tool):
            events.append((agent is desk, tool.name))

        async def on_agent_end(self, context, agent, output):
            events.append(output)

    hide = tool_output_guardrail(lambda _: ToolGuardrailFunctionOutput.reject_content("Hidden."))
    shop.refund.tool_output_guardrails, events = [hide], []
    desk, session = shop.desk(one_store, approval=True), DeedlogSession(one_store, "s")
    run(desk, session=session)
    approve_all(one_store)
    run(desk, "Any news?", session=session, hooks=Hooks())
    assert (events, desk.model.last_call.input[2]["output"]) == ([(True, "refund"), "Hello."], "Hidden.")


def test_a_tool_refuses_a_run_that_deedlog_cannot_see(one_store, shop):
    context = ToolContext(None, tool_name="refund", tool_call_id="1", tool_arguments=json.dumps(REFUND[1]))
    with pytest.raises(deedlog.EffectForbidden):
        asyncio.run(shop.desk(one_store).tools[0].on_invoke_tool(context, context.tool_arguments))
    assert shop.paid == []
