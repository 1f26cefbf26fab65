import pytest

from deedlog.testing.northstar import agents_session, cases, comparison, entry
from tests.testing.cards import not_passed, trials


@pytest.mark.slow
def test_every_case_passes_with_billing_that_ignores_keys(monkeypatch):
    # The variations take five times as long, and the plain agent's drill has them.
    every, wanted = cases.trials, ("billing ignores keys", "amount edited")
    monkeypatch.setattr(cases, "trials", lambda *given: (t for t in every(*given) if any(w in t.name for w in wanted)))
    result = entry.run(None, repeat=1, workflow=agents_session.cancel_order, framework="openai-agents")
    assert (not_passed(result), list(result.cards), result.ok) == ({}, list("ABCDEF"), True)
    assert [trial["killed"] is not None for trial in trials(result).values()] == [True] * 8


@pytest.mark.slow
def test_a_protected_agent_pays_once_where_the_same_agent_alone_pays_twice(monkeypatch):
    every = cases.trials
    monkeypatch.setattr(cases, "trials", lambda *given: (t for t in every(*given) if "billing ignores keys" in t.name))
    workflow, framework = entry.agent_on("openai-agents")
    result = entry.run(None, only="D", repeat=1, workflow=workflow, framework=framework)
    assert (not_passed(result), result.ok) == ({}, True)
    assert next(comparison.run(entry.unprotected_agent_on("openai-agents"), "D", 1)).refunds == 2
