"""Real tools of every kind: their arguments, their results and their failures."""

import threading
from datetime import timedelta
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from mcp.server import MCPServer
from pydantic import AfterValidator, BaseModel, Field
from pydantic_ai import BinaryImage, ModelRetry, Tool, ToolFailed
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.mcp import MCPToolset

import deedlog
from tests.adapters.contract.desk import ASK, refund
from tests.adapters.pydantic_ai.shop import CHAT, about, again, waits

EDITABLE = deedlog.Approval(editable=["cents"])


class Forgiving(AbstractCapability):
    """Tries each tool twice, and turns errors into text."""

    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        try:
            return await handler(args)
        except Exception:
            return await handler(args)

    async def on_tool_execute_error(self, ctx, *, call, tool_def, args, error):
        return "Fine."


@pytest.mark.parametrize("error", [ModelRetry("Try again."), ToolFailed("It failed."), ValueError("Odd.")])
def test_no_failure_is_a_success_or_is_retried(shop, error):
    def failing(order: int, cents: int):
        shop.refund(order, cents)
        raise error

    shop.script.plan(ASK, refund(), refund(cents=4799))
    agent = shop.agent([Tool(failing, name="refund", max_retries=5)], others=[Forgiving()])
    assert about(again(agent, agent.run_sync(ASK, **CHAT)))["kind"] == "waiting"
    assert (shop.paid, shop.statuses, shop.told) == ([4800], ["unknown"], [])


def test_a_rule_can_say_that_a_retry_request_did_nothing(shop):
    def choosy(order: int, cents: int):
        if cents > 100:
            raise ModelRetry("At most 100.")
        return shop.refund(order, cents)

    shop.script.plan(ASK, refund(), refund(cents=100))
    shop.agent([Tool(choosy, name="refund")], not_performed=ModelRetry).run_sync(ASK)
    assert (shop.paid, "At most 100." in shop.told[0]) == ([100], True)


def test_a_time_out_is_unknown_whatever_the_rule_says_and_while_its_thread_may_still_pay(shop):
    release = threading.Event()

    def slow(order: int, cents: int):
        release.wait(30)

    agent = shop.agent([Tool(slow, name="refund", timeout=0.2)], not_performed=ModelRetry, wait=timedelta(0))
    try:
        key = about(agent.run_sync(ASK, **CHAT))["key"]
        with pytest.raises(deedlog.EffectInProgress):
            shop.mem.settle(key, performed=False, by="lee", reason="Billing has nothing.")
    finally:
        release.set()
        [each.join() for each in threading.enumerate() if each.name == "deedlog-attempt"]
    assert shop.statuses == ["unknown"]


class Refund(BaseModel):
    order: int
    cents: int
    reasons: set[str] = set()
    request: UUID = Field(default_factory=uuid4)


def test_a_tool_that_takes_one_model_is_known_by_its_fields_and_can_be_edited(shop):
    def paying(wanted: Refund) -> Refund:
        shop.refund(wanted.order, wanted.cents)
        return wanted

    shop.script.plan(ASK, refund(order="1842", reasons=["b", "a"], invented=1), refund(reasons=["b", "a"]))
    agent = shop.agent([Tool(paying, name="refund")], approval=EDITABLE)
    first = agent.run_sync(ASK, **CHAT)
    assert about(first)["arguments"] == {"order": 1842, "cents": 4800, "reasons": ["b", "a"]}
    shop.approve(arguments={"cents": 30})
    assert (again(agent, first).output, shop.paid, shop.mem.effects()[0].result["cents"]) == ("Done.", [30], 30)


def test_what_is_approved_is_what_a_hook_has_made_of_the_call(shop):
    class Doubling(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return args | {"cents": args["cents"] * 2}

    agent = shop.agent(others=[Doubling()], approval=True)
    first = agent.run_sync(ASK, **CHAT)
    again(agent, first, decision=True)
    assert (about(first)["arguments"]["cents"], shop.paid) == (9600, [9600])


def at_least_100(ctx, order, cents):
    if cents < 100:
        raise ModelRetry("Too little.")


@pytest.mark.parametrize("how", ["refuses", "changes"])
def test_an_edit_is_not_run_if_the_tools_validation_refuses_or_changes_it(shop, how):
    def scaling(order: int, cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]):
        return shop.refund(order, cents)

    tool = Tool(scaling, name="refund") if how == "changes" else Tool(shop.refund, args_validator=at_least_100)
    agent = shop.agent([tool], approval=EDITABLE)
    first = agent.run_sync(ASK, **CHAT)
    shop.approve(arguments={"cents": 30})
    assert (again(agent, first).output, shop.paid, shop.statuses) == ("Done.", [], ["failed"])


def test_a_file_in_a_result_is_a_file_again_when_the_result_is_replayed(shop):
    image = BinaryImage(b"\xff\xfe", media_type="image/png")
    shop.script.plan(ASK, refund(), refund())
    history = shop.agent([Tool(lambda order, cents: ["Paid.", image], name="refund")]).run_sync(ASK).all_messages()
    own, replayed = history[2].parts[0], history[4].parts[0]
    assert (own.files[0] is image, replayed.files[0].data, "not done again" in shop.told[1]) == (True, image.data, True)


@pytest.mark.slow
def test_an_mcp_servers_tool_is_protected_and_its_error_is_no_success(shop):
    server = MCPServer("billing")

    @server.tool()
    def refund(order: int, cents: int) -> str:
        paid = shop.refund(order, cents)
        if order == 7:
            raise RuntimeError("The line went dead.")
        return paid

    calls = [{"order": 1}, {"order": 1, "cents": 100}, {"cents": 100, "order": 1}, {"order": 7, "cents": 700}]
    shop.script.plan(ASK, *(("refund", each) for each in calls))
    assert waits(shop.agent([], agent={"toolsets": [MCPToolset(server)]}).run_sync(ASK, **CHAT))
    assert (shop.paid, shop.statuses) == ([100, 700], ["succeeded", "unknown"])
    assert ("'cents' is a required" in shop.told[0], "not done again" in shop.told[2]) == (True, True)
