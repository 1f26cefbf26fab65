"""The demo: a support agent that is killed just after billing has paid, and still refunds once.

A second refund then waits for two leads, and a worker finishes it. `play` starts a subprocess for each life of the
agent and of the worker.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from deedlog.effects.declaration import ApprovalRule, effect
from deedlog.effects.workflow import Workflow
from deedlog.events.effect_terms import Cap, Money
from deedlog.events.errors import ApprovalRequired, DeedlogError, InvalidInput, NotFound
from deedlog.events.limits import DEFAULT_TENANT
from deedlog.events.provider import Provider, Receipt
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.memory.run_handle import Run
from deedlog.memory.runtime import runtime_of
from deedlog.projections.record_state import RecordState
from deedlog.reconciler.mirror import Mirror

CONVERSATION, RUN, RECORD = "ns-conv-1842", "cancel-1842", "ns-order-1842"
REQUEST = "Please cancel order 1842 and refund me."


def run_agent(mem: Memory, *, dies_after_paying: bool) -> dict[str, Any]:
    """The agent. Every start runs this same code from the top, and returns how far it got."""
    systems = DemoSystems(mem)

    @effect(
        systems.billing,
        key="ns-order-{order}-refund-v1",
        record="ns-order-{order}",
        approval=True,
        money=Money("cents", "USD"),
    )
    def refund(order: int, cents: int, *, key: str) -> dict[str, Any]:
        paid = systems.pay(key, order, cents)
        if dies_after_paying:
            os.kill(os.getpid(), signal.SIGKILL)
        systems.set_ticket(RECORD, "refunded")
        return paid

    def find_order(order: int) -> dict[str, int]:
        systems.set_ticket(RECORD, "open")
        return {"order": order, "cents": 4800}

    chat = mem.conversation(CONVERSATION, user="cust-7")
    chat.append({"role": "user", "content": REQUEST}, key="msg-1")
    run = mem.run(RUN, conversation=CONVERSATION)
    order = run.step("find-order", find_order, 1842)
    try:
        paid = run.call(refund, **order)
    except ApprovalRequired as waiting:
        return {"approval": waiting.approval_id, "cents": waiting.arguments["cents"]}
    reply = f"Order 1842 is cancelled, and ${paid['cents'] / 100:.2f} is on its way back (refund {paid['id']})."
    chat.append({"role": "assistant", "content": reply}, key="msg-2")
    run.complete()
    chat.close()
    return {"reply": reply}


def return_workflow(systems: "DemoSystems") -> Workflow:
    """The second refund, as a workflow for `deedlog worker`."""

    @effect(
        systems.billing,
        key="ns-order-{order}-refund-v1",
        record="ns-order-{order}",
        approval=ApprovalRule(when=lambda cents, **_: cents > 5000, approvers=2, editable=["cents"]),
        caps=[Cap(10_000, of="cents", per="user", within=timedelta(days=1))],
        money=Money("cents", "USD"),
    )
    def refund(order: int, cents: int, *, key: str) -> dict[str, Any]:
        return systems.pay(key, order, cents)

    def take_back(run: Run, order: int, cents: int) -> Any:
        paid = run.call(refund, order=order, cents=cents)
        run.step("close-ticket", systems.set_ticket, f"ns-order-{order}", "refunded")
        return paid

    return Workflow(take_back)


def play(store: str, tenant: str, say: Callable[[str], None]) -> dict[str, Any]:
    """Run the demo and narrate it through `say`. Every figure is read back from billing, the tickets or the log."""
    if store == ":memory:":
        raise InvalidInput("The demo kills a process, so it needs a store that outlives one. Give --store a folder.")

    def process(*arguments: str, ends_with: int = 0) -> Any:
        environment = os.environ | {"DEEDLOG_STORE": store, "DEEDLOG_TENANT": tenant}
        command = [sys.executable, "-P", "-m", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        if done.returncode != ends_with:
            raise DeedlogError(f"The demo's agent ended with status {done.returncode}: {done.stderr.strip()[-300:]}")
        return json.loads(done.stdout or "null")

    agent = partial(process, "deedlog.demo")
    worker = partial(process, "deedlog", "worker", "--once", "--app", "deedlog.demo:app", "--json")

    with memory.open(store, tenant) as mem:
        if mem.head:
            raise InvalidInput("The demo needs an empty store. Nothing was written; give --store a new folder.")
        systems = DemoSystems(mem)

        def world() -> str:
            return f"Refunds at billing: {len(systems.refunds())}. Ticket: {systems.ticket(RECORD)}."

        asked = agent()
        say(f'1. Customer: "{mem.conversation(CONVERSATION).messages()[0]["content"]}"')
        say(f"2. The agent finds the order, and asks to refund ${asked['cents'] / 100:.2f} ({asked['approval']}).")
        say(f"3. {mem.approve(asked['approval'], by='reviewer-1').by} approves.")
        agent("--die", ends_with=-signal.SIGKILL)
        killed_at = mem.head
        say(f"4. Billing pays, and the agent is killed with SIGKILL before it can record that.\n   {world()}")
        reply = agent()["reply"]
        say("5. The agent starts again. Billing ignores idempotency keys, so a retry would pay twice;")
        say(f'   deedlog asks billing first, and finds the receipt.\n   Agent: "{reply}"\n   {world()}')
        report = mem.reconcile(systems.billing, systems.tickets, repair=True)
        for finding in report.findings:
            if finding.severity != "notice":
                say(f"6. The reconciler: {finding.message}{' Repaired.' * finding.repaired}")
        say(f"   {world()}")
        refunds, ticket = systems.refunds(), systems.ticket(RECORD)
        by_worker = _play_return(mem, worker, say)
        verified, paid = mem.verify(), [each["cents"] for each in systems.refunds()]
        say(f"\nThe chain of {verified.events} events {'verifies' if verified.ok else 'is BROKEN'}.")
        return {
            "ok": report.ok and verified.ok and paid == [4800, 7500] and ticket == "refunded",
            "by_worker": by_worker,
            "store": runtime_of(mem).store.label,
            "refunds": refunds,
            "ticket": ticket,
            "killed_at": killed_at,
            "events": verified.events,
        }


def _play_return(mem: Memory, worker: Callable[[], object], say: Callable[[str], None]) -> Any:
    run = mem.start("take_back", "return-2071", user="cust-8", order=2071, cents=9000)
    worker()
    (asked,) = mem.approvals()
    say(f"\n7. Another customer returns order 2071. A worker asks to refund ${asked.amount}, and exits.")
    edited = mem.approve(asked.id, by="lead-1", arguments={"cents": 7500}, reason="One item was used")
    granted = mem.approve(asked.id, by="lead-2")
    say(f"8. Over $50 it takes two: {granted.approved_by[0]} lowers it to ${edited.amount}, and {granted.by} agrees.")
    worker()
    paid = run.result()
    say(f"9. `deedlog worker` takes the run up again, and pays ${paid['cents'] / 100:.2f} (refund {paid['id']}).")
    return paid


def app() -> list[Provider | Mirror | Workflow]:
    """The demo's billing, tickets and workflow, for `--app deedlog.demo:app`."""
    with open_from_environment(read_only=True) as mem:
        systems = DemoSystems(mem)
    if not systems.folder.is_dir():
        raise NotFound("This store was not made by `deedlog demo`, or the demo's files are elsewhere.")
    return [systems.billing, systems.tickets, return_workflow(systems)]


def open_from_environment(*, read_only: bool = False) -> Memory:
    return memory.open(
        os.environ["DEEDLOG_STORE"], os.environ.get("DEEDLOG_TENANT", DEFAULT_TENANT), read_only=read_only
    )


class DemoSystems:
    """The outside systems, in two plain files: billing, which ignores idempotency keys, and tickets."""

    def __init__(self, mem: Memory) -> None:
        store = Path(runtime_of(mem).store.label)
        parent = store if store.is_dir() else Path("deedlog-demo").absolute()
        self.folder = parent / f"outside-{mem.at(0).position()[1][:8]}"
        self.billing = Provider("billing", lookup=self._lookup, listing=self._listing, settle=timedelta(seconds=30))
        self.tickets = Mirror("tickets", expected=_ticket_status, read=self.ticket, write=self.set_ticket)

    def pay(self, key: str, order: int, cents: int) -> dict[str, Any]:
        refund = {"id": f"re_{len(self.refunds()) + 1}", "key": key, "order": order, "cents": cents}
        self._write("billing.json", [*self.refunds(), refund])
        return refund

    def refunds(self) -> list[dict[str, Any]]:
        return list(self._read("billing.json"))

    def ticket(self, record: str) -> str | None:
        return dict[str, str](self._read("tickets.json")).get(record)

    def set_ticket(self, record: str, status: str) -> None:
        self._write("tickets.json", dict(self._read("tickets.json")) | {record: status})

    def _listing(self, since: datetime | None = None) -> list[Receipt]:
        return [
            Receipt(
                each["key"],
                each["id"],
                {"order": each["order"], "cents": each["cents"]},
                each,
                f"ns-order-{each['order']}",
                "refund",
            )
            for each in self.refunds()
        ]

    def _lookup(self, key: str) -> list[Receipt]:
        return [receipt for receipt in self._listing() if receipt.key == key]

    def _read(self, name: str) -> Any:
        path = self.folder / name
        return json.loads(path.read_text()) if path.exists() else ()

    def _write(self, name: str, value: object) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (path := self.folder / name).touch(mode=0o600)
        path.write_text(json.dumps(value, indent=2) + "\n")


def _ticket_status(record: RecordState) -> str | None:
    return "refunded" if record.succeeded("refund") else None


if __name__ == "__main__":
    with open_from_environment() as opened:
        print(json.dumps(run_agent(opened, dies_after_paying="--die" in sys.argv)))
