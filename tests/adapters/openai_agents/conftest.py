import os

import pytest

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"

import agents
import openai

from deedlog.adapters.openai_agents import DeedlogSession
from tests.adapters.openai_agents import shop as shops

agents.set_tracing_disabled(True)


@pytest.fixture(autouse=True)
def _no_real_client(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("A real OpenAI client was made.")

    monkeypatch.setattr(openai.AsyncOpenAI, "__init__", refuse)
    monkeypatch.setattr(openai.OpenAI, "__init__", refuse)


@pytest.fixture
def shop():
    return shops.Shop()


@pytest.fixture(params=[shops.run, shops.run_streamed])
def go(request):
    return request.param


@pytest.fixture(params=["deedlog", "sqlite", "none"])
def session(request, one_store):
    made = {"deedlog": lambda: DeedlogSession(one_store, "s", user="kim"), "sqlite": lambda: agents.SQLiteSession("s")}
    yield (found := made.get(request.param, lambda: None)())
    getattr(found, "close", lambda: None)()
