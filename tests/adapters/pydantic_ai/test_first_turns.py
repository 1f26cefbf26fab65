"""Runs that are given a conversation's id and no history."""

import pytest
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tests.adapters.pydantic_ai.shop import CHAT, Shop, again, waits


@pytest.fixture
def shop(mem):
    return Shop(mem)


def pay_when_asked(history, _):
    asks = getattr(history[-1].parts[-1], "content", None) == "Pay."
    return ModelResponse([ToolCallPart("refund", {"order": 1, "cents": 5}) if asks else TextPart("Done.")])


def test_a_prompt_that_comes_again_is_new_after_another_or_after_ten_minutes(shop, clock):
    agent, counts = shop.agent(model=FunctionModel(pay_when_asked)), []
    for minutes, prompt in (
        (0, "Pay."),
        (6, "Pay."),
        (6, "Pay."),
        (0, "Pay."),
        (0, "Hello."),
        (0, "Pay."),
        (0, "Pay."),
    ):
        clock.advance(minutes=minutes)
        agent.run_sync(prompt, **CHAT)
        counts.append(len(shop.paid))
    assert counts == [1, 1, 2, 2, 2, 3, 3]


def test_a_prompt_that_was_never_answered_is_a_retry_however_late_it_comes(shop, clock):
    def fail_after_paying(history, info):
        if len(history) > 1:
            raise ConnectionError
        return pay_when_asked(history, info)

    agent = shop.agent(model=FunctionModel(pay_when_asked))
    agent.run_sync("Pay.", **CHAT), clock.advance(days=1)
    with pytest.raises(ConnectionError):
        agent.run_sync("Pay.", model=FunctionModel(fail_after_paying), **CHAT)
    agent.run_sync("Hello.", **CHAT), clock.advance(days=1), agent.run_sync("Pay.", **CHAT)
    assert shop.paid == [5, 5]


def test_a_turn_that_waited_for_approval_ends_too_and_its_history_stays_in_it(shop, clock):
    agent = shop.agent(model=FunctionModel(pay_when_asked), approval=True)
    for day in (1, 2, 3):
        waiting = agent.run_sync("Pay.", **CHAT)
        assert waits(waiting)
        shop.approve(), again(agent, waiting), clock.advance(days=1), again(agent, waiting)
        assert len(shop.paid) == day
