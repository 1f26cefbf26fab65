"""The drill on a workflow under the worker: two approvers, a cap, and an undo."""

from datetime import timedelta

import pytest

import deedlog
from deedlog.testing import drill


@pytest.mark.slow
def test_a_worker_is_killed_at_every_boundary_of_a_sale_that_two_approve_and_that_is_undone():
    deeds = []
    shop = deedlog.Provider("shop", lookup=lambda key: [r for r in deeds if r.key == key], listing=lambda since: deeds)

    def effect(name, **options):
        def act(order, cents, *, key):
            deeds.append(deedlog.Receipt(key, name, {"cents": cents}, tool=name))

        return deedlog.effect(shop, key=f"{name}-{{order}}", name=name, **options)(act)

    cap = deedlog.Cap(5000, of="cents", within=timedelta(days=365))
    charge = effect("charge", undo=effect("uncharge"), approval=deedlog.Approval(approvers=2), caps=[cap])

    @deedlog.workflow
    def sell(run, order):
        run.call(charge, order=order, cents=4800)
        run.undo(charge)

    def program(mem):
        mem.start(sell, "sale-7", order=7)
        deedlog.Worker(mem, [sell]).run(once=True)

    result = drill(program, shop, mocks=[deeds], expect=lambda: [each.id for each in deeds] == ["charge", "uncharge"])
    assert result.ok and set(result.cards) == set("ABCDEF")
