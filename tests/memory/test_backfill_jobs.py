import os

import pytest

import deedlog
from tests.support.processes import FORK, die, until_killed
from tests.support.world import ask, said


def test_a_refund_that_the_log_lost_ends_with_the_ticket_repaired_and_a_standing_finding(store, tmp_path, billing):
    tickets = {"order-1842": "open"}
    mirror = deedlog.Mirror(
        "tickets",
        expected=lambda r: "refunded" if r.succeeded("refund") else None,
        read=tickets.get,
        write=tickets.__setitem__,
    )
    refund, app = billing.refund(approval=True), [billing.provider(), mirror]
    with deedlog.open(store) as mem:
        mem.backup(tmp_path / "backup")
        mem.approve(ask(mem.run("r"), refund), by="reviewer")
        mem.run("r").call(refund, order=1842, cents=4800)
    deedlog.restore(tmp_path / "backup", store, replace=True)
    for _ in range(2):
        (result,) = deedlog.backfill(store, app)
        (standing,) = (finding for finding in result.report.findings if finding.is_open)
        assert (result.ok, standing.kind, tickets) == (False, "unapproved_effect", {"order-1842": "refunded"})
        with deedlog.open(store) as mem:
            assert mem.run("r").call(refund, order=1842, cents=4800)["id"] == "re_1"
            standing = next(finding for finding in mem.reconcile(*app).findings if finding.is_open)
    with deedlog.open(store) as mem:
        mem.acknowledge(standing.id, by="auditor", reason="The approval is in the reviewer's mail.")
    assert (deedlog.backfill(store, app)[0].ok, billing.paid) == (True, [4800])


@pytest.mark.slow
def test_a_killed_rebuild_goes_on_where_it_was_while_agents_work(store):
    with deedlog.open(store) as mem:
        for name in "abc":
            mem.conversation(name).extend([said(name)] * 2000)
        until_killed(lambda: mem.rebuild(progress=lambda done, total: done >= 4000 and die()))
        seen = []

        def work(done, total):
            mem.conversation(f"new-{done}").append(said("hi"))
            seen.append(len(mem.conversations()))

        assert {each.resumed_from for each in mem.rebuild(progress=work)} == {4000}
        assert (seen, mem.digests()) == ([4], mem.at(mem.head).digests())


@pytest.mark.slow
def test_tenants_are_rebuilt_at_once_and_one_failure_stops_no_other(store):
    together, parent = FORK.Barrier(2), os.getpid()

    def key(event):
        if os.getpid() != parent and event.body.conversation != "bad":
            together.wait(30)
        return 1 / 0 if event.body.conversation == "bad" else "all"

    for name in ("a", "b", "bad"):
        with deedlog.open(store, name) as mem:
            mem.conversation(name).append(said("hi"))
    results = deedlog.backfill(store, [deedlog.View("count", key=key, fold=lambda n, _: n + 1, initial=0)], jobs=2)
    assert [(each.tenant, each.ok, len(each.rebuilt)) for each in results] == [
        ("a", True, 4),
        ("b", True, 4),
        ("bad", False, 0),
    ]
    assert "ZeroDivisionError" in results[2].error
