"""The example's effect inside a real DBOS workflow, killed between billing's payment and DBOS's commit.

DBOS keeps its state in globals and threads, so it only ever runs in child processes.
"""

import runpy
import time
from pathlib import Path

import pytest
from dbos import DBOS, SetWorkflowID

import deedlog
from tests.support.processes import die, in_processes, until_killed

pytestmark = pytest.mark.slow
EXAMPLE = str(Path(__file__).parents[2] / "examples/dbos_workflow.py")
example = runpy.run_path(EXAMPLE)


class DyingBilling(example["Billing"]):
    def pay(self, key, cents):
        super().pay(key, cents)
        die()


def without_deedlog(_, billing):
    @DBOS.step()
    def refund(order, cents):
        return billing.pay(f"order-{order}-refund", cents)

    @DBOS.workflow()
    def cancel_order(order, cents):
        return {"paid": refund(order, cents)} if DBOS.recv("decided", timeout_seconds=60) else {"denied": None}

    return cancel_order


class Shop:
    """Each method starts the application anew."""

    def __init__(self, folder, define):
        self.folder, self.define = folder, define
        self.billing = example["Billing"](folder / "billing.jsonl")

    def start(self, billing):
        mem = deedlog.open(self.folder / "deedlog")
        workflow = self.define(mem, billing)
        example["launch"](self.folder)
        with SetWorkflowID("cancel-1842"):
            return mem, DBOS.start_workflow(workflow, 1842, 4800)

    def killed_after_paying(self):
        def work():
            mem, handle = self.start(DyingBilling(self.billing.file))
            if self.define is not without_deedlog:
                mem.approve(waiting_in(mem).id, by="lee")
            DBOS.send("cancel-1842", True, "decided")
            handle.get_result()

        until_killed(work)

    def recovered(self, meanwhile=lambda: None):
        def work(_):
            handle = self.start(self.billing)[1]
            meanwhile()
            result = handle.get_result(polling_interval_sec=0.05)
            DBOS.destroy()
            return result

        return in_processes(1, work)[0]


def waiting_in(mem):
    while not (waiting := mem.approvals()):
        time.sleep(0.02)
    return waiting[0]


@pytest.mark.parametrize(("define", "payments"), [(example["define_workflow"], 1), (without_deedlog, 2)])
def test_a_kill_after_the_payment_pays_once_with_deedlog_and_twice_without(tmp_path, define, payments):
    shop = Shop(tmp_path, define)
    shop.killed_after_paying()
    assert len(shop.billing.payments()) == 1
    assert (shop.recovered()["paid"]["id"], len(shop.billing.payments())) == (f"re_{payments}", payments)


def test_a_wait_outlives_a_kill_and_a_message_to_dbos_approves_nothing(tmp_path):
    shop = Shop(tmp_path, example["define_workflow"])

    def steps():
        return [each["function_name"].rpartition(".")[2] for each in DBOS.list_workflow_steps("cancel-1842")]

    def killed_while_waiting():
        waiting_in(shop.start(shop.billing)[0])
        DBOS.send("cancel-1842", True, "decided")
        while steps().count("try_refund") < 2:
            time.sleep(0.02)
        die()

    until_killed(killed_while_waiting)
    with deedlog.open(tmp_path / "deedlog") as mem:
        (approval,) = mem.approvals(None)
        mem.deny(approval.id, by="lee", reason="It was used.")
    result = shop.recovered(lambda: DBOS.send("cancel-1842", None, "decided"))
    assert (result, shop.billing.payments()) == ({"denied": "It was used."}, [])


def test_the_example_runs(capfd):
    in_processes(1, lambda _: bool(runpy.run_path(EXAMPLE, run_name="__main__")) and print(flush=True))
    assert "billing has 1 payment" in capfd.readouterr().out
