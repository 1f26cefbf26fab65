import pytest

import deedlog
from tests.support.world import said


@pytest.mark.parametrize("options", [{"read_only": True}, {"create": False}])
def test_only_creating_creates(store, options):
    with pytest.raises(deedlog.StoreNotFound, match="no store"):
        deedlog.open(store, **options)
    assert deedlog.tenants(store) == []
    deedlog.open(store, "acme").close()
    with pytest.raises(deedlog.StoreNotFound, match="It has: acme"):
        deedlog.open(store, **options)


def test_tenants_with_similar_names_see_only_their_own(store):
    names = ["A_B", "a-b", "a.b", "a_b"]
    for name in names:
        with deedlog.open(store, name) as mem:
            assert mem.conversation("c", user=name).append(said(name), key="k").seq == 1
    for name in names:
        with deedlog.open(store, name) as mem:
            assert mem.conversation("c").messages() == [said(name)]
            assert [each.user for each in mem.conversations()] == [name]
    assert deedlog.tenants(store) == names


@pytest.mark.parametrize("name", ["a%", "", "../x", "a::b", "é", "x" * 65, "a\n", None])
def test_other_tenant_names_are_refused(store, name):
    with pytest.raises(deedlog.InvalidInput, match="cannot be a tenant"):
        deedlog.open(store, name)


def test_a_newer_format_is_refused_and_left_alone(place):
    with deedlog.open(place.location) as mem:
        mem.conversation("c").append(said("hi"))
    place.claim_format(3)
    with pytest.raises(deedlog.NewerFormat, match="is in format 3"):
        deedlog.open(place.location)
    assert place.sql("SELECT count(*) FROM events") == [(1,)]


def test_a_read_only_memory_writes_nothing(store, mem, billing):
    mem.conversation("c").append(said("hi"))
    with deedlog.open(store, read_only=True) as auditor:
        assert [each.id for each in auditor.conversations()] == ["c"]
        for write in (
            lambda: auditor.conversation("c").append(said("no")),
            lambda: auditor.run("r").call(billing.refund(), order=1, cents=1),
            lambda: auditor.reconcile(repair=True),
        ):
            with pytest.raises(deedlog.ReadOnly):
                write()
    assert (mem.head, billing.paid) == (1, [])


def test_a_closed_memory_says_so(mem):
    chat = mem.conversation("c")
    chat.append(said("hi"))
    mem.close()
    with pytest.raises(deedlog.StoreError, match="closed"):
        chat.append(said("late"))
