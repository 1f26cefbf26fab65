"""The handles that a memory gives out: a conversation, a run, a record and a view."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property, partial, reduce
from typing import Any, Unpack

from deedlog.conversations import context_builder, forks, message_pages, reply_writer
from deedlog.conversations.context_builder import Context, TokenCounter
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.conversations.token_estimate import estimate_tokens
from deedlog.decisions.run_rules import check_identity
from deedlog.decisions.undo_rules import UndoReport
from deedlog.effects import run_stops, run_writer, undo
from deedlog.effects.call_span import traced
from deedlog.effects.caller import LocalCaller, Outcome
from deedlog.effects.declaration import BoundCall, Declaration, Effect, EffectSpec, declaration_of
from deedlog.effects.run_writer import RunWriter
from deedlog.events import bodies, codec, conversation_events, message_input, values
from deedlog.events.callbacks import refuse_if_only_reading, refuse_inside_event_loop
from deedlog.events.clock import check_span
from deedlog.events.codec import Event
from deedlog.events.errors import EffectForbidden, Erased, InvalidInput, NotFound
from deedlog.events.limits import MAX_SEQ, check_count, check_name, check_optional_name, check_optional_note
from deedlog.events.message_input import AnyMessage, Item, NewMessage, Place
from deedlog.events.messages import Message
from deedlog.events.run_events import RunCheckpointed, RunEnded, RunResumed, StepCompleted
from deedlog.memory.runtime import Runtime, runtime_of
from deedlog.projections import conversation_state
from deedlog.projections.conversation_state import ReplyState
from deedlog.projections.effect_state import EffectState
from deedlog.projections.record_state import RecordState
from deedlog.projections.run_state import RunState
from deedlog.replay import streams, subscriptions
from deedlog.replay.lineage import Lineage
from deedlog.replay.paging import Page, Paging, Period
from deedlog.replay.reader import keep_masks
from deedlog.storage.writer import Appended


class Conversation:
    """A conversation: what was said, in order. It exists from its first event, and belongs to that event's user.

    A conversation that began without a user is shared, and each of its messages carries its writer's user.
    """

    def __init__(self, runtime: Runtime, name: str, user: str | None) -> None:
        self.id, self._runtime, self._asking_as = name, runtime, user
        self._chat_writer = runtime.conversation(name, user)

    def __repr__(self) -> str:
        return f"<conversation {self.id!r}>"

    def append(
        self,
        message: AnyMessage | Item,
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store one message, as given. It is on disk when this returns.

        A retry under the same `key` returns the first result. Keys are per conversation, and one that comes with other
        content raises KeyConflict. `time` is when the message was said, if not now, and is local if it has no zone. It
        counts as content, and never decides the order. With `expected_version`, VersionConflict is raised unless
        `version()` is that number.

        Of an `anthropic` Message, the fields beside `role` and `content`, such as `usage`, become the metadata, unless
        you give your own or write through the HTTP client or a streamed reply. A LangChain or Gemini object is stored
        as its `model_dump(mode="json")`, Gemini's without the empty fields. LangChain's `messages_to_dict` and `dumpd`
        are read too.
        """
        return self._chat_writer.add((message_input.checked(message, time, "message"),), key, expected_version)

    def extend(
        self,
        messages: Iterable[AnyMessage | Item],
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """Store all of the messages, or none. The result's `seq` is that of the last."""
        if taken := message_input.all_checked(messages, time):
            return self._chat_writer.add(taken, key, expected_version)
        return Appended(self._runtime.reader.head().seq, self.version(), 0)

    def describe(self, metadata: dict[str, Any]) -> None:
        """Keep facts about the conversation as a whole, such as a title. They replace the earlier ones."""
        message_input.check_object(metadata, "metadata")
        self._chat_writer.write_unless(
            lambda: values.canonical(self.metadata()) == values.canonical(self._runtime.masked(metadata)),
            lambda names: conversation_events.ConversationDescribed(**names, metadata=metadata),
        )

    def close(self) -> None:
        """Mark the conversation as finished. A later message opens it again."""
        self._chat_writer.write_unless(
            lambda: isinstance(
                self._newest(conversation_events.MessageAdded, conversation_events.ConversationClosed),
                conversation_events.ConversationClosed,
            ),
            lambda names: conversation_events.ConversationClosed(**names),
        )

    def messages(self, *, last: int | None = None) -> list[Message]:
        """The messages, oldest first, as they were given but with secrets masked. `last` limits them to the newest."""
        limit = MAX_SEQ if last is None else check_count(last, "last")
        return self._read(is_whole=last is None).newest_messages(limit)

    def page(
        self,
        *,
        role: str | Iterable[str] | None = None,
        kind: str | Iterable[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        **where: Unpack[Paging],
    ) -> Page[message_pages.StoredMessage]:
        """Up to `limit` messages from the start, `after` or `before` a cursor, or `from_end`.

        Whatever a message's shape, its `role` counts as "system", "developer", "user" or "assistant", or as "tool" if
        it holds only results. `kind` is "text", "tool_call" or "tool_result". A filter that few messages pass reads on
        until the page is full. A cursor from another query, tenant or history raises InvalidCursor.
        """
        return message_pages.page(self._read(is_whole=False), role, kind, Period(since, until), **where)

    def metadata(self) -> dict[str, Any]:
        """What `describe` was last given."""
        described = self._newest(conversation_events.ConversationDescribed)
        return described.metadata if isinstance(described, conversation_events.ConversationDescribed) else {}

    def tool_calls(self) -> list[conversation_state.ObservedCall]:
        """The calls that appear in the messages, each paired with its result."""
        return conversation_state.observed_calls(self._events())

    def timeline(self) -> list[Event]:
        """The conversation's own events, in order."""
        return list(self._events())

    def state(self) -> conversation_state.ConversationState | None:
        """The conversation's user, status and number of messages."""
        return reduce(conversation_state.evolve, self._chat_writer.readable().own_events(), None)

    def version(self) -> int:
        """The number of the conversation's own events, to give as `expected_version`."""
        return self._runtime.reader.version(self._chat_writer.lineage.stream)

    def fork(self, id: str, *, at: int | None = None) -> "Conversation":
        """A conversation that shares this one's history up to and including the event `at`, or all of it.

        With `at=0` it shares nothing. Forking writes one small event, and doing it again changes nothing. Reading a
        fork takes one more read for each ancestor that it reaches.
        """
        made = Conversation(self._runtime, id, self._asking_as)
        forks.fork(self._chat_writer, made.id, at)
        return made

    def tree(self) -> list[forks.Branch]:
        """Every conversation that has the same root as this one, depth first."""
        return forks.tree(self._chat_writer.readable(), self._runtime.views, self._asking_as)

    def compare(self, other: str) -> forks.Comparison:
        """What this conversation (left) and another (right) hold after the last message that they share."""
        return forks.compare(
            self._chat_writer.readable(), self._runtime.conversation(other, self._asking_as).readable()
        )

    def stream(
        self,
        id: str,
        *,
        role: str | None = None,
        flush_every: timedelta = reply_writer.FLUSH_EVERY,
        abandon_after: timedelta = reply_writer.ABANDON_AFTER,
    ) -> reply_writer.ReplyWriter:
        """Start a reply that is saved as it arrives, or resume one. Its role is "assistant" by default.

        Raises ReplyClosed if the reply is completed or cancelled. An earlier writer gets that error too, once its reply
        has been cancelled or resumed by another. Readers see only the chunks that have been saved.
        """
        spans = check_span(flush_every, "flush_every"), check_span(abandon_after, "abandon_after")
        return reply_writer.ReplyWriter(
            self._chat_writer, check_name(id, "reply's id"), check_optional_name(role, "role"), *spans
        )

    def follow(self, id: str, *, after: int = 0) -> subscriptions.ReplyFeed:
        """The reply's chunks after the number `after`, live, until it ends.

        The feed's `state` then says how it ended.
        """
        name, seen = check_name(id, "reply's id"), check_count(after, "after")
        return subscriptions.ReplyFeed(self._runtime.reader, self.id, name, seen, self._chat_writer.check_reply)

    def reply(self, id: str) -> ReplyState | None:
        """A streamed reply's status and its text so far."""
        reader = self._chat_writer.readable().reader
        state = subscriptions.read_reply_with_text(
            reader, subscriptions.reply_stream(reader, self.id, check_name(id, "reply's id"))
        )[0]
        return state and self._chat_writer.check_reply(state)

    def cancel_reply(self, id: str, reason: str | None = None) -> None:
        """End a streamed reply without adding a message."""
        reply_writer.cancel_reply(
            self._chat_writer, check_name(id, "reply's id"), check_optional_note(reason, "reason")
        )

    def context(
        self, budget: int, *, count_tokens: TokenCounter = estimate_tokens, record: bool = True, key: str | None = None
    ) -> Context:
        """What to send to the model, within `budget` tokens. It is recorded, unless the memory is read-only.

        A retry under the same `key` gives the messages that were recorded then, or raises KeyConflict if the budget
        differs. System messages come first, unless they were said among the chosen turns. Then come pins, summaries and
        the turns. The work grows with the budget, the oldest chosen turn and the number of system messages, pins and
        summaries, but not with the conversation.

        `count_tokens` is a function of one message. The default counts four bytes of JSON as a token, and media by the
        providers' published rules. An image is 1.2 tokens for each 32-pixel square in OpenAI's shapes (up to 3,000, or
        308 at "low" detail and 12,000 at "original"), 1,120 in Gemini's, and otherwise one for each 28-pixel square (up
        to 4,784). A second of audio is 32 (10 for OpenAI), a second of video 102, and a PDF's page 3,000 (560 for
        Gemini).

        A link or a file's id is never fetched, and counts as one minute or one page. A file that cannot be measured
        counts as a second for each 16 KB of audio or 250 KB of video, or a page for each 100 KB. An image of either
        kind is 1,600 tokens.
        """
        runtime, lineage, user = self._runtime, self._read(), self._chat_writer.user()
        writer = runtime.writer if record and runtime.may_write else None
        index = runtime.views if runtime.reader.is_live and runtime.store.views_access == "write" else None
        return context_builder.build(lineage, index, writer, user, check_count(budget, "budget"), count_tokens, key)

    def contexts(self) -> list[Event]:
        """The records of the contexts that were built, oldest first."""
        reader = self._chat_writer.readable().reader
        records = reader.stream(reader.stream_id("context", self.id))
        return [event for event in records if isinstance(event.body, conversation_events.ContextSupplied)]

    def supplied(self, seq: int) -> Context:
        """Exactly what the context recorded at `seq` held, checked against its hash."""
        return context_builder.reproduce(self._read(), check_count(seq, "seq"))

    def pin(self, seq: int, *, place: Place = "start") -> None:
        """Keep a message in every context: after the system messages, or just before the newest turn."""
        message_input.check_place(place)
        self._chat_writer.set_pin(seq, place)

    def unpin(self, seq: int) -> None:
        """Take back a pin."""
        self._chat_writer.set_pin(seq, None)

    def correct(self, message: AnyMessage, *, key: str | None = None) -> Appended:
        """Append a message that sets something right, pinned at the end of every context."""
        return self.append(NewMessage(message_input.check_message(message, "message"), pin="end"), key=key)

    def summarize(
        self,
        summary: str | AnyMessage,
        *,
        last: int,
        first: int | None = None,
        key: str | None = None,
        read_at: int | None = None,
    ) -> Appended:
        """Let a summary stand in contexts for the messages `first` (or the very first) to `last`. They are kept.

        Text becomes a system message in the shape of the message `last`, or a user's message for Gemini and Converse.
        Give a whole message to choose for yourself. A newer summary replaces any whose range lies within its own.

        Raises Erased if one of the messages was erased after it may have been read. To be exact, note `mem.head` before
        you read them, and give it as `read_at`. The default is this handle's first read, or its first since such a
        refusal. If the handle has read only pages or nothing, the memory's first read of the conversation and the time
        of `last` count too.
        """
        read_at = None if read_at is None else check_count(read_at, "read_at")
        checked = message_input.check_message({"content": summary} if isinstance(summary, str) else summary, "summary")
        given = summary if isinstance(summary, str) else checked
        return self._chat_writer.summarize(given, first, last, key, read_at)

    def _events(self) -> Iterator[Event]:
        return self._read().oldest_first()

    def _read(self, *, is_whole: bool = True) -> Lineage:
        """The history, for reads that hand out messages from which a summary could be written."""
        if self._runtime.may_write:
            self._chat_writer.note_read(is_whole=is_whole)
        return self._chat_writer.readable()

    def _newest(self, *kinds: type[bodies.Body]) -> bodies.Body | None:
        """The newest of the conversation's own events that is of one of these types."""
        own = self._runtime.reader.stream_newest_first(self._chat_writer.readable().stream, 4)
        return next((event.body for event in own if isinstance(event.body, kinds)), None)


class Run:
    """A run: one piece of work. To resume it after a crash, run the same code again under the same id.

    Once a run has ended, it still gives recorded results, and raises RunFinished for anything new.
    """

    def __init__(self, runtime: Runtime, name: str, conversation: str | None, user: str | None) -> None:
        self.id = check_name(name, "run's id")
        self._runtime = runtime
        self._conversation = check_optional_name(conversation, "conversation's id")
        self._user = check_optional_name(user, "user")
        self._unseal = runtime.reader.unseal
        self._called: dict[Declaration, None] = {}

    def __repr__(self) -> str:
        return f"<run {self.id!r}>"

    def call(self, effect: Effect, /, *args: Any, **kwargs: Any) -> Any:
        """Perform the effect, unless it has been performed; either way, return its recorded result.

        It is safe to call again after any crash. A result that is not JSON is recorded as the nearest JSON value, and
        every caller gets that. It raises:

        - ApprovalRequired, Denied, CapReached or EffectsPaused if the effect may not run.
        - NotPerformed if it certainly failed, and EffectReversed if the provider has since reversed it.
        - OutcomeUnknown if it may have happened. That is EffectInProgress while another caller's attempt runs, and may
          be EffectHeld after a rollback.
        - ProviderUnavailable if the `lookup` fails before a first attempt. Nothing is performed.
        - KeyConflict for other arguments under a used key, WrongUser for a key that another user's run has used, and
          Erased, for good, for a key that was forgotten.
        """
        return self.perform(effect, *args, **kwargs).result

    def perform(self, effect: Effect, /, *args: Any, **kwargs: Any) -> Outcome:
        """As `call`, but it also says whether the result is replayed, and what an approver has edited."""
        self._refuse_unless_acting()
        if not isinstance(effect, Effect):
            raise InvalidInput("run.call takes a function declared with @deedlog.effect. For others, use run.step.")
        self._called[declared := declaration_of(effect)] = None
        return call_in(self, declared, declared.bind(args, kwargs))

    def undo(self, *effects: Effect, reason: str | None = None) -> UndoReport:
        """Compensate the run's effects, newest first and each at most once. From now on it takes no step forward.

        The run's unused approvals are withdrawn. Effects that are unknown or pending are looked up first. If the
        provider cannot say, this raises OutcomeUnknown, and compensates nothing until a person has settled it. An
        effect that another run performed, and this one only reused, is left alone. A run that reused an effect which is
        being undone takes no further step either.

        It raises what `call` raises, and is safe to call again after that or after any crash. This process has to have
        imported the effects' declarations. `effects` are needed only if it declares several of one name.
        """
        self._refuse_unless_acting()
        known, why = [*self._called, *undo.declarations_of(effects)], check_optional_note(reason, "reason")
        next_step = partial(run_stops.next_undo_step, self._run_writer, self._runtime.detector, why)
        return undo.undo(next_step, partial(call_in, self), known)

    def withdraw(self, key: str, *, reason: str | None = None) -> bool:
        """Withdraw the approval that the run asked for under this key. False if none could still be used."""
        why = check_optional_note(reason, "reason")
        return run_stops.withdraw(self._run_writer, self._runtime.detector, check_name(key, "key"), why)

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the function and record its result, or return the result that is recorded under `name`.

        A crash in the middle repeats the step, so it must be harmless to repeat.
        """
        return run_writer.run_step(self._run_writer, check_name(name, "step's name"), function, args, kwargs)

    def checkpoint(self, state: Any, *, key: str | None = None) -> int:
        """Save any JSON value to resume from. Returns its sequence number, the same for a retry under `key`."""
        values.check(state, "state")
        return self._run_writer.checkpoint(state, key).seq

    def resume(self, at: int | None = None) -> Any:
        """Go on from the newest checkpoint, or from the one at `at`. Returns its value, or None if there is none.

        Unlike `last_checkpoint` this is recorded, so `why` can tell what the run went back past.
        """
        if at is None and (at := getattr(self.state(), "checkpoint_seq", None)) is None:
            return None
        body = self._body_at(check_count(at, "at"))
        if not isinstance(body, RunCheckpointed) or body.run != self.id:
            raise NotFound(f"Event {at} is not a checkpoint of the run {self.id!r}. Nothing was written.")
        if getattr(self.state(), "status", None) == "running":
            self._run_writer.write(RunResumed, checkpoint=at)
        return body.state

    def lease(self, owner: str | None = None, *, duration: timedelta = timedelta(seconds=60)) -> None:
        """Take or renew the sole right to write to the run, for this handle. Raises LeaseHeld.

        A holder whose lease was taken over can write no more. The same `owner` may take it back after a restart.
        """
        self._run_writer.lease(check_optional_name(owner, "owner"), check_span(duration, "duration"))

    def release(self) -> None:
        """Give up the lease."""
        self._run_writer.release()

    def complete(self, result: Any = None) -> None:
        """End the run, and record its result."""
        values.check(result, "result")
        self._run_writer.end("completed", result=result)

    def fail(self, reason: str | None = None) -> None:
        """End the run as failed."""
        self._run_writer.end("failed", reason=check_optional_note(reason, "reason"))

    def cancel(self, reason: str | None = None) -> None:
        """End the run as cancelled, and withdraw the approvals that it has asked for and not used."""
        run_stops.cancel(self._run_writer, self._runtime.detector, check_optional_note(reason, "reason"))

    def state(self) -> RunState | None:
        """The run's status, lease and counts."""
        state = streams.run(self._runtime.reader, self.id).read()[0]
        if state is not None:
            check_identity(state, self._conversation, self._user)
        return state

    def last_checkpoint(self) -> Any:
        """The newest saved value, or None."""
        state = self.state()
        body = self._body_at(state.checkpoint_seq if state else None)
        return body.state if isinstance(body, RunCheckpointed) else None

    def result(self) -> Any:
        """What `complete` was given, or None."""
        state = self.state()
        body = self._body_at(state.ended_seq if state else None)
        return body.result if isinstance(body, RunEnded) else None

    def steps(self) -> dict[str, Any]:
        """The recorded result of each step, in the order that they finished."""
        return {e.body.step: self._unseal(e.body).result for e in self.timeline() if isinstance(e.body, StepCompleted)}

    def effects(self) -> list[EffectState]:
        """The state of each effect that the run has asked for."""
        state, found = self.state(), []
        for key in state.effects if state else ():
            with suppress(Erased):
                found.append(streams.effect(self._runtime.reader, key).read()[0])
        return [effect for effect in found if effect is not None]

    def timeline(self) -> list[Event]:
        """The run's own events and those of its effects, in order."""
        self.state()
        return streams.run_timeline(self._runtime.reader, self.id)

    def _refuse_unless_acting(self) -> None:
        refuse_if_only_reading()
        if not self._runtime.reader.is_live:
            raise EffectForbidden("An effect cannot be called from a replay. Nothing was performed.")

    def _body_at(self, seq: int | None) -> object:
        entry = self._runtime.reader.entry(seq or 0)
        return self._unseal(codec.decode(entry).body) if entry else None

    @cached_property
    def _run_writer(self) -> RunWriter:
        return self._runtime.run(self.id, self._conversation, self._user)


def conversation_writer_of(conversation: Conversation) -> ConversationWriter:
    """The writer behind a handle, for code that has to act as that same handle."""
    return conversation._chat_writer  # noqa: SLF001


def run_writer_of(run: Run) -> RunWriter:
    """The writer behind a handle, which holds the handle's lease."""
    return run._run_writer  # noqa: SLF001


def call_in(
    run: Run, declared: Declaration, bound: BoundCall, spec: EffectSpec | None = None, call_id: str | None = None
) -> Outcome:
    """Make a call that is bound already, for code that works out the key itself."""
    refuse_if_only_reading()
    if declared.is_async and not bound.only_resolves:
        refuse_inside_event_loop()
    runtime = runtime_of(run)
    caller = LocalCaller(run_writer := run_writer_of(run), runtime.call_services, declared, bound, spec)
    call = partial(runtime.while_open, caller.call)
    return traced(call, declared, bound, conversation=run_writer.conversation, call_id=call_id, masked=runtime.masked)


def with_masks(run: Run) -> Run:
    """A handle for showing the run to a person: its steps, checkpoint and result have masks."""
    shown = copy.copy(run)
    shown._unseal = keep_masks  # noqa: SLF001
    return shown


class Record:
    """A business record: a thing in the world, such as an order, and the effects on it."""

    def __init__(self, runtime: Runtime, name: str) -> None:
        self.id = check_name(name, "record's id")
        self._runtime = runtime

    def __repr__(self) -> str:
        return f"<record {self.id!r}>"

    def state(self) -> RecordState | None:
        return streams.record_state(self._runtime.reader, self.id)

    def timeline(self) -> list[Event]:
        return streams.record_timeline(self._runtime.reader, self.id)


class StoredView:
    """A view, built in or your own. Every read is up to date with the log."""

    def __init__(self, runtime: Runtime, name: str) -> None:
        self.name = name
        self._runtime = runtime
        self._projection = runtime.views.named(name)
        self._table = self._projection.tables[0]

    def __repr__(self) -> str:
        return f"<view {self.name!r}>"

    def get(self, key: str, default: Any = None) -> Any:
        found = self._runtime.views.get(self._projection, self._table, [check_name(key, "key")])
        return self._table.shown(found[key]) if key in found else default

    def rows(self) -> dict[str, Any]:
        """Every row, in the order that they began."""
        return {
            key: self._table.shown(state) for key, state in self._runtime.views.items(self._projection, self._table)
        }

    def digest(self) -> str:
        """A hash of all the view's rows. Equal digests mean equal views."""
        return self._runtime.views.digest(self._projection)
