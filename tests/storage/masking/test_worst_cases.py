"""Work that grew with the square of the length would run into the time-out."""

import pytest

from deedlog.events import values
from deedlog.storage.masking.masker import Masker
from deedlog.storage.masking.policy import Secrets
from tests.storage.masking.worst_cases import UNITS, worst_case

pytestmark = [pytest.mark.slow, pytest.mark.timeout(30)]


@pytest.mark.parametrize("unit", UNITS)
def test_long_hostile_text_is_masked(unit):
    masker, text = Masker(Secrets()), worst_case(unit, 250_000)
    masker.suspects(values.encode(text[10:]))
    assert masker.mask(text)[0].startswith("password: ")
