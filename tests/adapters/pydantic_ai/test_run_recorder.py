"""With only the capability, a conversation reaches deedlog once, and recall and contexts can read it."""

import asyncio
import contextvars
import json

import pytest
from pydantic_ai import BinaryImage, ModelRetry, Tool, ToolReturn, capture_run_messages
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelRequest, ModelResponse, TextPart

from deedlog.adapters.pydantic_ai import DeedlogStore
from deedlog.events import messages
from deedlog.events.limits import MAX_VALUE_BYTES
from tests.adapters.contract.desk import ASK, refund
from tests.adapters.pydantic_ai.shop import CHAT, again
from tests.support.world import raises

WHOLE = [ASK, "call", "Refunded 4800.", "Done."]


def test_the_history_is_recorded_exactly_with_each_runs_usage(shop):
    agent = shop.agent(agent={"instructions": "Be brief."})
    first = agent.run_sync(ASK, **CHAT)
    last = again(agent, first, "Thanks.")
    assert asyncio.run(DeedlogStore(shop.mem).recorded("chat", scope="ann")) == last.all_messages()
    used = {each.name: (each.calls, each.input_tokens) for each in shop.mem.usage(per="run")}
    assert used == {each.run_id: (each.usage.requests, each.usage.input_tokens) for each in (first, last)}


def test_a_history_from_before_deedlog_is_recorded_once(shop):
    agent, old = shop.agent(), [ModelRequest.user_text_prompt("Hello."), ModelResponse([TextPart("Hi.")])]
    again(agent, agent.run_sync(ASK, message_history=old, **CHAT), "Thanks.")
    assert shop.outline() == ["Hello.", "Hi.", *WHOLE, "Thanks.", "Done."]


@pytest.mark.parametrize("retry", ["prompt", "history"])
def test_a_run_that_fails_is_recorded_and_its_retry_adds_nothing_twice(shop, retry):
    agent, shop.script.before = shop.agent(), lambda told: told and raises(ConnectionError())()
    with capture_run_messages() as history, pytest.raises(ConnectionError):
        agent.run_sync(ASK, **CHAT)
    assert shop.outline() == WHOLE[:3]
    shop.script.before = None
    agent.run_sync(ASK, **CHAT) if retry == "prompt" else agent.run_sync(message_history=history)
    assert ([each.partition("\n")[0] for each in shop.outline()], shop.paid) == (WHOLE, [4800])
    assert shop.mem.conversation("chat").state().messages == 4


def test_a_turn_that_is_recorded_in_the_middle_of_another_doubles_nothing(shop):
    async def interrupting(order: int, cents: int):
        await asyncio.create_task(shop.agent().run("Hello.", **CHAT), context=outside)
        return shop.refund(order, cents)

    outside = contextvars.copy_context()
    shop.agent([Tool(interrupting, name="refund")]).run_sync(ASK, **CHAT)
    assert shop.outline() == [ASK, "Hello.", "Done.", *WHOLE[1:]]


def test_a_history_that_the_application_still_has_brings_back_nothing_that_was_forgotten(shop, sqlite_place):
    shop.script.plan("My aardvark ate it.", refund())
    agent, shop.script.before = shop.agent(), lambda _: raises(ConnectionError())()
    with capture_run_messages() as history, pytest.raises(ConnectionError):
        agent.run_sync("My aardvark ate it.", **CHAT)
    shop.mem.forget(seq=shop.mem.conversation("chat").page().items[0].seq)
    shop.script.before = None
    again(agent, agent.run_sync(message_history=history), "Thanks.")
    assert (shop.outline(), sqlite_place.files_holding("aardvark")) == ([*WHOLE[1:], "Thanks.", "Done."], [])


@pytest.mark.parametrize("odd", [object(), float("nan"), "x" * MAX_VALUE_BYTES], ids=["object", "nan", "large"])
def test_a_message_that_the_log_cannot_hold_does_not_fail_the_run(shop, odd):
    shop.script.plan(ASK, ("look", {}))
    agent = shop.agent([shop.refund, Tool(lambda: ToolReturn("Shipped.", metadata=odd), name="look")])
    assert (agent.run_sync(ASK, **CHAT).output, shop.outline()) == ("Done.", [ASK, "call", "Shipped.", "Done."])


def test_recall_and_a_context_read_what_was_said_and_not_what_the_framework_adds(shop):
    image = BinaryImage(b"\xff" * 30, media_type="image/png")
    shop.script.plan("My kettle leaks.", ("look", {}))
    look = Tool(lambda: ["Under warranty.", image], name="look")
    agent, rejected = shop.agent([shop.refund, look], agent={"system_prompt": "Never mention zebras."}), []

    @agent.output_validator
    def reject_once(output):
        if not rejected:
            rejected.append(output)
            raise ModelRetry("Mention giraffes.")
        return output

    history = agent.run_sync("My kettle leaks.", **CHAT).all_messages()
    assert shop.outline() == ["My kettle leaks.", "call", "Under warranty.", "Done.", "", "Done."]
    assert [each.text for each in shop.mem.recall("kettle zebras giraffes", user="ann").hits][:1] == [
        "My kettle leaks."
    ]
    assert shop.mem.recall("zebras giraffes", user="ann").hits == []
    context = shop.mem.conversation("chat").context(budget=2000)
    assert [each.timestamp for each in ModelMessagesTypeAdapter.validate_python(context.messages)] == [
        each.timestamp for each in history
    ]
    assert context.tokens - 1600 < len(json.dumps(context.messages)) / 4 / 3  # Beside the image.
    assert messages.role(context.messages[2]) == "tool"


def test_a_history_that_begins_another_conversation_is_not_paid_for_again(shop):
    first = (agent := shop.agent()).run_sync(ASK, **CHAT)
    second = again(agent, first, "Thanks.", conversation_id="copy")
    used = {each.name: each.calls for each in shop.mem.usage(per="conversation")}
    assert (used, shop.outline("copy")[:4]) == ({"chat": first.usage.requests, "copy": second.usage.requests}, WHOLE)
