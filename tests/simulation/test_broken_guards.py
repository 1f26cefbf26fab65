import pytest

from tests.simulation.broken_guards import SEEDS, first_catch
from tests.simulation.guards import GUARDS


def test_every_promise_has_a_guard_and_every_guard_a_seed():
    assert {guard.promise for guard in GUARDS} == set(range(1, 12))
    assert list(SEEDS) == [guard.name for guard in GUARDS], "Run: python -m tests.simulation.broken_guards"


@pytest.mark.slow
@pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard.name)
def test_a_broken_guard_is_caught(guard):
    assert first_catch(guard)
