import pytest

from tests.fuzz.runner import TARGETS, fuzz


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_refused_or_harmless(name):
    counts = fuzz(name, range(100))
    assert counts["refused"] and counts["accepted"], "the damage has to leave some inputs sound, and not all"
