import pytest


@pytest.fixture(autouse=True)
def _as_in_production(real_heartbeat):
    """A drill's workers are forked from the test."""
