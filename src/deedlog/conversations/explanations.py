"""Answering "why did the agent forget?" about a message or an effect. Each answer cites the events that show it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deedlog.conversations import context_builder, forks
from deedlog.conversations.context_builder import Turns
from deedlog.decisions.context_rules import unit_of
from deedlog.decisions.context_units import units
from deedlog.events import codec, messages
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ContextSupplied, MessageAdded, SummaryAdded
from deedlog.events.errors import Erased, InvalidInput, NotFound
from deedlog.events.limits import check_count
from deedlog.events.provider import Provider, Receipt, differing_arguments
from deedlog.events.run_events import RunResumed
from deedlog.events.values import to_json
from deedlog.projections.built_in_listings import RUN_LIST
from deedlog.projections.conversation_state import CONVERSATION_VIEW, REPLIES, ObservedCall, observed_calls
from deedlog.projections.effect_state import EffectState
from deedlog.replay import streams, subscriptions
from deedlog.replay.lineage import Lineage
from deedlog.replay.list_queries import Lists, Query
from deedlog.replay.reader import Reader
from deedlog.replay.stored_views import Views

Verdict = Literal[
    "never_stored",
    "erased",
    "left_out",
    "resumed_before",
    "effect_lost",
    "effect_doubled",
    "not_performed",
    "had_it",
    "unknown",
]

# Words that match more messages than this are judged by the newest so many.
_MOST_MATCHES = 200


class Explanation(Struct, frozen=True):
    """Why a model did or did not know something: a verdict, a sentence, and the events that show it.

    For "left_out", `rule` is "budget", "summarized", "orphan", "thinking", "later" or "other_conversation".
    """

    verdict: Verdict
    message: str
    events: tuple[int, ...] = ()
    rule: str | None = None
    receipts: tuple[Receipt, ...] = ()


@dataclass(frozen=True)
class Question:
    """Where the agent forgot: in a conversation, in one recorded context, or in neither if the user does not say."""

    views: Views
    conversation: str | None
    context: int | None

    @property
    def reader(self) -> Reader:
        return self.views.reader

    def conversation_name(self) -> str | None:
        """The conversation in which the agent forgot, if the question says."""
        if self.conversation is not None:
            forks.root_of(Lineage(self.reader, self.conversation))
        elif self.context is not None:
            entry = self.reader.entry(check_count(self.context, "context"))
            if entry is None or not isinstance(body := codec.decode(entry).body, ContextSupplied):
                raise NotFound(f"Event {self.context} is not a recorded context.")
            return body.conversation
        return self.conversation


def why_message(question: Question, about: int | str) -> Explanation:
    """Explains a message, given by its sequence number or by some of its words."""
    reader, conversation_name = question.reader, question.conversation_name()
    if isinstance(about, str):
        if not (words := _normalized(about)):
            raise InvalidInput("Give some words of the message.")
        own = Lineage(reader, conversation_name).newest_first(256) if conversation_name else iter(())
        if not (found := _matching(own, words) or _matching(reader.events_newest_first(), words)):
            return _never_stored(question, words)
        return _explain_messages(question, found, words)
    if (entry := reader.entry(check_count(about, "A sequence number"))) is None:
        return Explanation("never_stored", f"There is no event {about}: the log ends at {reader.head().seq}.")
    if entry.body is None:
        return Explanation("erased", f"Event {about} was stored, and has been erased.", (about,))
    if not isinstance((found := [codec.decode(entry)])[0].body, MessageAdded):
        raise InvalidInput(f"Event {about} is of type {entry.type}, not a message.")
    return _explain_messages(question, found)


def _explain_messages(question: Question, newest_first: list[Event], sought: str = "") -> Explanation:
    """Explains a set of messages, any one of which would have told the model the words that are `sought`."""
    reader, event = question.reader, newest_first[0]
    home = getattr(event.body, "conversation", "")
    lineage = Lineage(reader, question.conversation_name() or home)
    if question.context is not None and event.seq in lineage.abandoned(event.seq):
        lineage = lineage.at(max(question.context, event.seq))  # It may have been abandoned only since.
    if event.seq in lineage.abandoned(event.seq):
        words = f"Message {event.seq} is stored, but {lineage.name!r} has since gone back to before it."
        return Explanation("resumed_before", words, (event.seq,))
    if lineage.find(event.seq) is None:
        return _elsewhere(lineage, event, home)
    record = _context_record(question, lineage)
    # People repeat what was forgotten. The question is about the telling that the context could have held.
    earlier = [each for each in newest_first if record and each.seq <= record[1].upto and lineage.find(each.seq)]
    event = next((each for each in earlier if isinstance(each.body, MessageAdded)), earlier[0] if earlier else event)
    resumed = _resumed_before(question, lineage.name, event.seq)
    if record is not None and (resumed is None or record[0] > resumed.events[-1] or question.context is not None):
        given = context_builder.reproduce(lineage, record[0])
        supplied, sent = {*given.seqs, *given.joined}, dict(zip(given.seqs, given.messages, strict=True))
        thought = {
            seq
            for seq in given.without_thinking
            if seq not in sent or sought not in _normalized(messages.all_words(sent[seq]))
        }
        if had := next((each.seq for each in newest_first if each.seq in supplied and each.seq not in thought), None):
            words = f"The model did have it: event {had} is in the context {record[0]}, whose hash checks out."
            return Explanation("had_it", words, (had, record[0]))
        if event.seq in thought:
            words = (
                f"That is in the thinking of message {event.seq}, which was left out of the context {record[0]}: "
                "it did not fit, or the API would have refused it because what comes before it has changed."
            )
            return Explanation("left_out", words, (event.seq, record[0]), "thinking")
        if event.seq <= record[1].upto:
            return why_left_out(lineage, event.seq, *record, supplied)
    if resumed is not None:
        return resumed
    if record is not None:
        words = f"Message {event.seq} was stored only after the context {record[0]} had been chosen."
        return Explanation("left_out", words, tuple(sorted((record[0], event.seq))), "later")
    words = f"Message {event.seq} is stored, but {lineage.name!r} has no recorded context to show what the model got."
    return Explanation("unknown", words, (event.seq,))


def _resumed_before(
    question: Question, conversation: str | None, seq: int, run: str | None = None
) -> Explanation | None:
    """The newest time that a run went back to a checkpoint from before the event."""
    reader = question.reader
    names = {run} if run else set()
    if conversation:
        runs = Lists(reader, question.views).walk(RUN_LIST, Query(lookups={"conversation": [conversation]}))
        names |= {each.id for _, each in runs}
    for event in sorted((e for name in names for e in _resumes(reader, name)), key=lambda e: e.seq, reverse=True):
        if isinstance(body := event.body, RunResumed) and body.checkpoint < seq < event.seq <= (
            question.context or event.seq
        ):
            words = f"At {event.seq} the run {body.run!r} went back to its checkpoint {body.checkpoint}, before {seq}."
            return Explanation("resumed_before", words, (body.checkpoint, seq, event.seq))
    return None


def _resumes(reader: Reader, run: str) -> Iterator[Event]:
    return (event for event in reader.stream(reader.stream_id("run", run)) if isinstance(event.body, RunResumed))


def _context_record(question: Question, lineage: Lineage) -> tuple[int, ContextSupplied] | None:
    newest = question.reader.stream_newest_first(question.reader.stream_id("context", lineage.name), 1)
    seq = question.context or next((event.seq for event in newest if isinstance(event.body, ContextSupplied)), None)
    return None if seq is None else (seq, context_builder.record_at(lineage, seq))


def why_left_out(lineage: Lineage, seq: int, at: int, record: ContextSupplied, supplied: set[int]) -> Explanation:
    """Explains a message that is not among those `supplied` in the context that was recorded `at` an event."""
    start = f"Message {seq} is stored, and was left out of the context {at}"
    for first, last in record.ranges:
        body = getattr(lineage.find(first), "body", None) if first == last else None
        if isinstance(body, SummaryAdded) and body.first <= seq <= body.last:
            words = f"{start}: the summary {first} stood for the messages {body.first} to {body.last}."
            return Explanation("left_out", words, (seq, first, at), "summarized")
    turns = Turns(lineage, record.upto)
    if isinstance(getattr(lineage.find(seq), "body", None), MessageAdded) and unit_of(turns, seq).is_orphan:
        words = f"{start}: it is empty, or part of a tool call, result or reasoning that lacks its other half."
        return Explanation("left_out", words, (seq, at), "orphan")
    newest = next((unit for unit in units(turns.newest_first()) if not unit.is_orphan), None)
    if newest is not None and newest.oldest not in supplied:
        words = f"{start}: not even the newest turn, {newest.oldest}, fitted into {record.budget:,} tokens."
    else:
        words = f"{start}: what came first took {record.tokens:,} of the {record.budget:,} tokens."
    return Explanation("left_out", words, (seq, at), "budget")


def _elsewhere(lineage: Lineage, event: Event, home: str) -> Explanation:
    first = lineage.first_own_event()
    if first and forks.root_of(lineage) == forks.root_of(Lineage(lineage.reader, home)):
        shared = forks.compare(lineage, Lineage(lineage.reader, home)).shared
        parted = f"after message {shared.seq}" if shared else "at the start"
        words = f"Message {event.seq} is on the branch {home!r}. {lineage.name!r} parted from it before that, {parted}."
        return Explanation("resumed_before", words, (*([shared.seq] if shared else []), event.seq))
    words = f"Message {event.seq} is in {home!r}, which shares no history with {lineage.name!r}."
    return Explanation("left_out", words, (event.seq,), "other_conversation")


def _never_stored(question: Question, words: str) -> Explanation:
    reader = question.reader
    for state in question.views.states(CONVERSATION_VIEW, REPLIES, ["streaming", "cancelled", "abandoned"]):
        reply = subscriptions.read_reply_with_text(
            reader, subscriptions.reply_stream(reader, state.conversation, state.id)
        )[0]
        if reply is not None and words in _normalized(reply.text or ""):
            where = f"the reply {reply.id!r} of {reply.conversation!r}, which is {reply.status}"
            return Explanation(
                "never_stored", f"Those words are in {where}, and never became a message.", (reply.last_seq,)
            )
    erased = " They may have been in one that was erased." * bool(reader.erasures())
    return Explanation(
        "never_stored", f"No message among the log's {reader.head().seq:,} events holds those words.{erased}"
    )


def _matching(newest_first: Iterator[Event], words: str) -> list[Event]:
    said = ((event, event.body) for event in newest_first if isinstance(event.body, MessageAdded | SummaryAdded))
    found = (event for event, body in said if words in _normalized(messages.all_words(getattr(body, "message", {}))))
    return list(islice(found, _MOST_MATCHES))


def _normalized(text: str) -> str:
    return " ".join(text.casefold().split())


def why_effect(question: Question, key: str, providers: Iterable[Provider]) -> Explanation:
    """Explains an effect: first what became of it, and then whether the model was told."""
    reader = question.reader
    try:
        state = streams.effect(reader, key).read()[0]
    except Erased:
        return Explanation("erased", f"The key {key!r} was used, and has been erased. It cannot be used again.")
    # A provider answers only for the present.
    asked = [p for p in providers if reader.is_live and p.lookup and (state is None or p.name == state.provider)]
    lookups = [streams.ask_provider(reader, provider, key) for provider in asked]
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
    if receipts and (state is None or not state.is_performed):
        in_log = f"has it as {state.status}" if state else "has never heard of it"
        return answer(Explanation("effect_lost", f"The provider has performed {key!r}, and the log {in_log}."))
    if state is None:
        return answer(Explanation("never_stored", f"Nothing was ever requested under the key {key!r}."))
    if state.status not in ("succeeded", "pending"):
        verdict: Verdict = "unknown" if state.is_in_doubt else "not_performed"
        return answer(Explanation(verdict, f"{key!r} is {state.status.replace('_', ' ')}."))
    if asked and not found:
        is_settled = state.performed_at is not None and lookups[0].asked_at - state.performed_at >= asked[0].settle
        words = f"The log says that {key!r} succeeded, and {state.provider} has no receipt for it."
        return answer(Explanation("effect_lost" if is_settled else "unknown", words))
    return answer(_was_the_model_told(question, state, receipts))


def _was_the_model_told(question: Question, state: EffectState, receipts: tuple[Receipt, ...]) -> Explanation:
    done = f"{state.key!r} was performed, at event {state.performed_seq}."
    conversation = question.conversation_name() or state.conversation
    mentions = _messages_about(Lineage(question.reader, conversation), state, receipts) if conversation else []
    if not mentions and state.conversation not in (None, conversation):
        mentions = _messages_about(Lineage(question.reader, state.conversation or ""), state, receipts)
    if mentions:
        explanation = _explain_messages(question, mentions)
    elif resumed := _resumed_before(question, conversation, state.performed_seq or 0, state.run):
        explanation = resumed
    elif conversation:
        explanation = Explanation("never_stored", f"No later message of {conversation!r} holds its result.")
    else:
        explanation = Explanation("unknown", "Its run has no conversation to show what the model got.")
    return replace(explanation, message=f"{done} {explanation.message}")


def _messages_about(lineage: Lineage, state: EffectState, receipts: tuple[Receipt, ...]) -> list[Event]:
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
    given = to_json(messages.parsed(call.arguments))
    return call.tool == state.tool and not differing_arguments(
        state.arguments or {}, given if isinstance(given, dict) else None
    )
