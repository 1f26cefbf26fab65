import pytest

import deedlog


@pytest.fixture
def one_store(sqlite_place, clock):
    """For what does not depend on the store."""
    with deedlog.open(sqlite_place.location, clock=clock) as memory:
        yield memory


@pytest.fixture
def destroying(monkeypatch):
    """The policy under which a program gets masks back. Ask for it before any memory."""
    monkeypatch.setenv("DEEDLOG_SECRETS", "destroy")


@pytest.fixture
def in_memory(clock):
    """For what does not look at files either."""
    with deedlog.open(":memory:", clock=clock) as memory:
        yield memory
