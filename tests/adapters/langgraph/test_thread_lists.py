"""Calls that concern every thread go through an index."""

from uuid import UUID

import pytest
from langgraph.checkpoint.base import empty_checkpoint

import deedlog
from deedlog.adapters.langgraph import DeedlogSaver
from tests.support.reads import reads  # noqa: F401
from tests.support.world import said


def put(saver, thread, run):
    config = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
    saver.put(config, empty_checkpoint(), {"source": "input", "step": -1, "run_id": run}, {})


def threads(found):
    return [each.config["configurable"]["thread_id"] for each in found]


def test_listing_and_deleting_runs_read_only_their_threads(sqlite_place, reads):  # noqa: F811
    with deedlog.open(sqlite_place.location) as mem:
        for number in range(30):
            mem.conversation("crowd").extend([said("x")] * 30)
            put(DeedlogSaver(mem), f"t{number}", f"run-{number}")
        mem.counts()
        assert reads.of(lambda: threads(DeedlogSaver(mem).list(None, limit=2))) == ["t0", "t1"]
        assert reads.events < 10
        assert reads.of(lambda: threads(DeedlogSaver(mem).list(None, filter={"run_id": "run-9"}))) == ["t9"]
        assert reads.events < 10
        reads.of(lambda: DeedlogSaver(mem).delete_for_runs(["run-20"]))
        assert reads.events < 10
        assert threads(DeedlogSaver(mem).list(None)) == [f"t{number}" for number in range(30) if number != 20]


@pytest.mark.parametrize("run", [UUID(int=7), 7, "password=hunter2hunter2"])
def test_a_run_is_deleted_however_its_id_is_stored(mem, run):
    mem.conversation("crowd").extend([said("x")] * 300)
    put(saver := DeedlogSaver(mem), "gone", run)
    put(saver, "kept", "other")
    saver.delete_for_runs([run])
    assert threads(saver.list(None)) == ["kept"]


def test_a_saver_with_a_user_lists_that_users_threads_and_those_of_nobody(mem):
    for user in ("ann", "bob", None):
        put(DeedlogSaver(mem, user=user), f"of-{user}", "run")
    assert threads(DeedlogSaver(mem, user="bob").list(None)) == ["of-bob", "of-None"]
    mem.forget(user="bob")
    assert threads(DeedlogSaver(mem).list(None)) == ["of-ann", "of-None"]
