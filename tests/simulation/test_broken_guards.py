import pytest

from tests.simulation.broken_guards import SEEDS, first_catch
from tests.simulation.guards import GUARDS
from tests.simulation.mutation import place_of


def test_every_promise_has_a_guard_and_every_guard_a_seed():
    assert {guard.promise for guard in GUARDS} == set(range(1, 12))
    assert list(SEEDS) == [guard.name for guard in GUARDS], "Run: python -m tests.simulation.broken_guards"


def test_each_piece_of_source_that_a_guard_names_is_there_once():
    assert all(place_of(text) for guard in GUARDS for text, _ in guard.changes)


@pytest.mark.slow
@pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard.name)
def test_a_broken_guard_is_caught(guard):
    assert first_catch(guard)
