"""Plays the demo. Every figure that it prints is read back from billing, the tickets or the log."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from deedlog.demo.outside import Outside
from deedlog.events.errors import DeedlogError, InvalidInput
from deedlog.memory import opening

_CONVERSATION, _RECORD = "ns-conv-1842", "ns-order-1842"


def play(store: str, tenant: str, say: Callable[[str], None]) -> dict[str, Any]:
    if store == ":memory:":
        raise InvalidInput("The demo kills a process and starts another, so it needs a store that outlives them.")

    def agent(*options: str, ends_with: int = 0) -> Any:
        environment = os.environ | {"DEEDLOG_STORE": store, "DEEDLOG_TENANT": tenant}
        command = [sys.executable, "-P", "-m", "deedlog.demo.agent", *options]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        if done.returncode != ends_with:
            raise DeedlogError(f"The demo's agent ended with status {done.returncode}: {done.stderr.strip()[-300:]}")
        return json.loads(done.stdout or "null")

    with opening.open(store, tenant) as mem:
        if mem.head:
            raise InvalidInput("The demo needs an empty store. Nothing was written; give --store a new folder.")
        outside = Outside(mem)

        def world() -> str:
            return f"Refunds at billing: {len(outside.refunds())}. Ticket: {outside.ticket(_RECORD)}."

        asked = agent()
        say(f'1. Customer: "{mem.conversation(_CONVERSATION).messages()[0]["content"]}"')
        say(f"2. The agent finds the order, and asks to refund ${asked['cents'] / 100:.2f} ({asked['approval']}).")
        say(f"3. {mem.approve(asked['approval'], by='reviewer-1').by} approves.")
        agent("--die", ends_with=-signal.SIGKILL)
        killed_at = mem.head
        say(f"4. Billing pays, and the agent is killed with SIGKILL before it can record that.\n   {world()}")
        reply = agent()["reply"]
        say("5. The agent starts again. Billing ignores idempotency keys, so a retry would pay twice;")
        say(f'   deedlog asks billing first, and finds the receipt.\n   Agent: "{reply}"\n   {world()}')
        report = mem.reconcile(outside.billing, outside.tickets, repair=True)
        for finding in report.findings:
            if finding.severity != "notice":
                say(f"6. The reconciler: {finding.message}{' Repaired.' * finding.repaired}")
        verified, refunds, ticket = mem.verify(), outside.refunds(), outside.ticket(_RECORD)
        say(f"\n{world()} The chain of {verified.events} events {'verifies' if verified.ok else 'is BROKEN'}.")
        return {
            "ok": report.ok and verified.ok and [each["cents"] for each in refunds] == [4800] and ticket == "refunded",
            "store": mem._parts.store.label,
            "refunds": refunds,
            "ticket": ticket,
            "killed_at": killed_at,
            "events": verified.events,
        }
