import pytest

from tests.support import postgres


@pytest.fixture
def place(postgres_place):
    return postgres_place


@pytest.fixture
def own_server():
    """One that a test may stop."""
    postgres.require("initdb")
    with postgres.Server() as server:
        yield server
