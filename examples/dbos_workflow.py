"""A DBOS workflow whose refund waits for approval, and is paid once even if the process dies as it pays.

pip install . dbos && python examples/dbos_workflow.py
"""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from dbos import DBOS, SetWorkflowID

import deedlog

WAITS = (deedlog.ApprovalRequired, deedlog.OutcomeUnknown, deedlog.EffectsPaused, deedlog.ProviderUnavailable)


class Billing:
    """Stands in for a payment API that ignores idempotency keys, but can be searched for one."""

    def __init__(self, file: Path) -> None:
        self.file = file
        file.touch()

    def pay(self, key: str, cents: int) -> dict:
        payment = {"id": f"re_{len(self.payments()) + 1}", "key": key, "cents": cents}
        with self.file.open("a") as file:
            file.write(json.dumps(payment) + "\n")
        return payment

    def payments(self) -> list[dict]:
        return [json.loads(line) for line in self.file.read_text().splitlines()]

    def look_up(self, key: str) -> list[deedlog.Receipt]:
        return [deedlog.Receipt(key, each["id"], result=each) for each in self.payments() if each["key"] == key]


def define_workflow(mem: deedlog.Memory, billing: Billing):
    @deedlog.effect(deedlog.Provider("billing", lookup=billing.look_up), key="order-{order}-refund", approval=True)
    def refund(order: int, cents: int, *, key: str) -> dict:
        return billing.pay(key, cents)

    @DBOS.step()
    def try_refund(order: int, cents: int) -> dict | None:
        """DBOS runs a step again if it dies before recording it. deedlog makes that harmless."""
        run = mem.run(DBOS.workflow_id)
        try:
            outcome = {"paid": run.call(refund, order=order, cents=cents)}
        except WAITS:
            return None
        except deedlog.Denied as denial:
            outcome = {"denied": denial.reason}
        run.complete()
        return outcome

    @DBOS.workflow()
    def cancel_order(order: int, cents: int) -> dict:
        while (outcome := try_refund(order, cents)) is None:
            DBOS.recv("decided", timeout_seconds=60)  # A message ends the wait early. Only deedlog can approve.
        return outcome

    return cancel_order


def launch(folder: Path) -> None:
    """Start DBOS, which takes up the workflows that an earlier process left unfinished."""
    DBOS(config={"name": "shop", "system_database_url": f"sqlite:///{folder}/dbos.db", "log_level": "WARNING"})
    DBOS.launch()


if __name__ == "__main__":
    with TemporaryDirectory() as name, deedlog.open(Path(name) / "deedlog") as mem:
        billing = Billing(Path(name) / "billing.jsonl")
        cancel_order = define_workflow(mem, billing)
        launch(Path(name))
        with SetWorkflowID("cancel-1842"):
            handle = DBOS.start_workflow(cancel_order, 1842, 4800)

        while not (waiting := mem.approvals()):
            time.sleep(0.05)
        print("Waiting:", waiting[0].tool, waiting[0].arguments)
        mem.approve(waiting[0].id, by="lead-1")
        DBOS.send(waiting[0].run, None, "decided")

        print(handle.get_result(), "and billing has", len(billing.payments()), "payment.")
        DBOS.destroy()
