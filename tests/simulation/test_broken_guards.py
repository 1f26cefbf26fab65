import itertools
import re
from pathlib import Path

import pytest

from tests.simulation.broken_guards import first_catch
from tests.simulation.guards import GUARDS

_PAGE = (Path(__file__).parents[2] / "docs/concepts/testing.md").read_text()
SEEDS = {name: int(seed) for name, seed in re.findall(r"^\| \d+ \| (.+) \| (\d+) \|$", _PAGE, re.MULTILINE)}


def test_the_manual_lists_every_guard_and_every_promise_has_one():
    assert list(SEEDS) == [guard.name for guard in GUARDS]
    assert {guard.promise for guard in GUARDS} == set(range(1, 11))


@pytest.mark.slow
@pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard.name)
def test_a_broken_guard_is_caught(guard):
    # The search is for when a change to the product has moved the catch to another seed.
    assert first_catch(guard, itertools.chain([SEEDS[guard.name]], range(2000)))
