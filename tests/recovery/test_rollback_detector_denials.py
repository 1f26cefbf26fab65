from contextlib import contextmanager

import pytest

import deedlog
from tests.support.world import KEY, ask

BLIND = deedlog.Provider("billing")


@pytest.fixture
def refund(billing):
    return billing.refund(BLIND, approval=True)


@pytest.fixture
def losing(place, store, tmp_path):
    """What happens in the block is lost, in the way that `how` says."""

    @contextmanager
    def block(how, witness=None):
        if how == "put back":
            with place.snapshot():
                yield
            return
        deedlog.backup(store, tmp_path / "backup")
        yield
        if how == "lost":
            place.wipe()
        deedlog.restore(tmp_path / "backup", store, replace=True, witness=witness)

    return block


def call(mem, refund):
    return mem.run("r").call(refund, order=1842, cents=4800)


def approved(store, refund, witness=None):
    with deedlog.open(store, witness=witness) as mem:
        return mem.approve(ask(mem.run("r"), refund), by="lead-1").id


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("how", ["replaced", "lost", "put back"])
def test_a_revocation_outlives_a_rollback(store, losing, refund, billing, tmp_path, how, is_named):
    witness = tmp_path / "witness.db" if is_named else None
    approval = approved(store, refund, witness)
    with losing(how, witness), deedlog.open(store) as mem:  # The reviewer names no witness.
        mem.revoke(approval, by="lead-2", reason="fraud")
    with deedlog.open(store, witness=witness) as mem:
        assert mem.effect(KEY).status == "denied"
        with pytest.raises(deedlog.Denied) as denial:
            call(mem, refund)
    assert (denial.value.by, billing.paid) == ("lead-2" if how == "replaced" else "witness", [])


@pytest.mark.parametrize("how", ["replaced", "lost", "put back"])
def test_a_denial_outlives_the_loss_of_its_request(store, losing, refund, billing, how, new_host):
    with deedlog.open(store) as mem:
        mem.run("r").checkpoint(0)
    with losing(how):
        with deedlog.open(store) as mem:
            mem.deny(ask(mem.run("r"), refund), by="lead-1")
        if how == "replaced":
            new_host()
    with deedlog.open(store) as mem:
        for effect in (billing.refund(BLIND), refund):  # New code that asks nobody does not get round it.
            with pytest.raises(deedlog.Denied):
                call(mem, effect)
        assert mem.approvals() == []
        ask(mem.run("r"), refund, cents=1200)


def test_an_unused_approval_that_nobody_vouches_for_is_asked_for_again(store, losing, refund, billing, new_host):
    first = approved(store, refund)
    with losing("lost"):
        with deedlog.open(store) as mem:
            mem.revoke(first, by="lead-2")
        new_host()
    with deedlog.open(store) as mem:
        mem.release(by="operator", reason="billing shows nothing")
        second = ask(mem.run("r"), refund)
        assert (mem.approval(first).status, ask(mem.run("r"), refund), billing.paid) == ("expired", second, [])
        mem.approve(second, by="lead-1")
        call(mem, refund)
    assert billing.paid == [4800]


def test_an_approval_that_was_used_in_the_lost_part_is_not_asked_for_again(store, losing, billing):
    approved(store, refund := billing.refund(approval=True))
    with losing("lost"), deedlog.open(store) as mem:
        call(mem, refund)
    with deedlog.open(store) as mem:
        assert (call(mem, refund)["id"], mem.reconcile(billing.provider()).ok) == ("re_1", True)


@pytest.mark.parametrize("saw_the_grant", [True, False])
def test_a_named_witness_vouches_for_the_grants_that_it_saw(store, losing, refund, billing, tmp_path, saw_the_grant):
    witness = tmp_path / "witness.db"
    approved(store, refund, witness if saw_the_grant else None)
    with losing("lost", witness):
        deedlog.open(store, witness=witness).close()
    with deedlog.open(store, witness=witness) as mem:
        call(mem, refund) if saw_the_grant else ask(mem.run("r"), refund)
    assert billing.paid == [4800] * saw_the_grant


def test_a_revocation_that_the_named_witness_missed_holds_and_is_not_acknowledged(store, refund, tmp_path):
    approval = approved(store, refund, witness := tmp_path / "witness.db")
    away = witness.rename(tmp_path / "unmounted.db")
    with deedlog.open(store, witness=witness) as mem:
        with pytest.raises(deedlog.WitnessUnavailable, match="is revoked, but"):
            mem.revoke(approval, by="lead-2")
        assert mem.effect(KEY).status == "denied"
        away.rename(witness)
        mem.revoke(approval, by="lead-2")
