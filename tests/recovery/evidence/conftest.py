import pytest

from deedlog.recovery.signatures import generate_key


@pytest.fixture
def key(tmp_path, public_key):
    return tmp_path / "key"


@pytest.fixture
def public_key(tmp_path):
    return generate_key(tmp_path / "key")
