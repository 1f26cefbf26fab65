import pytest

import deedlog
from tests.support.world import said


def fill(store, billing):
    for tenant in ("default", "Acme"):
        with deedlog.open(store, tenant) as mem:
            mem.run("r").call(billing.refund(deedlog.Provider("billing")), order=1, cents=1)
            for key in ("1", "2", "2"):
                mem.conversation("c").extend([said("a\0\ud83d")] * 1500, key=key)


def contents(store):
    found = {}
    for tenant in deedlog.tenants(store):
        with deedlog.open(store, tenant, read_only=True) as mem:
            found[tenant] = (mem.position(), mem.digests(), mem.guards(), mem.verify().ok)
    return found


@pytest.mark.slow
def test_a_store_goes_there_and_back_with_its_links_keys_and_effects(store, tmp_path, billing):
    fill(tmp_path / "first", billing)
    deedlog.copy(tmp_path / "first", store)
    deedlog.copy(store, tmp_path / "back")
    assert contents(tmp_path / "first") == contents(store) == contents(tmp_path / "back")
    fill(store, billing)
    assert billing.paid == [1, 1]
    assert [each.copied for each in deedlog.copy(store, tmp_path / "back")] == [0, 0]


def test_an_interrupted_copy_holds_whole_batches_and_resumes(store, tmp_path, billing):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    fill(tmp_path / "first", billing)
    with pytest.raises(KeyboardInterrupt):
        deedlog.copy(tmp_path / "first", store, "default", progress=interrupt)
    with deedlog.open(store) as mem:
        assert (len(mem.conversation("c").messages()), mem.verify().ok) == (1500, True)
    assert deedlog.copy(tmp_path / "first", store, "default")[0].copied == 1500


def test_another_history_is_never_overwritten(store, tmp_path):
    with deedlog.open(tmp_path / "first") as mem:
        mem.conversation("c").append(said("shared"))
        deedlog.copy(tmp_path / "first", store)
        mem.conversation("c").append(said("here"))
    with deedlog.open(store) as mem:
        mem.conversation("c").append(said("there"))
    before = contents(store)
    with pytest.raises(deedlog.InvalidInput, match="another history"):
        deedlog.copy(tmp_path / "first", store)
    assert contents(store) == before


def test_damage_is_not_carried_over(place, mem, tmp_path):
    mem.conversation("c").extend(map(said, "ab"))
    place.tamper("UPDATE events SET time_us = 0 WHERE seq = 2")
    with pytest.raises(deedlog.CorruptLog, match="Event 2"):
        deedlog.copy(place.location, tmp_path / "copy")


@pytest.mark.postgres
def test_a_tenant_that_was_only_opened_gives_way(postgres_place, tmp_path):
    with deedlog.open(tmp_path / "first") as mem, deedlog.open(postgres_place.location) as early:
        mem.conversation("c").append(said("hi"))
        assert deedlog.copy(tmp_path / "first", postgres_place.location)[0].head == 1
        with pytest.raises(deedlog.StoreNotFound):
            early.conversation("c").append(said("under the old secret"))
