"""One run of an agent under the capability: whose it is, its turn, its protected calls, and recording its messages."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from msgspec import structs
from pydantic_ai import DeferredToolRequests, RunContext, ToolApproved, ToolDenied, UserPromptNode
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from deedlog.adapters.protection import ToolCall
from deedlog.adapters.pydantic_ai import first_turns, history_turns, revisions, unnamed_conversations
from deedlog.adapters.pydantic_ai.history_turns import HistoryTurns, TurnMark
from deedlog.adapters.pydantic_ai.open_calls import Intent, OpenCalls
from deedlog.adapters.pydantic_ai.protected_call import ProtectedCall, Wait, close_approval, record_decision
from deedlog.adapters.pydantic_ai.rule_set import RuleSet
from deedlog.adapters.pydantic_ai.run_internals import RunGraph
from deedlog.adapters.pydantic_ai.run_recorder import RunRecorder, record_usage
from deedlog.adapters.pydantic_ai.tool_invocation import ToolInvocation
from deedlog.events import errors
from deedlog.events.async_bridge import on_own_thread
from deedlog.events.limits import check_optional_name
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import Approval

Name = str | Callable[[RunContext[Any]], str | None] | None

# The run whose tool is at work. An agent that the tool starts acts in that run's conversation and turn.
_outer: ContextVar["AgentRun | None"] = ContextVar("deedlog_outer_run", default=None)


class AgentRun:
    """The state of one run. `begin` is called before its first node."""

    def __init__(self, rules: RuleSet, ctx: RunContext[Any], user: Name, approver: Name) -> None:
        self.rules, self._mem, self._runtime = rules, rules.mem, runtime_of(rules.mem)
        self.id, self._ctx, self._approver = ctx.run_id, ctx, approver
        self.user = ctx.user_id if user is None else _name(user, ctx, "user")
        self.conversation = ctx.conversation_id or ""
        self._outer: AgentRun | None = None
        self._graph: RunGraph | None = None
        self._opening: str | None = None  # What a retry knows a conversation by, if the application has not named it.
        self._find_turn: Callable[[], TurnMark] = lambda: TurnMark("", "")
        self._find_open_turn = self._find_turn  # That of the calls which the given history has left open.
        self._is_first_turn: Callable[[], bool] = lambda: False
        self._needs_number = False  # The history does not say which turn of a named conversation this is.
        self._intents: dict[str, Intent] = {}  # For the open calls that have not reached their rule yet.
        self._approvals: dict[str, str] = {}  # The approval that each call without a result waits for.
        self._waits: dict[str, tuple[Wait, ToolCall | None]] = {}
        self._recording, self._has_effects = asyncio.Lock(), False

    async def begin(self, node: UserPromptNode[Any, Any], graph: RunGraph, ctx: RunContext[Any]) -> None:
        digest = self._runtime.reader.log.identity.value_digest
        turns = HistoryTurns(lambda: ctx.output_tools, digest)
        found = OpenCalls(graph.history, self.rules, node.user_prompt is not None, node.deferred_tool_results)
        self._find_turn = lambda: turns.of(found.history, node.user_prompt)
        self._find_open_turn = lambda: turns.of(found.history[: found.at + 1])
        self._graph, graph.history, node.deferred_tool_results = graph, list(found.history), found.results
        self._intents, self._approvals = found.intents, found.approvals
        is_unnamed = unnamed_conversations.is_made_for(self.conversation, ctx.run_id)
        outer = _outer.get()
        if outer and outer.includes(self._mem, None if is_unnamed else self.conversation, self.user):
            self._outer, self.conversation, self._find_turn = outer, outer.conversation, lambda: outer.turn
            self.user = self.user or outer.user
            return
        self._is_first_turn = lambda: not turns.has_answer(found.history)
        self._needs_number = not is_unnamed and found.at < 0
        if is_unnamed:
            self._opening = unnamed_conversations.opening(digest, self.user, ctx.deps, self.turn.turn)
            earlier = await asyncio.to_thread(unnamed_conversations.unanswered, self._runtime, self._opening)
            graph.join(conversation := earlier or self.conversation)
            self.conversation = conversation

    @cached_property
    def turn(self) -> TurnMark:
        """It takes a walk through the history, which a run that records nothing is spared."""
        return self._find_turn()

    @cached_property
    def _recorder(self) -> RunRecorder:
        return RunRecorder(self._runtime.conversation(self.conversation, self.user), self.id, self.turn.turn)

    def includes(self, mem: Memory, conversation: str | None, user: str | None) -> bool:
        """Whether a run that one of this run's tools has started is a part of this one."""
        is_same_log = runtime_of(mem).reader.erased_stream == self._runtime.reader.erased_stream
        return is_same_log and conversation in (None, self.conversation) and user in (None, self.user)

    async def call_tool(
        self,
        toolset: AbstractToolset[Any],
        name: str,
        args: dict[str, Any],
        ctx: RunContext[Any],
        tool: ToolsetTool[Any],
    ) -> Any:
        call_id, made, token = ctx.tool_call_id or "", None, _outer.set(self)
        try:
            if name not in self.rules:
                await self._decide_for_inner_agent(call_id, ctx)
                output = await toolset.call_tool(name, args, ctx, tool)
            else:
                await self.number_turn()
                invocation = ToolInvocation(toolset, name, args, ctx, tool)
                made, intent = self._call_of(invocation)
                protection = self.rules.protection_of(tool)
                call = ProtectedCall(protection, made, invocation, intent, lambda: self._approver_in(ctx))
                self._approvals.pop(call_id, None)  # From here on, what becomes of it is the rule's to say.
                output = await self._output_of(call)
        except Wait as wait:
            self._note(call_id, wait, made)
            raise
        finally:
            _outer.reset(token)
        self._approvals.pop(call_id, None)
        return output

    async def number_turn(self) -> None:
        """It takes a read of the log, which a run without a protected call is spared."""
        if self._outer:
            await self._outer.number_turn()
            return
        async with self._recording:
            if self._needs_number:
                try:
                    turn = await asyncio.to_thread(
                        first_turns.numbered, self._runtime, self.conversation, self.user, self.turn.turn
                    )
                except errors.StoreError as error:
                    raise Wait({"kind": "waiting", "message": str(error)}) from error
                self.turn, self._needs_number = structs.replace(self.turn, turn=turn), False

    async def close_answered(self, request: ModelMessage) -> None:
        """Before the model is told of results: no approval may wait on for a call that has one."""
        for part in history_turns.results_in(request) if self._approvals or self._waits else ():
            intent = self._intents.pop(part.tool_call_id, Intent())
            self._waits.pop(part.tool_call_id, None)
            if part.outcome == "denied":
                intent = Intent(ToolDenied(part.model_response_str(wrap_if_error=False)), part.answered_by)
            if approval_id := self._approvals.pop(part.tool_call_id, None):
                await asyncio.to_thread(self._close, approval_id, intent)
        self._intents.clear()  # A model may give a later call the same id.

    async def finish(self, output: object) -> DeferredToolRequests | None:
        """Record the run. Gives the requests that stand in for its output, if that came beside a call that waits."""
        history = self._graph.history if self._graph else []
        at = history_turns.last_response(history)
        calls = response.tool_calls if at >= 0 and isinstance(response := history[at], ModelResponse) else []
        is_deferred = isinstance(output, DeferredToolRequests)
        for request in history[at + 1 :] if is_deferred else ():
            await self.close_answered(request)
        waiting = [each for each in calls if each.tool_call_id in self._waits]
        # A store that has given the run its conversation is about to write the same messages, in a commit of its own.
        if self._has_effects or not (self._graph and revisions.was_read(self._runtime, self._graph.revision)):
            await self.record(is_answered=not (is_deferred or waiting))
        if self._has_effects and not (is_deferred or waiting) and self._is_first_turn():
            await asyncio.to_thread(
                first_turns.note_answer, self._runtime, self.conversation, self.user, self.turn.turn
            )
        if waiting and self._outer:
            raise self._waits[waiting[0].tool_call_id][0]  # It stops the outer run's call, which can be made again.
        if is_deferred or not waiting:
            return None
        about = {each.tool_call_id: self._waits[each.tool_call_id][0].metadata or {} for each in waiting}
        return DeferredToolRequests(approvals=waiting, metadata=about)

    async def record(self, *, is_answered: bool = False, is_midway: bool = False) -> None:
        if self._outer and self._graph:
            writer = self._runtime.conversation(self.conversation, self.user)
            await asyncio.to_thread(record_usage, writer, self._graph.whole_history, self.id)
        elif self._graph:
            async with self._recording:
                history = self._graph.whole_history
                await asyncio.to_thread(self._recorder.record, history, is_answered=is_answered, is_midway=is_midway)

    async def _output_of(self, call: ProtectedCall) -> Any:
        try:
            await self.before_effect()
            return await on_own_thread(call.output)
        except errors.StoreError as error:  # As an ordinary error, a hook could pass it on to the model.
            raise Wait({"kind": "waiting", "message": str(error)}) from error

    def _call_of(self, invocation: ToolInvocation) -> tuple[ToolCall, Intent | None]:
        call_id = invocation.ctx.tool_call_id or ""
        intent = self._intents.pop(call_id, None)
        call = ToolCall(
            tool=invocation.name,
            arguments=invocation.arguments,
            turn=(self._find_open_turn() if intent else self.turn).turn,
            conversation=self.conversation,
            user=self.user,
            id=call_id,
        )
        waited = self._waits.pop(call_id, (None, None))[1]
        if waited and invocation.ctx.tool_call_approved:  # A handler of deferred calls has answered within this run.
            edited = None if waited.arguments == invocation.arguments else invocation.arguments
            return waited, Intent(ToolApproved(override_args=edited))
        return call, intent

    async def before_effect(self) -> None:
        """Whoever approves or settles a call reads the conversation, and a retry has to find it."""
        if self._graph is None:
            raise errors.InvalidInput("Another capability has replaced the run's first node. Nothing was performed.")
        if self._outer:
            await self._outer.before_effect()
            return
        self._has_effects = True
        self._mark()
        await self.record(is_midway=True)
        if opening := self._opening:
            await asyncio.to_thread(unnamed_conversations.note, self._runtime, opening, self.conversation, self.user)
            self._opening = None

    def _note(self, call_id: str, wait: Wait, call: ToolCall | None) -> None:
        self._waits[call_id] = (wait, call)
        if approval_id := wait.about.get("approval_id"):
            self._approvals[call_id] = approval_id
            self._mark()
        if self._graph:
            self._graph.allow_deferred_output()

    def _mark(self) -> None:
        """Mark the response whose calls are being made, if it is this run's. The others are the application's."""
        history = self._graph.history if self._graph else []
        at = history_turns.last_response(history)
        if at >= 0 and isinstance(response := history[at], ModelResponse) and response.run_id == self.id:
            history_turns.set_mark(response, structs.replace(self.turn, approvals=dict(self._approvals)))

    async def _decide_for_inner_agent(self, call_id: str, ctx: RunContext[Any]) -> None:
        """Pass a decision about this call on to the protected call that it waits for."""
        if (approval_id := self._approvals.get(call_id)) is None:
            return
        intent = self._intents.pop(call_id, None)
        if self._waits.pop(call_id, None) and ctx.tool_call_approved:
            intent = Intent(ToolApproved())
        if intent and intent.decision == ToolApproved():

            def decide() -> None:
                with suppress(errors.InvalidInput, errors.ApproverRefused, errors.AlreadyDecided):  # It waits on.
                    if approval := self._own_approval(approval_id):
                        record_decision(self._mem, approval, intent, self._approver_in(ctx))

            await asyncio.to_thread(decide)

    def _close(self, approval_id: str, intent: Intent) -> None:
        if approval := self._own_approval(approval_id):
            approver = self._approver_in(self._ctx) if intent.decision else None
            close_approval(self._mem, approval, intent, approver)

    def _own_approval(self, approval_id: str) -> Approval | None:
        """The id is from a history, which may have come from a browser."""
        self._runtime.conversation(self.conversation, self.user).user()  # Raises WrongUser.
        with suppress(errors.NotFound, errors.Erased, errors.InvalidInput):
            approval = self._mem.approval(approval_id)
            return approval if approval.conversation == self.conversation else None
        return None

    def _approver_in(self, ctx: RunContext[Any]) -> str | None:
        return _name(self._approver, ctx, "approver")


def _name(given: Name, ctx: RunContext[Any], what: str) -> str | None:
    return check_optional_name(given(ctx) if callable(given) else given, what)
