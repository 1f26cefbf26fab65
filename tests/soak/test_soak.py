import shutil

import pytest

from tests.soak.__main__ import GUARDS
from tests.soak.driver import soak
from tests.support import postgres

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_heartbeat")]


@pytest.mark.parametrize("store", ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_real_processes_keep_the_promises(store):
    if store == "postgres":
        postgres.require("initdb")
    done = soak(0, store, rounds=3, round_s=3)
    if done.violation:
        raise AssertionError(f"{done.violation} The files are in {done.root}.") from done.violation
    assert done.counts["restores"] == done.counts["copies put back"] == 1
    assert done.outcomes["append", "done"] and done.world.deeds


def test_the_soak_notices_a_broken_guard():
    done = soak(0, "sqlite", rounds=30, round_s=5, changes=GUARDS["Nothing runs without its approval"])
    assert done.violation.promise == 4
    shutil.rmtree(done.root)
