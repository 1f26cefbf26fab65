"""The drill on the agents other than the plain one, whose own drill has every variation."""

import pytest

from deedlog.testing.northstar import cases, comparison, entry
from tests.support.processes import command
from tests.testing.cards import not_passed, trials

pytestmark = pytest.mark.slow


def drilled(monkeypatch, framework, *wanted, only=""):
    every = cases.trials
    monkeypatch.setattr(cases, "trials", lambda *given: (t for t in every(*given) if any(w in t.name for w in wanted)))
    workflow, version = entry.agent_on(framework)
    return entry.run(None, only=only, repeat=1, workflow=workflow, framework=version)


def test_plain_tools_under_rules_are_refunded_once_where_langchain_alone_refunds_twice(monkeypatch):
    result = drilled(monkeypatch, "langchain", "ignores keys", "amount edited")
    assert (not_passed(result), list(result.cards), result.ok) == ({}, list("ABCDEF"), True)
    assert [trial["killed"] is not None for trial in trials(result).values()] == [True] * 7
    assert "amount_edited" in [each["item"] for each in result.cards["C"]["not_tried"]]

    without = list(comparison.run(entry.unprotected_agent_on("langchain"), "DE", 1))
    assert [(each.refunds, each.ok) for each in without] == [(2, False), (1, True), (1, True), (1, True)]
    assert comparison.table(without[:1], result).split()[-4:] == ["2", "fail", "1", "pass"]


@pytest.mark.parametrize(
    ("framework", "only", "count"), [("pydantic-ai", "", 7), ("gateway", "", 7), ("openai-agents", "D", 1)]
)
def test_a_protected_agent_is_refunded_once_where_it_alone_refunds_twice(monkeypatch, framework, only, count):
    result = drilled(monkeypatch, framework, "ignores keys", only=only)
    assert (not_passed(result), len(trials(result)), result.ok) == ({}, count, True)
    without = comparison.run(entry.unprotected_agent_on(framework), "D", 1)
    assert next(without).refunds == 2


@pytest.mark.parametrize("framework", ["langgraph", "openai-agents-session"])
def test_an_agent_with_declared_effects_passes_every_case(monkeypatch, framework):
    result = drilled(monkeypatch, framework, "ignores keys", "amount edited")
    assert (not_passed(result), list(result.cards), result.ok) == ({}, list("ABCDEF"), True)
    assert [trial["killed"] is not None for trial in trials(result).values()] == [True] * 8


def test_workers_that_race_to_recover_refund_once(monkeypatch):
    result = drilled(monkeypatch, "worker", "two workers")
    assert (not_passed(result), len(trials(result)), result.ok) == ({}, 7, True)


def test_only_an_agent_with_plain_tools_is_compared(tmp_path):
    assert "plain tools" in command("drill", "--out", tmp_path / "out", "--compare", status=2).stderr
    assert not (tmp_path / "out").exists()
