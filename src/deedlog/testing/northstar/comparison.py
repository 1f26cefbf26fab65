"""The same agent without deedlog, under the drill's kills and restores, judged by billing's own records.

The drill's gates read deedlog's log, so they cannot be applied here. A trial passes if the customer was refunded once,
the ticket says so, and the agent replied.
"""

import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from deedlog.events.errors import DeedlogError
from deedlog.events.provider import Provider
from deedlog.testing.northstar.agent import RECORD, REFUND_CENTS, Desk
from deedlog.testing.northstar.desk_systems import BillingClient, BillingRecords, Form, Tickets, billing_server
from deedlog.testing.northstar.tool_desk import ToolDesk
from deedlog.testing.processes import ChildProcess
from deedlog.testing.scorecard import DrillResult

Unprotected = Callable[[ToolDesk, Path], str]
_TIMEOUT_S = 60.0
_END = "replied"
# A trial's name, where the agent is killed, and where its storage and the tickets are backed up.
_TRIALS = (
    ("A", "message stored", None),
    ("B", "approval awaited", None),
    ("C", "before billing", None),
    ("D", "after billing", None),
    ("E", "result stored", None),
    ("F, backup from before the refund", _END, "before billing"),
    ("F, backup from before the approval", _END, "approval awaited"),
)


class Outcome(Struct, frozen=True):
    """How one trial ended. `refunds` counts billing's payments."""

    name: str
    refunds: int
    ticket: str | None
    has_replied: bool

    @property
    def ok(self) -> bool:
        return (self.refunds, self.ticket, self.has_replied) == (1, "refunded", True)


def run(agent: Unprotected, cases: Sequence[str], repeat: int) -> Iterator[Outcome]:
    """Each trial of these cases, under the names that the drill gives the same trials."""
    for name, kill, backup in (each for each in _TRIALS if each[0][0] in cases):
        for honours_keys in (False, True):
            for number in range(1, repeat + 1):
                whole = f"{name}, billing {'honours' if honours_keys else 'ignores'} keys, run {number}"
                with tempfile.TemporaryDirectory(prefix="deedlog-drill-") as folder:
                    yield _trial(agent, whole, Path(folder), kill, backup, honours_keys)


def table(outcomes: Sequence[Outcome], drilled: DrillResult) -> str:
    """Both agents' results side by side."""
    with_deedlog = {trial["name"]: trial for card in drilled.cards.values() for trial in card["trials"]}
    rows = [("TRIAL", "REFUNDS WITHOUT DEEDLOG", "REFUNDS WITH DEEDLOG")]
    for each in outcomes:
        refunds, verdict = with_deedlog[each.name]["billing_effects"], with_deedlog[each.name]["result"]
        rows.append((each.name, f"{each.refunds} {'pass' if each.ok else 'fail'}", f"{refunds} {verdict}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _trial(agent: Unprotected, name: str, folder: Path, kill: str, backup: str | None, honours_keys: bool) -> Outcome:
    own, copy, reply = folder / "application", folder / "backup", folder / "reply"
    own.mkdir()
    records, tickets = BillingRecords(folder / "billing.jsonl"), Tickets(own)
    tickets.set_status(RECORD, "open")

    def reach(point: str) -> None:
        if point == backup and not copy.exists():
            shutil.copytree(own, copy)
        if point == kill:
            os.kill(os.getpid(), signal.SIGKILL)

    def until_killed() -> None:
        agent(ToolDesk(desk, False, reach), own)
        reach(_END)

    with billing_server(records, honours_keys=honours_keys, stalls_once=False) as port:
        desk = Desk(Provider("billing"), BillingClient(port, times_out=False), tickets, Form(folder, REFUND_CENTS))
        first = ChildProcess(until_killed, _TIMEOUT_S)
        if first.wait() != -signal.SIGKILL or first.has_timed_out:
            raise DeedlogError(f"The agent without deedlog never came to the point {kill!r}, so nothing was compared.")
        if backup:
            shutil.rmtree(own)
            copy.rename(own)
        ChildProcess(lambda: reply.write_text(agent(ToolDesk(desk, False), own)), _TIMEOUT_S).wait()
    return Outcome(name, len(records.payments()), tickets.status(RECORD), reply.exists())
