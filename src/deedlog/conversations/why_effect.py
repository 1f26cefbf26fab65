"""Why did the agent forget an effect? First what became of it, then whether the model was told."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from deedlog.conversations.why import Explanation, Question, Verdict, judge, resumed_before
from deedlog.events import messages
from deedlog.events.bodies import MessageAdded
from deedlog.events.errors import Erased
from deedlog.events.event import Event
from deedlog.events.provider import Provider, Receipt, differing_arguments
from deedlog.events.salvage import salvage
from deedlog.projections.effect import EffectState
from deedlog.projections.observed import ObservedCall, observed_calls
from deedlog.replay import inquiry, streams
from deedlog.replay.lineage import Lineage


def why_effect(question: Question, key: str, providers: Iterable[Provider]) -> Explanation:
    reader = question.reader
    try:
        state = streams.effect(reader, key).read()[0]
    except Erased:
        return Explanation("erased", f"The key {key!r} was used, and has been erased. It cannot be used again.")
    # A provider answers only for the present.
    asked = [p for p in providers if reader.is_live and p.lookup and (state is None or p.name == state.provider)]
    lookups = [inquiry.ask(reader, provider, key) for provider in asked]
    events, found = state.seqs if state else (), [receipt for lookup in lookups for receipt in lookup.receipts]
    receipts = tuple({receipt.id: receipt for receipt in (*(state.receipts if state else ()), *found)}.values())

    def answer(explanation: Explanation) -> Explanation:
        unasked = "" if asked else " No provider was asked."
        cited = tuple(sorted({*events, *explanation.events}))
        return replace(explanation, message=explanation.message + unasked, events=cited, receipts=receipts)

    if len(receipts) > 1:
        return answer(Explanation("effect_doubled", f"{key!r} was performed {len(receipts)} times."))
    if error := next((lookup.error for lookup in lookups if lookup.error), None):
        return answer(Explanation("unknown", str(error)))
    if receipts and (state is None or state.status != "succeeded"):
        in_log = f"has it as {state.status}" if state else "has never heard of it"
        return answer(Explanation("effect_lost", f"The provider has performed {key!r}, and the log {in_log}."))
    if state is None:
        return answer(Explanation("never_stored", f"Nothing was ever requested under the key {key!r}."))
    if state.status != "succeeded":
        verdict: Verdict = "unknown" if state.doubts or state.is_held else "not_performed"
        return answer(Explanation(verdict, f"{key!r} is {state.status.replace('_', ' ')}."))
    if asked and not found:
        is_settled = state.performed_at is not None and lookups[0].asked_at - state.performed_at >= asked[0].settle
        words = f"The log says that {key!r} succeeded, and {state.provider} has no receipt for it."
        return answer(Explanation("effect_lost" if is_settled else "unknown", words))
    return answer(_was_the_model_told(question, state, receipts))


def _was_the_model_told(question: Question, state: EffectState, receipts: tuple[Receipt, ...]) -> Explanation:
    done = f"{state.key!r} was performed, at event {state.performed_seq}."
    conversation = question.asked_of() or state.conversation
    telling = _telling(Lineage(question.reader, conversation), state, receipts) if conversation else []
    if not telling and state.conversation not in (None, conversation):
        telling = _telling(Lineage(question.reader, state.conversation or ""), state, receipts)
    if telling:
        judged = judge(question, telling)
    elif resumed := resumed_before(question, conversation, state.performed_seq or 0, state.run):
        judged = resumed
    elif conversation:
        judged = Explanation("never_stored", f"No later message of {conversation!r} holds its result.")
    else:
        judged = Explanation("unknown", "Its run has no conversation to show what the model got.")
    return replace(judged, message=f"{done} {judged.message}")


def _telling(lineage: Lineage, state: EffectState, receipts: tuple[Receipt, ...]) -> list[Event]:
    """The first later result of a call like it, and later messages that name its key or id. Newest first."""
    events, since = list(lineage.oldest_first()), state.performed_seq or 0
    results = (call.result_seq or 0 for call in observed_calls(events) if _is_call_of(call, state))
    result_seq = min((seq for seq in results if seq > since), default=None)
    result_id = state.result.get("id") if isinstance(state.result, dict) else None
    names = [state.key, *(receipt.id for receipt in receipts), *([result_id] if isinstance(result_id, str) else [])]
    named = re.compile(rf"(?<![\w-])({'|'.join(re.escape(name) for name in names if name)})(?![\w-])")
    return [
        event
        for event in reversed(events)
        if event.seq > since and isinstance(event.body, MessageAdded)
        if event.seq == result_seq or named.search(messages.text(event.body.message))
    ]


def _is_call_of(call: ObservedCall, state: EffectState) -> bool:
    given = salvage(messages.parsed(call.arguments))
    return call.tool == state.tool and not differing_arguments(
        state.arguments or {}, given if isinstance(given, dict) else None
    )
