"""Sets up Northstar Desk for one trial, and says what must be true at the end."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from deedlog.events import conversation_events, effect_events, messages, run_events
from deedlog.events.codec import Event
from deedlog.events.errors import DeedlogError
from deedlog.events.provider import Provider
from deedlog.memory.memory import Memory
from deedlog.projections.effect_state import Approval
from deedlog.projections.record_state import RecordState
from deedlog.reconciler.mirror import Mirror
from deedlog.testing.northstar import agent
from deedlog.testing.northstar.agent import KEY, RECORD, REFUND_CENTS, Desk
from deedlog.testing.northstar.desk_systems import (
    BillingClient,
    BillingRecords,
    Form,
    Tickets,
    billing_server,
    receipt_of,
)
from deedlog.testing.scenario import Scenario, Trial

HONOURS_KEYS, NO_LOOKUP, TIMES_OUT, EDITED = "honours_keys", "no_lookup", "times_out", "amount_edited"
_EDITED_CENTS = 48_000

Agent = Callable[[Memory, Desk], object]


@contextmanager
def set_up_desk(workflow: Agent, trial: Trial, folder: Path) -> Iterator[Scenario]:
    """Start the desk's systems under the trial's conditions, and yield the scenario that runs `workflow` on them."""
    conditions = trial.conditions
    records, tickets, form = BillingRecords(folder / "billing.jsonl"), Tickets(folder), Form(folder, REFUND_CENTS)
    tickets.set_status(RECORD, "open")

    def approve(approval: Approval) -> bool:
        is_right = approval.arguments.get("cents") == REFUND_CENTS
        if is_right and EDITED in conditions:
            form.edit(_EDITED_CENTS)
        return is_right

    def expect() -> None:
        paid = [(each["key"].rpartition("::")[2], each["cents"]) for each in records.payments()]
        if paid != [(KEY, REFUND_CENTS)]:
            raise DeedlogError(f"Billing has paid {paid}, and should have paid {REFUND_CENTS} cents once under {KEY}.")

    def missed() -> list[str]:
        problems = {
            TIMES_OUT: "Billing was to time out, and never did."
            * (not any(r.get("stalled") for r in records.requests())),
            EDITED: "The edited amount was never read." * (not form.was_read_edited),
        }
        return [problem for condition, problem in problems.items() if problem and condition in conditions]

    with billing_server(records, honours_keys=HONOURS_KEYS in conditions, stalls_once=TIMES_OUT in conditions) as port:
        client = BillingClient(port, times_out=TIMES_OUT in conditions)
        billing = Provider(
            "billing",
            lookup=None if NO_LOOKUP in conditions else client.lookup,
            listing=client.listing,
            key_lifetime=timedelta(hours=24) if HONOURS_KEYS in conditions else None,
            settle=timedelta(seconds=30),
        )
        yield Scenario(
            workflow=lambda mem: workflow(mem, Desk(billing, client, tickets, form)),
            providers=[billing],
            mirrors=[Mirror("tickets", expected=_ticket_status, read=tickets.status, write=tickets.set_status)],
            approve=approve,
            expect=expect,
            records=lambda: {billing.name: [receipt_of(each) for each in records.payments()]},
            requests=records.requests,
            attempts=lambda: sum(request["method"] == "POST" for request in records.requests()),
            trace=_trace,
            missed=missed,
            database=tickets,
        )


def _ticket_status(record: RecordState) -> str | None:
    # By key, because a refund that only billing remembers has no tool's name.
    return "refunded" if any(effect.key == KEY for effect in record.succeeded()) else None


def _trace(events: list[Event]) -> dict[str, int]:
    """Count the events that a clean run must have exactly one of."""
    found = [event.body for event in events]
    of_refund = [body for body in found if isinstance(body, effect_events.EffectBody) and body.key == KEY]
    kinds = {
        "request": effect_events.EffectRequested,
        "approval_request": effect_events.ApprovalRequested,
        "decision": effect_events.ApprovalDecided,
        "attempt": effect_events.AttemptStarted,
        "result": effect_events.AttemptSucceeded,
    }
    return {name: sum(isinstance(body, kind) for body in of_refund) for name, kind in kinds.items()} | {
        "state_change": sum(isinstance(b, run_events.StepCompleted) and b.step == agent.TICKET_STEP for b in found),
        "final_reply": sum(_is_reply(b.message) for b in found if isinstance(b, conversation_events.MessageAdded)),
    }


def _is_reply(message: messages.Message) -> bool:
    return messages.role(message) == "assistant" and not messages.calls(message)
