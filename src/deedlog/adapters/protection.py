"""Protecting tools that already exist: the part that is the same in every framework.

An adapter turns its framework's call into a `ToolCall`, gives `Protection.call` a function that runs the real tool, and
turns what comes back into the framework's terms:

- a `ToolAnswer` is the tool's result;
- a `ToolRefusal` is an error result for the model;
- one of `WAITS` stops the run until a person has decided, and the adapter then makes the same call again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.adapters import AnyMemory, blocking
from deedlog.adapters.tool_caller import FINAL, WAITS, ToolAnswer, ToolCaller, ToolRefusal
from deedlog.adapters.turns import TurnKey
from deedlog.effects.declaration import BoundCall, Declaration, checked_arguments
from deedlog.effects.tool_rule import Invoke, Rule, RuleDeclaration, Schema
from deedlog.events import errors, values
from deedlog.events.provider import differing_arguments
from deedlog.memory.memory import Memory
from deedlog.memory.run_handle import Run, call_in
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import PENDING, EffectState
from deedlog.replay import streams

if TYPE_CHECKING:
    from deedlog.adapters.effect_tools import ToolParameters

Defer = Callable[[Callable[[], None]], None]

_ERASED = f"This call's record has been erased. It may have been performed earlier, and was not now. {FINAL}"


class ToolCall(Struct, frozen=True, kw_only=True):
    """One call that a model has made.

    `arguments` are only the model's, as the tool's own validation leaves them. `turn` is from `turns.turn_of`, and `id`
    is the framework's id for the call. `group` names calls that may be of one conversation, where that is not known.
    `run` is the run to make the call in, where the adapter has one.

    `tool_digest` is for a tool whose description can change: an approval holds only for the one it was asked under.
    An adapter that knows by itself which calls are the same gives an `occurrence`, to end the key of a rule that has
    none. `origin` is recorded with an attempt, in place of a digest of `turn` and `id`.
    """

    tool: str
    arguments: object
    turn: str
    conversation: str | None = None
    user: str | None = None
    id: str | None = None
    tool_digest: str | None = None
    group: str | None = None
    run: str | None = None
    occurrence: str | None = None
    origin: str | None = None


class Protection:
    """The rules of one agent, applied in one memory. It is safe to share between threads.

    Its calls block. In asyncio, make them with `on_own_thread`, and `invoke` may then return an awaitable. `effects`
    are declared effects that are offered as tools. Those have their own functions, and their calls take no `invoke`.
    """

    def __init__(self, mem: AnyMemory, rules: Mapping[str, Rule], *, effects: Iterable["ToolParameters"] = ()) -> None:
        if not isinstance(rules, Mapping) or not all(isinstance(each, Rule) for each in rules.values()):
            raise errors.InvalidInput('The rules are a dict from tool names to rules: {"refund": deedlog.Rule()}.')
        self.mem = blocking(mem)
        self._declared = {tool: RuleDeclaration(tool, rule) for tool, rule in rules.items()}
        self._effects = {each.effect.name: each for each in effects}

    def __contains__(self, tool: object) -> bool:
        return tool in self._declared or tool in self._effects

    def check(self, tools: Mapping[str, Schema | None], *, is_complete: bool = True) -> None:
        """Hold the rules against the agent's tools, and learn their defaults. Call it before any tool can run.

        Raises InvalidInput for a rule that names an argument that its tool lacks or, if these are all the tools, a
        tool that is not there. A misspelt rule would leave the real tool unprotected.
        """
        if is_complete and (missing := sorted(self._declared.keys() - tools.keys())):
            raise errors.InvalidInput(
                f"There is a rule for {', '.join(map(repr, missing))}, but no such tool. "
                f"The tools are: {', '.join(sorted(tools)) or 'none'}."
            )
        for tool, declared in self._declared.items():
            if (schema := tools.get(tool)) is not None:
                declared.learn(schema)

    def call(self, call: ToolCall, invoke: Invoke | None = None, defer: Defer | None = None) -> ToolAnswer:
        """Make the call at most once. Raises ToolRefusal, or one of `WAITS`.

        `defer` is handed the bookkeeping that the answer need not wait for, and has to call it afterwards.
        """
        tool = self._tool(call, invoke)
        tool.defer = defer
        try:
            try:
                return tool.answer()
            except errors.OutcomeUnknown as unknown:
                if unknown.key == tool.key or not tool.resolves(unknown.key):
                    raise
            return tool.answer()
        except errors.Erased as error:
            raise ToolRefusal(_ERASED) from error

    def ask(self, call: ToolCall, *, is_required: bool = False) -> str | None:
        """Ask for any approval that the call needs, and perform nothing. Gives the id of one that it has to wait for.

        It is for a framework that can interrupt a run only before the tool is called. With `is_required`, the call
        needs approval whatever its rule says. It raises the other `WAITS`, and leaves refusals to `call`.
        """
        try:
            self._tool(call, None).ask(is_required=is_required)
        except errors.ApprovalRequired as waiting:
            return waiting.approval_id
        except WAITS:
            raise
        except errors.DeedlogError:
            pass  # `call` meets it again, and knows what to tell the model.
        return None

    def conclude(self, call: ToolCall, invoke: Invoke | None = None) -> str:
        """What to tell the model of a call that was left without a result, when the user has written again.

        A call that has been approved is carried out with `invoke`. One that still waits, or cannot be carried out, is
        withdrawn, so that nobody approves what will never run.
        """
        return self._conclude(call, invoke, can_run=invoke is not None or call.tool in self._effects)

    def withdraw(self, call: ToolCall) -> str:
        """As `conclude`, but nothing is carried out, not even a declared effect that has been approved."""
        return self._conclude(call, None, can_run=False)

    def _conclude(self, call: ToolCall, invoke: Invoke | None, *, can_run: bool) -> str:
        try:
            return self._tool(call, invoke).conclude(can_run=can_run)
        except ToolRefusal as refusal:
            return str(refusal)
        except errors.Erased:
            return _ERASED
        except errors.OutcomeUnknown:
            return "It is not known whether this was performed. A person has to check that. Do not call it again."

    def state_of(self, call: ToolCall) -> EffectState | None:
        """What the log knows of a call, if it has been made."""
        return self._tool(call, None).state()

    def may_have_result(self, call: ToolCall) -> bool:
        """Whether `conclude` could run the tool or find its result, also if the arguments were changed on their way."""
        return self._tool(call, None).may_have_result()

    def _tool(self, call: ToolCall, invoke: Invoke | None) -> "_ProtectedTool":
        if call.conversation is not None:
            call = replace(call, user=runtime_of(self.mem).conversation(call.conversation, call.user).user())
        if parameters := self._effects.get(call.tool):
            return _EffectTool(self.mem, parameters, call)
        declared = self._declared[call.tool].for_call(invoke, user=call.user, conversation=call.conversation)
        return _RuleTool(self.mem, declared, call)


class _ProtectedTool(ABC):
    """One call of a protected tool. It is the `Tool` that `ToolCaller` works with."""

    def __init__(self, mem: Memory, declared: Declaration, defaults: dict[str, Any], call: ToolCall) -> None:
        self._mem, self._runtime, self._call = mem, runtime_of(mem), call
        self._reader, self._digest = self._runtime.reader, self._runtime.reader.log.identity.value_digest
        # Without a conversation, the turn is all that is known to belong together.
        self._scope = self._digest([call.conversation] if call.conversation else [call.user, call.turn])
        self.declared, self.defaults = declared, defaults
        self.spec = replace(declared.spec, exclusive_in=call.group or self._scope)
        self.key = ""
        self._caller = ToolCaller(self._reader, self, self._earlier, [call.turn, call.id], call.id)
        self._caller.origin = call.origin or self._caller.origin
        self._run: Run | None = None
        self.defer: Defer | None = None

    @abstractmethod
    def is_whole(self, arguments: dict[str, Any]) -> bool: ...

    @abstractmethod
    def bind(self, given: object) -> BoundCall: ...

    @abstractmethod
    def key_of(self, arguments: dict[str, Any]) -> str: ...

    def answer(self) -> ToolAnswer:
        try:
            answer = self._caller.answer(self._call.arguments, self._run_for)
        except ToolRefusal as refusal:
            if isinstance(refusal.__cause__, errors.Denied):
                self._end_run()
            raise
        except errors.KeyConflict as error:
            # Nothing is in doubt, and a wait would leave no way to the call that is pending.
            raise ToolRefusal(f"{str(error).partition('; ')[0]}. That other call is still pending. {FINAL}") from error
        except errors.RunFinished as error:
            self._caller.certain_state(self.key)
            raise ToolRefusal(f"Not performed: it has been cancelled. {FINAL}") from error
        if self.defer:
            self.defer(self._end_run)
        else:
            self._end_run()
        return answer

    def ask(self, *, is_required: bool) -> None:
        bound = self.bind(self._call.arguments)
        bound = replace(bound, needs_approval=bound.needs_approval or is_required, only_asks=True)
        state = streams.effect(self._reader, bound.key).read()[0]
        if state and (state.is_performed or state.is_in_doubt):
            return
        if bound.needs_approval or (state and state.approvals) or any(cap.then == "ask" for cap in self.spec.caps):
            call_in(self._run_for(bound), self.declared, bound, self.spec)

    def resolves(self, key: str) -> bool:
        """Ask the provider how an earlier call ended. False if that is still unknown."""
        try:
            probe = BoundCall(key, None, {}, needs_approval=False, only_resolves=True)
            call_in(self._mem.run(self._scope), self.declared, probe)  # Nothing is written to that run.
        except errors.OutcomeUnknown:
            return False
        return True

    def state(self) -> EffectState | None:
        try:
            key = self.key_of(self._arguments())
        except errors.InvalidInput:
            return None
        state = streams.effect(self._reader, key).read()[0]
        is_anothers = state and None not in (state.user, self._call.user) and state.user != self._call.user
        return None if is_anothers else state

    def may_have_result(self) -> bool:
        if state := self.state():
            return state.status not in ("awaiting_approval", "denied", "withdrawn", "expired", "failed")
        return any(
            each.tool == self.declared.name
            and (each.status in PENDING or any(attempt.origin == self._caller.origin for attempt in each.attempts))
            for each in self._earlier()
        )

    def conclude(self, *, can_run: bool) -> str:
        if (state := self.state()) and state.is_in_doubt and self.resolves(state.key):
            state = self.state()
        if state and (state.is_performed or state.status == "denied" or (state.status == "approved" and can_run)):
            with suppress(*WAITS):
                return self.answer().text
        if state and (asker := self._asker_of(state)):
            asker.withdraw(state.key, reason="The user wrote again before it was carried out.")
        if state and (state := self._caller.certain_state(state.key)) and state.is_performed:
            return self.answer().text  # Someone else has carried it out just now.
        return "Not performed: the user wrote again first. If it is still wanted, make the call again."

    def _arguments(self) -> dict[str, Any]:
        """The call's arguments, with the defaults."""
        if not isinstance(given := self._call.arguments, dict):
            raise errors.InvalidInput("The arguments must be an object.")
        return self.defaults | given

    def _run_for(self, bound: BoundCall) -> Run:
        """A run for this one call, so that an operator can cancel or undo it alone."""
        if self._call.run is not None:
            return self._mem.run(self._call.run)  # Its adapter ends it.
        which = self._digest([self._scope, self._call.turn, bound.key, bound.arguments])
        name = f"{self.declared.name[:64]}-{which[:16]}"
        self._run = self._mem.run(name, conversation=self._call.conversation, user=self._call.user)
        return self._run

    def _asker_of(self, state: EffectState) -> Run | None:
        """The run that asked for an effect's approval, if that was in this conversation and for this same call."""
        approval = state.approval
        if approval is None or approval.run is None or approval.conversation != self._call.conversation:
            return None
        asked = approval.arguments | approval.original
        is_same = not differing_arguments(asked, self._arguments())
        return self._mem.run(approval.run) if is_same and not state.is_in_doubt else None

    def _end_run(self) -> None:
        # The outcome is recorded already, and an error here would reach the model in its place.
        with suppress(errors.DeedlogError):
            if self._run is not None:
                self._run.complete()

    def _earlier(self) -> list[EffectState]:
        return self._mem.effects(conversation=self._call.conversation) if self._call.conversation else []


class _RuleTool(_ProtectedTool):
    """One call of an existing tool, under its rule."""

    declared: RuleDeclaration

    def __init__(self, mem: Memory, declared: RuleDeclaration, call: ToolCall) -> None:
        super().__init__(mem, declared, declared.defaults, call)

    def is_whole(self, arguments: dict[str, Any]) -> bool:
        return self.declared.required <= arguments.keys()

    def bind(self, given: object) -> BoundCall:
        arguments = checked_arguments(self.declared.name, self._arguments())
        if self.declared.has_key or self._call.occurrence:
            self.key = self.key_of(arguments)
        else:
            self.key = self._turn_key(arguments).record(self._runtime.writer, self._call.user)
        bound = self.declared.bind_under(self.key, arguments)
        return replace(bound, rule=replace(bound.rule, tool_digest=self._call.tool_digest))

    def key_of(self, arguments: dict[str, Any]) -> str:
        if self.declared.has_key:
            return self.declared.fill(self.declared.key_template, arguments, "key")
        values.check(arguments, "arguments")
        if self._call.occurrence:
            return f"{self.declared.name[:64]}-{self._call.occurrence}"
        return self._turn_key(arguments).read()

    def _turn_key(self, arguments: dict[str, Any]) -> TurnKey:
        name = self.declared.name
        return TurnKey(self._reader, name, self._digest([self._scope, name, arguments]), self._call.turn)


class _EffectTool(_ProtectedTool):
    """One call of a declared effect."""

    def __init__(self, mem: Memory, parameters: "ToolParameters", call: ToolCall) -> None:
        super().__init__(mem, parameters.declared, parameters.defaults, call)
        self._parameters = parameters

    def is_whole(self, arguments: dict[str, Any]) -> bool:
        return self._parameters.is_whole(arguments)

    def bind(self, given: object) -> BoundCall:
        self.key = (bound := self._parameters.bind(given)).key
        return bound

    def key_of(self, arguments: dict[str, Any]) -> str:
        return self._parameters.key_of(arguments)

    def _arguments(self) -> dict[str, Any]:
        with suppress(errors.InvalidInput):
            return self._parameters.arguments(self._call.arguments)
        return super()._arguments()
