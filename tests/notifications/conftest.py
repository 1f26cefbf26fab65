import pytest

from tests.support.receivers import Endpoint


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server
