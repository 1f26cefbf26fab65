"""Through either framework, an effect gets the arguments that the model gave, or is not performed."""

import asyncio
import json
from decimal import Decimal
from typing import Annotated
from uuid import uuid4

import pytest
from agents import set_tracing_disabled
from pydantic import BaseModel, Field, SecretStr

import deedlog
from deedlog.adapters.langgraph import as_tool
from deedlog.adapters.openai_agents import effect_tool
from tests.adapters.langgraph.graphs import T
from tests.adapters.openai_agents.scripts import agent, go

set_tracing_disabled(True)
declared = deedlog.effect(deedlog.Provider("billing"), key="order-{order}", name="pay")


class Payee(BaseModel):
    name: str


class Login(BaseModel):
    pin: SecretStr


@pytest.fixture(params=["langgraph", "openai"])
def told(request, in_memory):
    def call(effect, **given):
        if request.param == "langgraph":
            return as_tool(in_memory, effect).invoke({"type": "tool_call", "id": "1", "args": given}, T).content
        return go(in_memory, agent([effect], ("pay", given)), "Go", str(in_memory.head)).final_output

    return call


def test_a_field_is_an_argument_and_its_default_is_a_value(told):
    @declared
    def pay(order: int, cents: int = Field(100, le=5000, alias="sum"), tags: list = Field(default_factory=list)):  # noqa: B008
        return [cents, tags]

    assert json.loads(told(pay, order=1, cents=4800)) == [4800, []]
    assert json.loads(told(pay, order=2)) == [100, []]
    assert json.loads(told(pay, order=4, sum=7)) == [7, []]
    assert told(pay, order=3, cents=5001).startswith("Not performed")


def test_no_argument_is_swallowed_for_its_name(told):
    @declared
    def pay(order: int, price: Decimal, config: str = "a", run_manager: str = "b", callbacks: str = "c"):
        return " ".join([price, config, run_manager, callbacks])

    given = {"price": "4.80", "config": "x", "run_manager": "y", "callbacks": "z"}
    assert told(pay, order=1, **given) == "4.80 x y z"


def test_an_argument_that_would_be_lost_stops_the_call(in_memory, told):
    @declared
    def pay(order: int, to: Payee | None = None, rate: float | None = None, client=asyncio):
        return "paid"

    for given in ({"client": "other"}, {"to": {"name": "Kim", "iban": "DE02"}}, {"rate": "nan"}):
        assert (told(pay, order=1, **given)[:13], in_memory.effects()) == ("Not performed", [])


def secret(order: int, pin: SecretStr): ...
def nested_secret(order: int, logins: list[Login]): ...
def open_ended(order: int, **extra): ...
def unordered(order: int, payees: set[str]): ...
def changing(order: int, nonce: Annotated[str, Field(default_factory=lambda: uuid4().hex)]): ...
def private(order: int, _cents: int = 1): ...


def test_parameters_that_cannot_be_passed_faithfully_are_refused_at_once(in_memory):
    for function in (secret, nested_secret, open_ended, unordered, changing, private):
        for make in (effect_tool, lambda effect: as_tool(in_memory, effect)):
            with pytest.raises(deedlog.InvalidInput, match="pay"):
                make(declared(function))


def test_a_rule_that_fails_later_does_not_deny_what_was_paid(told):
    limits = {1: 5000}

    @deedlog.effect(deedlog.Provider("billing"), key="order-{order}", approval=lambda order: limits[order] < 0)
    def pay(order: int):
        del limits[order]
        return "paid"

    assert [told(pay, order=1).partition("\n")[0] for _ in range(2)] == ["paid", "paid"]
