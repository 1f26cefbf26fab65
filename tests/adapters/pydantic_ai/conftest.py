import pytest

from tests.adapters.pydantic_ai.shop import Shop


@pytest.fixture
def shop(one_store):
    return Shop(one_store)
