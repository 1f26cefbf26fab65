import pytest

import deedlog
from tests.support.service import serve  # noqa: F401


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres), "http"])
def way(request, clock):
    """A memory for people to decide in, and beside it the agent's way to the same log: direct, or over HTTP."""
    store = request.getfixturevalue("postgres_place" if request.param == "postgres" else "sqlite_place").location
    with deedlog.open(store, clock=clock) as mem:
        if request.param != "http":
            yield mem, mem
        else:
            served = request.getfixturevalue("serve")(store, clock=clock)
            yield mem, served.client(served.token("agent", name="support-bot"))
