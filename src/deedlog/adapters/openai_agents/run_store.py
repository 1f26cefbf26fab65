"""Saves and loads the state of an Agents SDK run, together with the session items that the run has made.

What is stored has no application context, no readable secret, and no second copy of the history.

Resuming twice duplicates no item. The items of a segment (one call of the SDK's Runner) commit together with the state
that follows it, at the version of the state that it began from. So of any workers that begin from the same state, only
one commits.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from agents import RunResult
from agents._tool_invocation import tool_invocation_identity
from agents.run_internal.items import digest_input_item
from msgspec import Struct
from msgspec.structs import replace

from deedlog.adapters.openai_agents import history
from deedlog.adapters.openai_agents.history import SessionItem, without_orphans
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.effects.run_writer import RunSnapshot
from deedlog.events import codec, values
from deedlog.events.bodies import Body
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.errors import Erased, KeyConflict, NotFound, RunFinished
from deedlog.events.framework_events import AgentBegun, AgentFinished, AgentPaused
from deedlog.events.messages import Message
from deedlog.events.run_events import RunEnded
from deedlog.memory.run_handle import Run, run_writer_of
from deedlog.memory.runtime import runtime_of
from deedlog.replay.lineage import Lineage
from deedlog.storage.masking.masker import Masker
from deedlog.storage.writer import Transaction

State = dict[str, Any]
Part = tuple[int, int] | Message

_NO_CONTEXT = {"original_type": "none", "serialized_via": "none", "requires_deserializer": False, "omitted": False}


def state_of(result: RunResult) -> State:
    """A paused run's state as JSON.

    The application's context is left out: it often holds clients and keys, and each call supplies it again.
    """
    state = result.to_state().to_json(context_serializer=lambda _: {})
    for each in _objects(state):
        if "context_meta" in each and "tool_invocations" in each:
            each.update(context=None, context_meta=_NO_CONTEXT)
    checked: State = values.decode(values.encode(state))
    return checked


def _call_ids(state: State) -> set[str]:
    """The ids of the run's tool calls, answered or not. A hosted tool's request for approval has only an `id`."""
    return {found for each in _objects(state) for name in ("call_id", "id") if isinstance(found := each.get(name), str)}


def _mask_state(state: State, masker: Masker) -> tuple[State, list[str]]:
    """Mask the state's secrets, and return it with their kinds.

    The SDK's digests of items are computed again: the SDK checks them, and the old ones would confirm a guess at a
    secret.
    """
    clean, kinds = masker.mask(state)
    if not kinds:
        return state, kinds
    tools = {None, *(name for each in _objects(state) if isinstance(name := each.get("tool_name"), str))}
    renewed: dict[str, str] = {}
    for old, new in _changed(state, clean):
        if "call_id" in old or "role" in old or "type" in old:
            renewed.update((a, b) for a, b in zip(_digests(old, tools), _digests(new, tools), strict=True) if a and b)
    clean = values.decode(values.encode(clean))  # It shares what did not change with the original.
    for each in _objects(clean):
        for field in ("fingerprint", "digest"):
            if isinstance(digest := each.get(field), str):
                each[field] = renewed.get(digest, digest)
    return clean, kinds


def _pack_history(items: Sequence[Message], shown: Sequence[SessionItem]) -> list[Part]:
    """Replace each series of items that the session has by the sequence numbers of its first and last events."""
    places: dict[bytes, list[int]] = {}
    for index, each in enumerate(shown):
        places.setdefault(values.canonical(_as_saved(each.message)), []).append(index)
    parts: list[Part] = []
    end = len(shown)
    for item in reversed(items):
        equal = places.get(values.canonical(item), [])
        if not (earlier := bisect_left(equal, end)):
            parts.append(item)
            continue
        index = equal[earlier - 1]
        if index == end - 1 and parts and isinstance(parts[-1], tuple):
            parts[-1] = (shown[index].seq, parts[-1][1])
        else:
            parts.append((shown[index].seq, shown[index].seq))
        end = index
    return parts[::-1]


def _unpack_history(parts: Sequence[Part], shown: Sequence[SessionItem], *, has_gaps: bool) -> list[Message]:
    seqs, found = [each.seq for each in shown], list[SessionItem]()
    for part in parts:
        if isinstance(part, dict):
            found.append(SessionItem(0, part))
        else:
            found += shown[bisect_left(seqs, part[0]) : bisect_left(seqs, part[1] + 1)]
    return [_as_saved(each.message) for each in (without_orphans(found) if has_gaps else found)]


def _as_saved(message: Message) -> Message:
    """The message as `RunState.to_json` would rewrite it."""
    if message.get("role") != "assistant":
        return message
    saved = {"status": "completed"} | message
    if isinstance(text := message.get("content"), str):
        saved["content"] = [{"type": "output_text", "text": text}]
    return saved


def _digests(item: Message, tools: set[str | None]) -> Iterator[str | None]:
    yield digest_input_item(item)
    for tool in tools:
        for role in (None, "handoff"):
            identity = tool_invocation_identity(item, tool_name=tool, invocation_role=role)
            yield identity[2] if identity else None


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _objects(child)


def _changed(old: Any, new: Any) -> Iterator[tuple[Message, Message]]:
    if old is new or not isinstance(old, dict | list):
        return
    if isinstance(old, dict):
        yield old, new
        old, new = old.values(), new.values()
    for pair in zip(old, new, strict=True):
        yield from _changed(*pair)


class StaleProgress(Exception):
    """The state that a segment began from has changed. Its items are dropped, and the run is loaded again."""


class UnmaskedState(NamedTuple):
    """A paused state with the secrets that storing it destroyed.

    It stays in this process, and is valid until the next save or erasure.
    """

    link: bytes
    erasures: int
    state: bytes


class RunProgress(Struct, kw_only=True):
    """Where a run stands. `state` is set while it is paused, and `finished` once it has ended."""

    version: int
    erasures: int
    begun_seq: int = 0
    inputs: list[Message] = []
    state: State | None = None
    finished: AgentFinished | None = None
    last_item: int = 0  # The session's newest item when it was saved.
    read_seqs: set[int] = set()  # The messages that the work may have copied.


class RunStore:
    """The stored progress of one run in one session."""

    def __init__(self, run: Run, chat_writer: ConversationWriter, unmasked: dict[str, UnmaskedState]) -> None:
        self.session_id = chat_writer.lineage.name
        self._run, self._chat_writer, self._unmasked = run, chat_writer, unmasked
        self._reader = chat_writer.lineage.reader
        self._stream = self._reader.stream_id("agent", run.id)

    def version(self) -> int:
        return self._reader.version(self._stream)

    def load(self, given: list[Message] | None) -> RunProgress:
        """Read where the run stands. `given` is the caller's input, which must match the input that it began with."""
        lineage, erasures = self._chat_writer.readable(), self._reader.erasures()
        snapshot = run_writer_of(self._run).snapshot()
        last = next(self._reader.stream_newest_first(self._stream, 1), None)
        progress = RunProgress(version=last.version if last else 0, erasures=erasures)
        if last is not None:
            self._load_inputs(progress, last, given)
        elif given is None:
            raise NotFound(f"The run {self._run.id!r} has not begun, so it needs an input. Nothing was written.")
        if last and isinstance(last.body, AgentFinished):
            self._unmasked.pop(self._run.id, None)
            progress.finished = self._reader.unseal(last.body)
            return progress
        if snapshot.refusal:
            raise snapshot.refusal
        if last and isinstance(last.body, AgentPaused):
            self._load_state(
                progress, last, self._reader.unseal(last.body), Lineage(self._reader, lineage.name).at(last.seq)
            )
        self._check_still_shown(progress)
        return progress

    def unknown_calls(self, call_ids: Iterable[str]) -> set[str]:
        """The ids that are in no saved state of the run.

        Older states are searched too, because the calls of an agent that is used as a tool leave the state once they
        end.
        """
        unknown = set(call_ids)
        for event in self._reader.stream_newest_first(self._stream, 1) if unknown else ():
            if isinstance(event.body, AgentPaused) and not (unknown := unknown - _call_ids(event.body.state)):
                break
        return unknown

    def earlier_items(self, progress: RunProgress, limit: int | None) -> list[Message]:
        """The session as it was before the run's input, for a run that starts or starts again."""
        lineage = self._chat_writer.snapshot()
        found = history.for_model(lineage.at(progress.begun_seq) if progress.begun_seq else lineage, limit)
        progress.read_seqs.update(each.seq for each in found)
        return [each.message for each in found]

    def begin(self, progress: RunProgress, items: Sequence[Message], given: list[Message]) -> None:
        def bodies(snapshot: RunSnapshot) -> list[Body]:
            # The digest is kept with the messages, so that it is erased with them.
            inputs = history.message_events(
                self._chat_writer, items, {"run": self._run.id, "input": self._digest(given)}
            )
            return [AgentBegun(**self._names(snapshot), inputs=len(inputs)), *inputs]

        progress.last_item = self._commit(progress, bodies)
        progress.version, progress.begun_seq = 1, progress.last_item - len(items)
        progress.read_seqs.update(range(progress.begun_seq + 1, progress.last_item + 1))

    def pause(self, progress: RunProgress, items: Sequence[Message], state: State, awaits_decision: bool) -> None:
        secret_filter = self._chat_writer.writer().secret_filter
        clean, kinds = _mask_state(state, secret_filter.masker)
        kept = state if secret_filter.sealer else clean  # The form in which session items are read back.
        earlier, rest = kept["original_input"], kept | {"original_input": None}
        earlier = [{"role": "user", "content": earlier}] if isinstance(earlier, str) else earlier

        def bodies(snapshot: RunSnapshot) -> list[Body]:
            parts = _pack_history(earlier, self._candidates(progress, len(earlier)))
            # An item that is not the session's was made by a filter or a handoff, from any of the messages.
            rests_on = 1 if any(isinstance(part, dict) for part in parts) else progress.begun_seq
            values.check([rest, parts], "The run's state")
            paused = AgentPaused(**self._names(snapshot), state=rest, history=parts, rests_on_from=rests_on)
            paused = replace(paused, awaits_decision=awaits_decision)
            shown = replace(paused, state=clean | {"original_input": None}, masked=tuple(kinds))
            return [*history.message_events(self._chat_writer, items), secret_filter.apply(paused, shown)]

        link = self._reader.head_at(self._commit(progress, bodies)).link
        self._unmasked.pop(self._run.id, None)
        if kinds and not secret_filter.sealer:
            self._unmasked[self._run.id] = UnmaskedState(link, progress.erasures, values.encode(state))

    def finish(self, progress: RunProgress, items: Sequence[Message], agent: str, output: Any) -> None:
        def bodies(snapshot: RunSnapshot) -> list[Body]:
            finished = AgentFinished(
                **self._names(snapshot), agent=agent, output=output, rests_on_from=progress.begun_seq
            )
            ended = RunEnded(run=self._run.id, user=snapshot.user, status="completed")
            return [*history.message_events(self._chat_writer, items), finished, ended]

        self._commit(progress, bodies)
        self._unmasked.pop(self._run.id, None)

    def _commit(self, progress: RunProgress, bodies: Callable[[RunSnapshot], list[Body]]) -> int:
        lineage, seqs = self._chat_writer.lineage, progress.read_seqs

        def decide(transaction: Transaction) -> int:
            transaction.version(lineage.stream)
            snapshot = run_writer_of(self._run).snapshot()
            transaction.expect(snapshot.expected)
            if transaction.version(self._stream) != progress.version:
                raise StaleProgress
            if transaction.erasures != progress.erasures and seqs and not seqs.isdisjoint(lineage.erased(min(seqs))):
                raise StaleProgress
            if snapshot.refusal:
                raise snapshot.refusal
            self._check_still_shown(progress)
            return transaction.append([*snapshot.opening, *bodies(snapshot)]).seq

        return self._chat_writer.writer().transact(decide)

    def _load_inputs(self, progress: RunProgress, last: Event, given: list[Message] | None) -> None:
        first = next(self._reader.stream(self._stream, first_page=1))
        count = first.body.inputs if isinstance(first.body, AgentBegun) else 0
        found = [self._body(seq) for seq in range(first.seq + 1, first.seq + count + 1)]
        inputs = [body for body in found if isinstance(body, MessageAdded)]
        if first.is_erased or last.is_erased or len(inputs) < count:
            self._unmasked.pop(self._run.id, None)
            raise Erased(f"The run {self._run.id!r} depends on an erased message. Nothing was done; start a new run.")
        if given is not None and inputs and (inputs[0].metadata or {}).get("input") != self._digest(given):
            raise KeyConflict(
                f"The run {self._run.id!r} began with another input. Nothing was done; new input needs a new run_id.",
                key=self._run.id,
                seq=first.seq,
            )
        progress.begun_seq, progress.inputs, progress.last_item = (
            first.seq,
            [body.message for body in inputs],
            first.seq + count,
        )
        progress.read_seqs.update(range(first.seq + 1, progress.last_item + 1))

    def _load_state(self, progress: RunProgress, event: Event, paused: AgentPaused, then: Lineage) -> None:
        oldest = min((part[0] for part in paused.history if isinstance(part, tuple)), default=progress.begun_seq)
        oldest = min(oldest, paused.rests_on_from)
        shown = list(takewhile(lambda each: each.seq >= oldest, history.newest_first(then)))[::-1]
        progress.read_seqs.update(each.seq for each in shown)
        progress.last_item = shown[-1].seq if shown else 0
        if (kept := self._unmasked.get(self._run.id)) and (kept.link, kept.erasures) == (event.link, progress.erasures):
            progress.state = values.decode(kept.state)
        else:
            self._unmasked.pop(self._run.id, None)
            earlier = _unpack_history(paused.history, shown, has_gaps=bool(then.skipped))
            progress.state = paused.state | {"original_input": earlier}

    def _check_still_shown(self, progress: RunProgress) -> None:
        """Refuse a run whose items have left the session.

        Going on would add outputs without their calls, which a model's API refuses on every later turn.
        """
        if progress.last_item <= progress.begun_seq:
            return
        shown = history.newest_first(self._chat_writer.lineage, 8)
        if next((each.seq for each in shown if each.seq <= progress.last_item), 0) == progress.last_item:
            return
        if (event := self._chat_writer.lineage.place(progress.last_item)) and not event.is_erased:
            raise RunFinished(
                f"The items of the run {self._run.id!r} have been popped, cleared or compacted, so it cannot go on. "
                "Nothing more was done; start a new run."
            )

    def _candidates(self, progress: RunProgress, count: int) -> list[SessionItem]:
        """The run's own items, and enough earlier ones to cover `count` even if the SDK dropped some."""
        found, left = [], 2 * count + 16
        for each in history.newest_first(self._chat_writer.lineage, left):
            found.append(each)
            if not (left := left - (each.seq < progress.begun_seq)):
                break
        return found[::-1]

    def _body(self, seq: int) -> Body | None:
        return self._reader.unseal(codec.decode(entry).body) if (entry := self._reader.entry(seq)) else None

    def _digest(self, given: list[Message]) -> str:
        return self._reader.log.identity.value_digest(runtime_of(self._run).masked(given))

    def _names(self, snapshot: RunSnapshot) -> dict[str, Any]:
        return {"run": self._run.id, "conversation": self.session_id, "user": snapshot.user}
