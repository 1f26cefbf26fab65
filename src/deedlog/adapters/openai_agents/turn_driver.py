"""Takes one call of the SDK's Runner through deedlog: what has to happen before the run begins, and after it ends.

Before, it finds the run's conversation and turn, and deals with what an earlier run of that turn has left open. After,
it records where the turn stands, and copies the history unless the session stores it in deedlog anyway.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from agents import (
    Agent,
    InputGuardrailTripwireTriggered,
    ItemHelpers,
    RunContextWrapper,
    RunState,
    ToolApprovalItem,
    UserError,
)
from agents.result import RunResult, RunResultStreaming
from msgspec.structs import replace

from deedlog.adapters.openai_agents import history, sdk_internals, state_decisions
from deedlog.adapters.openai_agents.agent_graph import graphs_of, is_guarded
from deedlog.adapters.openai_agents.conversation_copy import ConversationCopy
from deedlog.adapters.openai_agents.open_calls import OpenCalls, ends_in_reply, speaker_after, with_model
from deedlog.adapters.openai_agents.run_history import ListSession, RunHistory
from deedlog.adapters.openai_agents.run_origin import RunOrigin, last_items_of, origin_of
from deedlog.adapters.openai_agents.run_scope import ModelCall, RunScope
from deedlog.adapters.openai_agents.run_turn import UNFINISHED, PausedCall, RunTurn, pause_of
from deedlog.adapters.openai_agents.session_writes import write
from deedlog.adapters.openai_agents.usage_log import UsageLog
from deedlog.adapters.turns import names_in, turn_of
from deedlog.effects.turn_lease import NewestTurn, newest_turn
from deedlog.events import messages
from deedlog.events.framework_events import CallPaused, TurnRecorded
from deedlog.events.messages import Message
from deedlog.events.values import to_json
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import EffectState

AnyResult = RunResult | RunResultStreaming
Result = TypeVar("Result", RunResult, RunResultStreaming)


class Start(NamedTuple):
    """The arguments for one call of the Runner."""

    agent: Agent[Any]
    input: Any
    options: dict[str, Any]


class NothingToDo(Exception):
    """A worker has found that the turn has ended, or still waits for someone."""


class TurnDriver:
    """Drives one run. A worker names the turn that it `resumes`, and gives no input."""

    def __init__(self, given: Start, resumes: str | None = None) -> None:
        self._given, self._resumes = given, resumes
        context = given.options.get("context")
        if context is None and isinstance(given.input, RunState):
            context = sdk_internals.context_of(given.input)
        self._context = context if isinstance(context, RunContextWrapper) else RunContextWrapper(context)
        self._graphs = list({g: None for each in sdk_internals.reachable_agents(given.agent) for g in graphs_of(each)})
        self._origin = RunOrigin(mem=None)
        self._scope = RunScope(None, None, self._place)
        self._turn: RunTurn | None = None
        self._new_turn: Callable[[], RunTurn | None] = lambda: None
        self._copy: ConversationCopy | None = None
        self._looked_at: set[tuple[str, str]] = set()
        self._applied: RunState[Any, Any] | None = None
        self._usage: UsageLog | None = None
        self._copied = 0  # How many of the result's new items an earlier run has copied.
        self._is_repeat = False  # The run only repeats what the history has already.

    async def drive(self, run: Callable[[Start], Awaitable[Result]]) -> Result:
        for graph in self._graphs:
            await graph.check_with_servers(self._context)
        self._origin = await origin_of(self._graphs, self._context, self._given.options)
        scope = self._scope
        scope.mem, scope.conversation = self._origin.mem, self._origin.conversation
        result, status, are_calls_dropped = None, "stopped", False
        listening = ExitStack()
        try:
            start = await self._begin()
            if (keeper := self._origin.stored or self._copy) is not None:
                self._usage = UsageLog(keeper.chat_writer)
                listening.enter_context(self._usage.listening())
            result = await scope.around(partial(run, start))
            # The SDK interrupts, without asking the tool, at arguments that are empty or no JSON object.
            while unasked := self._unasked(result):
                state = result.to_state()
                await state_decisions.apply(scope, state, self._context, [(each, None) for each in unasked])
                result = await scope.around(partial(run, start._replace(input=state)))
            status = self._status_of(result)
            are_calls_dropped = status != "stopped"
            return result
        except InputGuardrailTripwireTriggered:
            are_calls_dropped = True
            raise
        except NothingToDo:
            if self._turn is not None:
                await self._turn.give_back()
            raise
        finally:
            scope.is_closed = True
            if result is None and self._applied is not None:
                with suppress(UserError):  # The run has got past those calls.
                    state_decisions.forget(self._applied)
            with listening:
                await self._finish(None if status == "stopped" else result, status, are_calls_dropped)

    async def _place(self) -> dict[str, Any]:
        if (turn := self._turn or self._new_turn()) is None:
            return {"turn": ""}  # There is no memory, which the tool reports.
        self._turn = turn
        if self._copy and self._copy.pending:
            await write(self._copy.add)
        return await turn.place()

    async def _begin(self) -> Start:
        if (mem := self._origin.mem) is None:
            return self._given
        self._mem, self._digest = mem, runtime_of(mem).reader.log.identity.value_digest
        given = self._given.input
        return await (self._resume(given) if isinstance(given, RunState) else self._begin_with(given))

    async def _begin_with(self, given: Any) -> Start:
        past = self._open_history(given)
        # Most runs never call a protected tool, so their turn is worked out only when one does.
        names = None if self._origin.conversation or self._origin.user else names_in(self._context.context)
        describe = partial(self._record, past.given, past.new, names)
        if (conversation := self._origin.conversation) is None:
            if not (pauses := [each for each in await self._pauses_of(past.open_calls()) if each]):
                self._new_turn = lambda: RunTurn(self._mem, describe())
                return self._given
            earlier = RunTurn(self._mem, _in_turn_of(pauses[0], record := describe()))
            return await self._after_unfinished(earlier, record, past, pauses)
        if (stored := self._origin.stored) is not None and not self._resumes:
            newest, head = await last_items_of(stored)
            if ends_in_reply(newest):
                self._new_turn = lambda: RunTurn(self._mem, describe(), replied_at=head)
                return self._given
        record = describe()
        basis, last, is_new = await asyncio.to_thread(self._look_back, record.scope, conversation)
        self._turn = RunTurn(self._mem, record, basis)
        if self._resumes and not (basis.record and basis.record.turn == self._resumes):
            raise NothingToDo
        # The conversation ends in the input, or a part of it, if the last run has failed.
        known = max((at + 1 for at, each in enumerate(past.new) if last and _is_same_message(last, each)), default=0)
        past.uncopied = past.new[known:]
        if self._copy and is_new:
            await write(self._copy.begin_with, await past.read())
        if basis.record and basis.record.status in UNFINISHED:
            earlier = RunTurn(self._mem, replace(record, turn=basis.record.turn, said=""), basis)
            earlier.joins_newest = True
            return await self._after_unfinished(earlier, record, past, [])
        if self._resumes:
            raise NothingToDo
        if self._copy:
            self._copy.pending = past.uncopied
        if known and not past.uncopied and await past.ends_with_input():
            return self._given._replace(input=[])
        return self._given

    async def _after_unfinished(
        self, earlier: RunTurn, record: TurnRecorded, past: RunHistory, pauses: Sequence[CallPaused]
    ) -> Start:
        """Begin a run while the last turn has had no reply. Its message has been sent again, or another has."""
        self._turn = earlier
        before = (await earlier.take()).record
        if self._resumes and not (before and before.turn == self._resumes and before.status in UNFINISHED):
            raise NothingToDo
        shown = await past.read()
        if self._copy and past.session is not None:
            await write(self._copy.catch_up, shown)
        is_resent = not past.new or (before is not None and before.said == record.said)
        if is_resent and past.can_go_on(shown):
            return await self._go_on(past, pauses)
        if not ends_in_reply(shown):
            calls = OpenCalls(self._scope, self._given.agent, shown, self._context, self._given.options)
            effects = await self._effects(pauses)
            await past.add((await calls.settle(effects, withdraws=True, adds_calls=not past.is_on_server)).items)
        # A user who writes again after a crash or an error has not been told anything, so their turn goes on.
        is_over = before is None or before.status not in ("held", "stopped") or ends_in_reply(shown)
        if (is_over and not is_resent) or self._origin.conversation is None:
            await earlier.release("ended")
            self._turn = RunTurn(self._mem, record, await self._basis_now(record))
        else:
            earlier.record = replace(earlier.record, said=record.said)
        if self._copy and not is_resent:
            self._copy.pending = past.uncopied
        return self._given._replace(input=past.input(with_new=True))

    async def _go_on(self, past: RunHistory, pauses: Sequence[CallPaused]) -> Start:
        """Go on with the turn from its history: give its reply again, wait at its calls, or ask the model."""
        shown, (root, _, options) = await past.read(with_new=True), self._given
        if ends_in_reply(shown):
            return self._repeating(past, shown[:-1], speaker_after(root, shown), shown[-1:])
        calls = OpenCalls(self._scope, root, shown, self._context, options)
        settled = await calls.settle(await self._effects(pauses), withdraws=False, adds_calls=True)
        if self._resumes and settled.has_others:
            raise NothingToDo  # Only the application has the state in which such a call can be approved.
        await past.add(settled.items)
        if self._resumes and settled.waiting:
            raise NothingToDo
        waiting = [each for each in settled.waiting if each.is_listed]
        waiting = waiting or [each for each in settled.waiting if any(each.agent is a for a in calls.speakers)]
        if not waiting:
            return Start(calls.agent, past.input(with_new=False), options)
        agent, items = waiting[0].agent, [each.item for each in waiting if each.agent is waiting[0].agent]
        self._scope.pauses_every_call = True  # An approval that has come just now is for the next run to act on.
        if waiting[0].is_listed:
            return self._repeating(past, [each for each in [*shown, *settled.items] if each not in items], agent, items)
        config = with_model(options.get("run_config"), items)
        return Start(agent, past.input(with_new=False), options | {"run_config": config})

    def _repeating(self, past: RunHistory, shown: list[Message], agent: Agent[Any], response: list[Message]) -> Start:
        """A run in which the model's stored response is given again, and nothing is stored."""
        if self._resumes:
            raise NothingToDo
        self._is_repeat, options = True, self._given.options
        options = options | {"run_config": with_model(options.get("run_config"), response)}
        if past.session is None:
            return Start(agent, shown, options)
        return Start(agent, [], options | {"session": ListSession(past.session.session_id, shown)})

    async def _resume(self, state: RunState[Any, Any]) -> Start:
        """Begin a run from a saved state, with the decisions that have been made in the state or in deedlog."""
        waiting = state.get_interruptions()
        pauses = await self._pauses_of([ModelCall.of(each.raw_item) for each in waiting])
        if pause := next((each for each in pauses if each), None):
            self._origin.conversation = self._scope.conversation = pause.conversation
            self._origin.user = pause.user
        past = self._open_history([])
        given = ItemHelpers.input_to_new_input_list(sdk_internals.input_of(state))
        record = self._record(given, [], names_in(self._context.context))
        self._turn = turn = RunTurn(self._mem, _in_turn_of(pause, record) if pause else record)
        self._copied = len(sdk_internals.items_of(state))
        decided = [(a, b) for a, b in zip(waiting, pauses, strict=True) if is_guarded(a.agent, a.name)]
        await asyncio.to_thread(state_decisions.record, self._mem, state, decided, self._approver)
        if pause and (await turn.take()).version > pause.turn_version:
            shown, ids = await past.read(), {each.listed_as for each in pauses if each}
            if (place := _place_of_output(shown, ids)) is not None:
                if past.session is not None:
                    return await self._after_overtaking(past, shown, place)
                self._is_repeat = True
        self._applied = state
        await state_decisions.apply(self._scope, state, self._context, decided)
        return self._given

    async def _after_overtaking(self, past: RunHistory, shown: list[Message], place: int) -> Start:
        """Another run has given the state's call its result, at `place`. So the history counts, and the state not."""
        self._copied = 0
        later = range(place, len(shown))
        if not any(messages.role(shown[at]) == "user" for at in later):
            return await self._go_on(past, [])
        end = next((at for at in later if ends_in_reply(shown[: at + 1]) and not _leads_to_call(shown, at)), place)
        return self._repeating(past, shown[:end], speaker_after(self._given.agent, shown[:end]), [shown[end]])

    async def _finish(self, result: AnyResult | None, status: str, are_calls_dropped: bool) -> None:
        interrupted = {_id_of(each) for each in result.interruptions} if result else set()
        paused = [self._paused(each) for each in result.interruptions] if result else []
        try:
            # A guardrail has refused these, or the model has not made them again. Nobody should approve them.
            for made, each in self._scope.reached.items() if are_calls_dropped else ():
                if made not in interrupted:
                    await write(each.protection.withdraw, each.call)
            new = result.new_items[self._copied :] if result and self._copy and not self._is_repeat else []
            if self._copy and (new or self._copy.pending):
                items = [each.to_input_item() for each in new if not isinstance(each, ToolApprovalItem)]
                await write(self._copy.add, items)
            if self._usage and self._usage.waiting:
                await write(self._usage.store_rest)
        finally:
            if self._turn is not None:
                await self._turn.release(status, paused, self._context_digest() if paused and self._turn.before else "")

    def _paused(self, waiting: ToolApprovalItem) -> PausedCall:
        """A call that is not protected is recorded too, so that the run goes on in the same turn after it."""
        if (reached := self._scope.reached.get(_id_of(waiting))) is None:
            return PausedCall(ModelCall.of(waiting.raw_item), None, None)
        return PausedCall(reached.made, reached.outer, reached.approval)

    def _unasked(self, result: AnyResult) -> list[ToolApprovalItem]:
        new = [
            each for each in result.interruptions if _id_of(each) not in self._looked_at | self._scope.reached.keys()
        ]
        new = [each for each in new if is_guarded(each.agent, each.name)]
        self._looked_at.update(map(_id_of, new))
        return new

    def _status_of(self, result: AnyResult) -> str:
        if result.interruptions:
            return "waiting"
        if result.checkpoint_reason or (isinstance(result, RunResultStreaming) and result.final_output is None):
            return "stopped"
        return "answered" if self._resumes else "ended"

    def _open_history(self, given: Any) -> RunHistory:
        origin = self._origin
        if origin.conversation is not None and origin.stored is None:
            self._copy = ConversationCopy(self._mem, origin.conversation, origin.user)
        return RunHistory(given, self._given.options, self._context, self._copy)

    def _record(self, given: list[Any], new: list[Message], names: object) -> TurnRecorded:
        """What the log is to know of this run. Without a conversation, its input and context stand for one."""
        origin, (agent, _, options) = self._origin, self._given
        scope, group = self._digest([origin.conversation]), None
        if origin.conversation is None:
            whose = origin.user or names
            scope = self._digest([whose, turn_of(given), options.get("previous_response_id")])
            opening = next((messages.text(each) for each in given if messages.role(each) == "user"), "")
            group = self._digest([origin.user, opening])
        needs = {"context": self._context.context is not None, "session": origin.stored is None}
        return TurnRecorded(
            scope=scope,
            group=group,
            said=self._digest(to_json(new)) if new else "",
            agent=agent.name,
            needs=tuple(name for name, is_needed in needs.items() if is_needed),
            conversation=origin.conversation,
            user=origin.user,
        )

    def _look_back(self, scope: str, conversation: str) -> tuple[NewestTurn, Message | None, bool]:
        """The last word on the conversation's turns, its last item, and whether it has never had an event."""
        own = self._copy.chat_writer if self._copy else None
        lineage = (own or runtime_of(self._mem).conversation(conversation, self._origin.user)).readable()
        last = history.newest(lineage, 1)
        is_new = not last and not lineage.reader.version(lineage.stream)
        return newest_turn(lineage.reader, scope), last[0].message if last else None, is_new

    async def _basis_now(self, record: TurnRecorded) -> NewestTurn:
        return await asyncio.to_thread(newest_turn, runtime_of(self._mem).reader, record.scope)

    async def _pauses_of(self, calls: Sequence[ModelCall]) -> list[CallPaused | None]:
        if not calls:
            return []
        reader, origin, context = runtime_of(self._mem).reader, self._origin, self._context_digest()
        return await asyncio.to_thread(
            lambda: [pause_of(reader, each, origin.conversation, origin.user, context) for each in calls]
        )

    async def _effects(self, pauses: Sequence[CallPaused]) -> list[EffectState]:
        """The effects of the turn. Without a conversation, only those that it was interrupted at can be found."""
        mem, record = self._mem, self._turn.record if self._turn else None

        def read() -> list[EffectState]:
            if record and record.conversation:
                return [each for each in mem.effects(conversation=record.conversation) if each.seqs[-1] > record.since]
            approvals = (mem.approval(each.approval_id) for each in pauses if each.approval_id)
            return [effect for each in approvals if (effect := mem.effect(each.key))]

        return await asyncio.to_thread(read)

    def _approver(self) -> object:
        return next((each.approver(self._context.context) for each in self._graphs if each.approver), None)

    def _context_digest(self) -> str:
        return self._digest(names_in(self._context.context))


def _in_turn_of(pause: CallPaused, record: TurnRecorded) -> TurnRecorded:
    return replace(record, scope=pause.scope, turn=pause.turn, group=pause.group, said="")


def _id_of(waiting: ToolApprovalItem) -> tuple[str, str]:
    return waiting.call_id or "", waiting.name or ""


def _is_same_message(stored: Message, given: Message) -> bool:
    return messages.role(stored) == "user" and stored.get("content") == given.get("content")


def _place_of_output(shown: Sequence[Message], ids: set[str]) -> int | None:
    """Where the newest call with one of these ids has its output, if it has one."""
    left = set(ids)
    for at in reversed(range(len(shown))):
        if not left.isdisjoint(messages.answered_ids(shown[at])):
            return at
        left -= {each.id for each in messages.calls(shown[at])}
    return None


def _leads_to_call(shown: Sequence[Message], at: int) -> bool:
    return at + 1 < len(shown) and bool(messages.calls(shown[at + 1]))
