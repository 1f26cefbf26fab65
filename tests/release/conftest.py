"""Copies of what earlier versions stored. Each test runs on every `format_*` folder, unless it names some."""

import json
import shutil
from datetime import datetime
from types import SimpleNamespace

import pytest

import deedlog
from tests.release import story
from tests.release.fixture_folders import folders, load_store
from tests.support.world import Billing


@pytest.fixture(params=folders())
def old(request, tmp_path, clock):
    """A copy of one folder, with what its user kept."""
    folder = shutil.copytree(request.param, tmp_path / "old")
    kept = json.loads((folder / "kept.json").read_text())
    clock.now = datetime.fromisoformat(kept["now"])
    options = {"clock": clock, "witness": folder / "witness.db", "archives": [folder / "archive"]}
    billing = Billing(folder / "billing.jsonl")
    return SimpleNamespace(
        source=request.param, kind=request.param.name, folder=folder, options=options, billing=billing, **kept
    )


@pytest.fixture
def old_place(request, old):
    place = request.getfixturevalue(f"{old.kind}_place")
    load_store(old.source, place)
    return place


@pytest.fixture
def store(old_place):
    return old_place.location


@pytest.fixture
def mem(store, old):
    with deedlog.open(store, views=[story.SPOKEN], create=False, **old.options) as memory:
        yield memory
