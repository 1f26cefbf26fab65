from contextlib import closing

import pytest

from deedlog.storage.locations import open_store


@pytest.fixture
def opened(store):
    with closing(open_store(store, "default", "create")) as result:
        yield result


@pytest.fixture
def log(opened):
    return opened.log
