"""Values and events in a few words, for the console and the command line."""

import json
from datetime import datetime

import msgspec
from msgspec.structs import replace

from deedlog.decisions import cap_rules
from deedlog.events import (
    bodies,
    control_events,
    conversation_events,
    effect_events,
    fact_events,
    framework_events,
    log_events,
    messages,
    run_events,
)
from deedlog.events.codec import Event
from deedlog.events.ranges import Ranges
from deedlog.projections.effect_state import Approval, EffectState, approval_id


def brief(text: str, width: int = 100) -> str:
    """The text on one line, cut to `width`."""
    short = " ".join(text[: width * 4].split())
    return short if len(short) <= width and len(text) <= width * 4 else f"{short[: width - 3]}..."


def compact(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value), ensure_ascii=False)


def moment(time: datetime | None) -> str:
    return "" if time is None else f"{time.replace(tzinfo=None).isoformat(timespec='seconds')}Z"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def money(item: Approval | EffectState) -> str:
    """The amount with its currency, or "" if the effect declares no money. It is never rounded."""
    if item.money is None or (amount := item.amount) is None:
        return ""
    places = max(item.money.decimals, -int(amount.as_tuple().exponent))
    return f"{amount:,.{places}f} {item.money.currency}"


def call_in_words(item: Approval | EffectState, *, with_amount: bool = True) -> str:
    """What an effect does, such as "refund of 48.00 USD (order: 1842, cents: 4800)"."""
    amount = f" of {money(item)}" if with_amount and money(item) else ""
    arguments = ", ".join(f"{name}: {compact(value)}" for name, value in (item.arguments or {}).items())
    return f"{item.tool or item.key}{amount}" + (f" ({arguments})" if arguments else "")


def approval_in_words(approval: Approval, seq: int) -> str:
    """What a request was for at an event, without the edits that came after that."""
    arguments = approval.arguments | approval.original
    for decision in approval.decisions:
        arguments |= decision.edits if decision.seq <= seq else {}
    return call_in_words(replace(approval, arguments=arguments))


def status_at(effect: EffectState, now: datetime) -> str:
    """An effect's status by the clock. That its approval has expired is recorded only when a call runs into it."""
    waits = effect.status in ("awaiting_approval", "approved")
    return "expired" if waits and effect.approval and effect.approval.has_lapsed(now) else effect.status


def time_of(event: Event) -> datetime:
    """When it happened, which for what was imported is not when it was recorded."""
    is_said = isinstance(event.body, conversation_events.MessageAdded | conversation_events.NoteAdded)
    return (getattr(event.body, "time", None) if is_said else None) or event.time


def subject(event: Event) -> str:
    """The name of what an event is about, if it has one."""
    if isinstance(body := event.body, conversation_events.ReplyBody | log_events.HoldBody):
        return body.conversation
    by_digest: tuple[type, ...] = (control_events.CapCharged, control_events.ToolAttempted, control_events.CallKeyed)
    by_digest += (framework_events.TurnRecorded, framework_events.CallPaused)
    nameless = (bodies.Removed, log_events.LogBody, control_events.CallAnswered, *by_digest)
    return "" if isinstance(body, nameless) else getattr(body, body.STREAM[1]) or ""


def in_one_line(message: messages.Message) -> str:
    calls = (f"calls {call.name}" for call in messages.calls(message))
    return " ".join((f"{messages.role(message)}:", messages.text(message), *calls))


def detail(event: Event) -> str:
    """What an event says, in one line for people."""
    match body := event.body:
        case conversation_events.MessageAdded():
            return in_one_line(body.message)
        case conversation_events.NoteAdded():
            return compact(body.data)
        case conversation_events.SummaryAdded():
            return f"of {body.first} to {body.last}: {messages.text(body.message)}"
        case conversation_events.MessagePinned():
            return f"{body.target} at the {body.place}" if body.place else f"{body.target} no longer"
        case conversation_events.ConversationForked():
            return f"from {body.parent} at {body.at}"
        case conversation_events.ConversationRewound():
            return f"to before {body.abandons[0][0]}" if body.abandons else ""
        case conversation_events.ContextSupplied():
            ranges = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in body.ranges)
            return f"{body.tokens:,} of {body.budget:,} tokens: {ranges}"
        case conversation_events.ReplyChunk():
            return f"{body.reply} chunk {body.chunks}: {body.text}"
        case conversation_events.ReplyBody():
            return f"{body.reply} {getattr(body, 'status', '')}"
        case run_events.RunResumed():
            return f"from checkpoint {body.checkpoint}"
        case effect_events.EffectRequested():
            return f"{body.tool} {compact(body.arguments)}"
        case effect_events.ApprovalRequested():
            return approval_id(event)
        case effect_events.ApprovalEdited():
            return f"by {body.by}: {compact(body.edits)}"
        case control_events.SwitchBody():
            return f"{body.tool or body.provider or 'all'}, by {body.by}" + (f": {body.reason}" if body.reason else "")
        case control_events.CapCharged():
            return f"{body.amount} against {', '.join(map(cap_rules.label, body.caps))}"
        case effect_events.ApprovalWithdrawn() | run_events.RunUndoing() | run_events.RunSuspended():
            return body.reason or ""
        case effect_events.EffectUndone():
            return f"by {body.by_key}"
        case run_events.RunSubmitted():
            return f"{body.workflow} {compact(body.arguments)}"
        case (
            effect_events.ApprovalDecided()
            | effect_events.FindingAcknowledged()
            | effect_events.EffectReleased()
            | log_events.HoldBody()
            | log_events.RollbackReleased()
            | log_events.WitnessRetired()
        ):
            return f"by {body.by}" + (f": {body.reason}" if body.reason else "")
        case effect_events.AttemptStarted():
            return f"attempt {body.attempt}"
        case effect_events.AttemptFailed() | effect_events.AttemptUnknown():
            return body.error
        case effect_events.AttemptSucceeded():
            return compact(body.result) + ", pending" * body.is_pending
        case effect_events.ReceiptFound():
            return f"{body.provider} has {body.id}" + f", {body.status}" * (body.status != "succeeded")
        case effect_events.EffectSettled():
            return (
                f"{'performed' if body.performed else 'not performed'}, says {body.by or body.provider}: {body.reason}"
            )
        case run_events.StepCompleted():
            return f"{body.step} -> {compact(body.result)}"
        case run_events.StepFailed():
            return f"{body.step}: {body.error}"
        case run_events.RunCalled() | effect_events.RecordLinked():
            return body.key
        case run_events.RunLeased():
            return f"to {body.owner} until {moment(body.until)}"
        case run_events.RunEnded():
            return body.status + (f": {body.reason}" if body.reason else "")
        case effect_events.RecordRepaired():
            return f"{body.view}: {compact(body.before)} -> {compact(body.after)}"
        case framework_events.TurnRecorded():
            return f"{body.agent}: {body.status}"
        case framework_events.AggregateRecorded():
            return body.topic
        case effect_events.EffectWithheld():
            return body.reason
        case fact_events.FactStated():
            return f"{body.topic}: {body.text}" if body.topic else body.text
        case fact_events.FactConfirmed() | fact_events.FactRetired():
            return f"fact {body.fact}"
        case log_events.TokenIssued():
            return f"{body.token} for {body.name}, {body.role}, by {body.by}"
        case log_events.TokenRevoked() | log_events.TokenReinstated():
            return f"{body.token} by {body.by}"
        case log_events.SessionStarted():
            return f"with {body.token}" if body.token else f"{body.name}, {body.role}, vouched for by {body.issuer}"
        case log_events.SessionEnded():
            return f"by {body.by}" if body.by else "signed out"
        case log_events.ConversationShared():
            return f"{body.user} may {body.access or 'no longer use it'}, says {body.by}"
        case bodies.Removed():
            return "(erased)"
        case log_events.LogBody():
            return _of_log_event(body)
    return ""


def _of_log_event(body: log_events.LogBody) -> str:
    count = plural(len(Ranges(getattr(body, "ranges", ()))), "event")
    match body:
        case log_events.ErasureRequested():
            kind = body.scope.removesuffix(log_events.KEEPING_EFFECTS)
            what = {"age": "what is old", "missed": "what an earlier erasure missed"}.get(kind, f"one {kind}")
            return f"{body.erasure}: {what}" + ", keeping effects" * (kind != body.scope)
        case log_events.ErasureApplied():
            return f"{body.erasure}: {count}"
        case log_events.ErasureCompleted():
            return body.erasure
        case log_events.ArchiveFailed():
            return body.error
        case log_events.ArchiveDropped() | log_events.ArchiveRequested(to_drop=True):
            return f"drop {body.name.rpartition('/')[2]} at {body.target}"
        case log_events.ArchiveObjectBody():
            return f"{count} at {body.target}"
        case log_events.ArchiveBody():
            return count
        case log_events.StoreRestored():
            return f"from {body.source}"
        case log_events.RollbackNoticed():
            return f"{body.seen_by} had seen event {body.lost_seq}" if body.lost_seq else f"shown by {body.seen_by}"
        case log_events.WitnessAttached():
            return body.location
    return ""
