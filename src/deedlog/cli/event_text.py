"""An event as JSON, and as one line for people."""

from collections.abc import Iterable
from typing import Any

from deedlog.cli.output import brief, compact, moment, say
from deedlog.events import bodies, messages
from deedlog.events.event import Event
from deedlog.projections.effect import approval_id


def as_json(event: Event) -> dict[str, Any]:
    return {
        "seq": event.seq,
        "epoch": event.epoch,
        "time": event.time,
        "type": event.type,
        "stream": event.stream.hex(),
        "version": event.version,
        "link": event.link.hex(),
        "body": None if isinstance(event.body, bodies.Removed) else event.body,
    }


def say_events(events: Iterable[Event]) -> None:
    for event in events:
        body = event.body
        about = "" if isinstance(body, bodies.Removed) else getattr(body, body.STREAM[1])
        say(f"{event.seq:>5}  {moment(event.time)}  {event.type:<22}  {about}  {brief(_detail(event))}".rstrip())


def _detail(event: Event) -> str:
    match body := event.body:
        case bodies.MessageAdded():
            calls = (f"calls {call.name}" for call in messages.calls(body.message))
            return " ".join((f"{messages.role(body.message)}:", messages.text(body.message), *calls))
        case bodies.EffectRequested():
            return f"{body.tool} {compact(body.arguments)}"
        case bodies.ApprovalRequested():
            return approval_id(event)
        case bodies.ApprovalDecided() | bodies.FindingAcknowledged():
            return f"by {body.by}" + (f": {body.reason}" if body.reason else "")
        case bodies.AttemptStarted():
            return f"attempt {body.attempt}"
        case bodies.AttemptFailed() | bodies.AttemptUnknown():
            return body.error
        case bodies.AttemptSucceeded():
            return compact(body.result)
        case bodies.ReceiptFound():
            return f"{body.provider} has {body.id}"
        case bodies.EffectSettled():
            return (
                f"{'performed' if body.performed else 'not performed'}, says {body.by or body.provider}: {body.reason}"
            )
        case bodies.StepCompleted():
            return f"{body.step} -> {compact(body.result)}"
        case bodies.StepFailed():
            return f"{body.step}: {body.error}"
        case bodies.RunCalled() | bodies.RecordLinked():
            return body.key
        case bodies.RunLeased():
            return f"to {body.owner} until {moment(body.until)}"
        case bodies.RunEnded():
            return body.status + (f": {body.reason}" if body.reason else "")
        case bodies.RecordRepaired():
            return f"{body.view}: {compact(body.before)} -> {compact(body.after)}"
        case bodies.AggregateRecorded():
            return body.topic
        case bodies.Removed():
            return "(the body is gone)"
    return ""
