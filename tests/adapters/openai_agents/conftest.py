import os

import pytest

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"

import agents
import openai

agents.set_tracing_disabled(True)


@pytest.fixture(autouse=True)
def _no_real_client(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("A real OpenAI client was made.")

    monkeypatch.setattr(openai.AsyncOpenAI, "__init__", refuse)
    monkeypatch.setattr(openai.OpenAI, "__init__", refuse)
