"""A run's saved state, and the items that go with it.

Why resuming twice duplicates no item: the items of a stretch of work are committed together with the state that
follows it, at the version of the state that it began from. Of any workers that begin from one state, one commits.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from deedlog.adapters.openai_agents import history, states
from deedlog.adapters.openai_agents.history import Shown
from deedlog.adapters.openai_agents.states import State
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.effects.run_writer import RunSnapshot
from deedlog.events import codec, values
from deedlog.events.bodies import Body, MessageAdded, RunEnded
from deedlog.events.codec import Event
from deedlog.events.errors import Erased, KeyConflict, NotFound, RunFinished
from deedlog.events.framework_events import AgentBegun, AgentFinished, AgentPaused
from deedlog.events.messages import Message
from deedlog.memory.handles import Run
from deedlog.replay.lineage import Lineage
from deedlog.storage.writer import retrying


class Overtaken(Exception):
    """What a stretch of work began from is no longer so. Its items are dropped, and the run is loaded again."""


class Unmasked(NamedTuple):
    """A paused state whose stored secrets were destroyed. It is good in this process until the next save or erasure."""

    link: bytes
    erasures: int
    state: bytes


class Position(Struct, kw_only=True):
    """Where a run stands. `state` is set while it is paused, and `finished` once it has ended."""

    version: int
    erasures: int
    begun_seq: int = 0
    inputs: list[Message] = []
    state: State | None = None
    finished: AgentFinished | None = None
    last_item: int = 0  # The session's newest item when it was saved.
    read: set[int] = set()  # The messages that the work may have copied.


class Saves:
    def __init__(self, run: Run, chat_writer: ConversationWriter, unmasked: dict[str, Unmasked]) -> None:
        self.session_id = chat_writer.lineage.name
        self._run, self._chat_writer, self._unmasked = run, chat_writer, unmasked
        self._reader = chat_writer.lineage.reader
        self._stream = self._reader.stream_id("agent", run.id)

    def version(self) -> int:
        return self._reader.version(self._stream)

    def load(self, given: list[Message] | None) -> Position:
        lineage, erasures = self._chat_writer.readable(), self._reader.erasures()
        snapshot = self._run._run_writer.snapshot()
        last = next(self._reader.stream_newest_first(self._stream, 1), None)
        at = Position(version=last.version if last else 0, erasures=erasures)
        if last is not None:
            self._load_inputs(at, last, given)
        elif given is None:
            raise NotFound(f"The run {self._run.id!r} has not begun, so it needs an input. Nothing was written.")
        if last and isinstance(last.body, AgentFinished):
            self._unmasked.pop(self._run.id, None)
            at.finished = self._reader.unseal(last.body)
            return at
        if snapshot.refusal:
            raise snapshot.refusal
        if last and isinstance(last.body, AgentPaused):
            self._load_state(at, last, self._reader.unseal(last.body), Lineage(self._reader, lineage.name).at(last.seq))
        self._check_still_shown(at)
        return at

    def unknown_calls(self, call_ids: Iterable[str]) -> set[str]:
        """Those that no saved state of the run has. The calls of an agent that is a tool leave it once they end."""
        unknown = set(call_ids)
        for event in self._reader.stream_newest_first(self._stream, 1) if unknown else ():
            if isinstance(event.body, AgentPaused) and not (unknown := unknown - states.call_ids(event.body.state)):
                break
        return unknown

    def earlier_items(self, at: Position, limit: int | None) -> list[Message]:
        """For a run that starts, or starts again: the session as it was before the run's input."""
        lineage = self._chat_writer.readable()
        found = history.for_model(lineage.at(at.begun_seq) if at.begun_seq else lineage, limit)
        at.read.update(each.seq for each in found)
        return [each.message for each in found]

    def begin(self, at: Position, items: Sequence[Message], given: list[Message]) -> None:
        def bodies(snapshot: RunSnapshot) -> list[Body]:
            # The digest is kept with the messages, so that it is erased with them.
            inputs = history.added(self._chat_writer, items, {"run": self._run.id, "input": self._digest(given)})
            return [AgentBegun(**self._names(snapshot), inputs=len(inputs)), *inputs]

        at.last_item = self._commit(at, bodies)
        at.version, at.begun_seq = 1, at.last_item - len(items)
        at.read.update(range(at.begun_seq + 1, at.last_item + 1))

    def pause(self, at: Position, items: Sequence[Message], state: State) -> None:
        screen = self._chat_writer.writer().secret_filter
        clean, kinds = states.masked(state, screen.masker)
        kept = state if screen.sealer else clean  # As the session's items, with which it is compared, are read back.
        earlier, rest = kept["original_input"], kept | {"original_input": None}
        earlier = [{"role": "user", "content": earlier}] if isinstance(earlier, str) else earlier

        def bodies(snapshot: RunSnapshot) -> list[Body]:
            runtime = states.pack(earlier, self._candidates(at, len(earlier)))
            # An item that is not the session's was made by a filter or a handoff, from who knows which messages.
            rests_on = 1 if any(isinstance(part, dict) for part in runtime) else at.begun_seq
            values.check([rest, runtime], "The run's state")
            paused = AgentPaused(**self._names(snapshot), state=rest, history=runtime, rests_on_from=rests_on)
            shown = replace(paused, state=clean | {"original_input": None}, masked=tuple(kinds))
            return [*history.added(self._chat_writer, items), screen.apply(paused, shown)]

        link = self._reader.head_at(self._commit(at, bodies)).link
        self._unmasked.pop(self._run.id, None)
        if kinds and not screen.sealer:
            self._unmasked[self._run.id] = Unmasked(link, at.erasures, values.encode(state))

    def finish(self, at: Position, items: Sequence[Message], agent: str, output: Any) -> None:
        def bodies(snapshot: RunSnapshot) -> list[Body]:
            finished = AgentFinished(**self._names(snapshot), agent=agent, output=output, rests_on_from=at.begun_seq)
            ended = RunEnded(run=self._run.id, user=snapshot.user, status="completed")
            return [*history.added(self._chat_writer, items), finished, ended]

        self._commit(at, bodies)
        self._unmasked.pop(self._run.id, None)

    def _commit(self, at: Position, bodies: Callable[[RunSnapshot], list[Body]]) -> int:
        reader, chat_writer = self._reader, self._chat_writer

        def once() -> int:
            erasures, expected = reader.erasures(), history.standing(chat_writer)
            snapshot = self._run._run_writer.snapshot()
            if self.version() != at.version:
                raise Overtaken
            if erasures != at.erasures and at.read and not at.read.isdisjoint(chat_writer.lineage.erased(min(at.read))):
                raise Overtaken
            if snapshot.refusal:
                raise snapshot.refusal
            self._check_still_shown(at)
            expected |= snapshot.expected | {self._stream: at.version, reader.erased_stream: erasures}
            return chat_writer.writer().append([*snapshot.opening, *bodies(snapshot)], expected=expected).seq

        return retrying(once)

    def _load_inputs(self, at: Position, last: Event, given: list[Message] | None) -> None:
        first = next(self._reader.stream(self._stream, first_page=1))
        count = first.body.inputs if isinstance(first.body, AgentBegun) else 0
        found = [self._body(seq) for seq in range(first.seq + 1, first.seq + count + 1)]
        inputs = [body for body in found if isinstance(body, MessageAdded)]
        if first.is_erased or last.is_erased or len(inputs) < count:
            self._unmasked.pop(self._run.id, None)
            raise Erased(
                f"The run {self._run.id!r} rests on a message that has been erased. Nothing was done; start a new run."
            )
        if given is not None and inputs and (inputs[0].metadata or {}).get("input") != self._digest(given):
            raise KeyConflict(
                f"The run {self._run.id!r} began with another input. Nothing was done; new input needs a new run_id.",
                key=self._run.id,
                seq=first.seq,
            )
        at.begun_seq, at.inputs, at.last_item = first.seq, [body.message for body in inputs], first.seq + count
        at.read.update(range(first.seq + 1, at.last_item + 1))

    def _load_state(self, at: Position, event: Event, paused: AgentPaused, then: Lineage) -> None:
        oldest = min((part[0] for part in paused.history if isinstance(part, tuple)), default=at.begun_seq)
        oldest = min(oldest, paused.rests_on_from)
        shown = list(takewhile(lambda each: each.seq >= oldest, history.newest_first(then)))[::-1]
        at.read.update(each.seq for each in shown)
        at.last_item = shown[-1].seq if shown else 0
        if (kept := self._unmasked.get(self._run.id)) and (kept.link, kept.erasures) == (event.link, at.erasures):
            at.state = values.decode(kept.state)
        else:
            self._unmasked.pop(self._run.id, None)
            earlier = states.unpack(paused.history, shown, has_gaps=bool(then.skipped))
            at.state = paused.state | {"original_input": earlier}

    def _check_still_shown(self, at: Position) -> None:
        """Going on would add outputs without their calls, which a model's API refuses on every later turn."""
        if at.last_item <= at.begun_seq:
            return
        shown = history.newest_first(self._chat_writer.lineage, 8)
        if next((each.seq for each in shown if each.seq <= at.last_item), 0) == at.last_item:
            return
        if (event := self._chat_writer.lineage.place(at.last_item)) and not event.is_erased:
            raise RunFinished(
                f"The items of the run {self._run.id!r} have been popped, cleared or compacted, so it cannot go on. "
                "Nothing more was done; start a new run."
            )

    def _candidates(self, at: Position, count: int) -> list[Shown]:
        """The run's own items, and enough earlier ones to cover `count` even if the SDK dropped some."""
        found, left = [], 2 * count + 16
        for each in history.newest_first(self._chat_writer.lineage, left):
            found.append(each)
            if not (left := left - (each.seq < at.begun_seq)):
                break
        return found[::-1]

    def _body(self, seq: int) -> Body | None:
        return self._reader.unseal(codec.decode(entry).body) if (entry := self._reader.entry(seq)) else None

    def _digest(self, given: list[Message]) -> str:
        return self._reader.log.identity.value_digest(self._run._runtime.masked(given))

    def _names(self, snapshot: RunSnapshot) -> dict[str, Any]:
        return {"run": self._run.id, "conversation": self.session_id, "user": snapshot.user}
