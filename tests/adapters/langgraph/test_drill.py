import pytest

from deedlog.testing.northstar import cases, entry, langgraph
from tests.testing.cards import not_passed, trials


@pytest.mark.slow
def test_every_case_passes_with_billing_that_ignores_keys(monkeypatch):
    # The variations take five times as long, and the plain agent's drill has them.
    every, wanted = cases.trials, ("billing ignores keys", "amount edited")
    monkeypatch.setattr(cases, "trials", lambda *given: (t for t in every(*given) if any(w in t.name for w in wanted)))
    result = entry.run(None, repeat=1, workflow=langgraph.cancel_order, framework="langgraph")
    assert (not_passed(result), list(result.cards), result.ok) == ({}, list("ABCDEF"), True)
    assert [trial["killed"] is not None for trial in trials(result).values()] == [True] * 8
