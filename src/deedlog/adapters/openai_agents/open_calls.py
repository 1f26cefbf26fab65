"""The protected calls that an earlier run of a turn has left without a result, and how they get one.

A call that is carried out goes through the SDK, in a short run whose model only repeats that call. So the tool gets its
context, its guardrails and its hooks as in any other run.
"""

import asyncio
import copy
import dataclasses
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import takewhile
from typing import Any, NamedTuple

from agents import Agent, RunConfig, RunContextWrapper, RunHooks, Runner, ToolCallOutputItem
from openai.types.responses import ResponseFunctionToolCall

from deedlog.adapters.openai_agents import sdk_internals
from deedlog.adapters.openai_agents.agent_graph import guards_of
from deedlog.adapters.openai_agents.run_scope import ModelCall, RunScope
from deedlog.adapters.openai_agents.tool_guard import ToolGuard
from deedlog.adapters.protection import ToolCall
from deedlog.adapters.tool_caller import UNUSABLE, ToolRefusal
from deedlog.events import messages
from deedlog.events.messages import Message
from deedlog.projections.effect_state import PENDING, EffectState

_OF_THE_WHOLE_RUN = ("input_guardrails", "output_guardrails", "input_queue", "call_model_input_filter")


class OpenCall(NamedTuple):
    """A protected call without a result. One that `is_listed` is in the history; any other is known from its effect."""

    item: Message
    agent: Agent[Any]
    guard: ToolGuard
    call: ToolCall | None  # None if its arguments cannot be used.
    state: EffectState | None
    is_listed: bool


class Settlement(NamedTuple):
    """The items to add to the history, and the calls that still wait for approval.

    `has_others` says that the history also has an open call of a tool that is not protected.
    """

    items: list[Message]
    waiting: list[OpenCall]
    has_others: bool


class OpenCalls:
    """The open calls at the end of one history. `agent` is the one that was answering there."""

    def __init__(
        self,
        scope: RunScope,
        root: Agent[Any],
        shown: Sequence[Message],
        context: RunContextWrapper[Any],
        options: Mapping[str, Any],
    ) -> None:
        self._scope, self._context, self._options, self._shown = scope, context, options, list(shown)
        self._recent = self._shown[_start_of_turn(self._shown) :]
        self._agents, self.speakers = sdk_internals.reachable_agents(root), speakers_of(root)
        self.agent = speaker_after(root, self._recent)
        answered = {found for each in self._recent for found in messages.answered_ids(each)}
        self._calls = [each for each in self._recent if each.get("type") == "function_call"]
        self._unanswered = [each for each in self._calls if each.get("call_id") not in answered]

    async def settle(self, effects: Sequence[EffectState], *, withdraws: bool, adds_calls: bool) -> Settlement:
        """Give each call the result that can be had. With `withdraws`, none is left waiting.

        `effects` are those of the turn. With `adds_calls`, one that the history lacks is added with its result.
        """
        runs_agent = {each.name for agent in self._agents for each in agent.tools if sdk_internals.agent_behind(each)}
        outer = next((each for each in self._unanswered if each.get("name") in runs_agent), None)
        found = await self._find(effects, has_outer=outer is not None)
        items, waiting, inner = list[Message](), list[OpenCall](), list[str]()
        for each in found:
            if (output := await (self._conclude(each) if withdraws else self._carry_out(each))) is None:
                waiting.append(each)
            elif each.is_listed:
                items.append(output)
            elif outer and not self._is_speaker(each.agent):
                inner.append(f"{each.item['name']} with {each.item['arguments']}: {messages.text(output)}")
            elif adds_calls:
                items += [each.item, output]
        if outer and inner and all(self._is_speaker(each.agent) for each in waiting):
            told = "\n".join(["The agent was interrupted, and did nothing after these calls.", *inner])
            items.append(_output_for(outer, told))
        known = [outer, *(each.item for each in found)]
        return Settlement(items, waiting, any(each not in known for each in self._unanswered))

    async def _find(self, effects: Sequence[EffectState], *, has_outer: bool) -> list[OpenCall]:
        owners: dict[str, tuple[Agent[Any], ToolGuard]] = {}
        for agent in [self.agent, *self.speakers, *self._agents]:
            if not any(agent is owner for owner, _ in owners.values()):
                with suppress(Exception):  # The MCP server of an agent that played no part may be down.
                    owners = {name: (agent, g) for name, g in (await guards_of(agent, self._context)).items()} | owners
        listed = [await self._open(each, *owners[each["name"]]) for each in self._calls if each.get("name") in owners]
        found = [each for each in listed if each.item in self._unanswered]
        keys = {each.state.key for each in listed if each.state}
        by_effect = {guard.effect_name: name for name, (_, guard) in owners.items()}
        for effect in effects:
            if effect.key in keys or (name := by_effect.get(effect.tool or "")) is None:
                continue
            agent, guard = owners[name]
            is_news = (effect.is_performed or effect.status == "denied") and (has_outer or self._is_speaker(agent))
            if is_news or effect.status in PENDING:
                made = await self._open(_call_behind(effect, name, guard), agent, guard)
                # An effect of an earlier turn has another key in this one, and would be performed anew.
                if made.state and made.state.key == effect.key:
                    found.append(made._replace(is_listed=False))
        return found

    async def _open(self, item: Message, agent: Agent[Any], guard: ToolGuard) -> OpenCall:
        try:
            call = await guard.call_for(self._scope, ModelCall.of(item))
        except ToolRefusal:
            return OpenCall(item, agent, guard, None, None, True)
        state = await asyncio.to_thread(guard.protection(self._scope).state_of, call)
        return OpenCall(item, agent, guard, call, state, True)

    async def _conclude(self, each: OpenCall) -> Message:
        if each.call is None or (each.state and (each.state.is_performed or each.state.status == "approved")):
            with suppress(Exception):  # Whatever has come of it, `withdraw` reads that from the log.
                if output := await self._carry_out(each):
                    return output
        protection, call = each.guard.protection(self._scope), each.call
        self._scope.reached.pop((each.item["call_id"], each.item["name"]), None)
        told = "Not performed." if call is None else await self._scope.call(lambda: protection.withdraw(call))
        return _output_for(each.item, told)

    async def _carry_out(self, each: OpenCall) -> Message | None:
        """The call's output, or None if it waits for approval."""
        if each.call is None:
            return _output_for(each.item, UNUSABLE)
        once = copy.copy(each.agent)
        vars(once).update(tool_use_behavior="stop_on_first_tool", input_guardrails=[], output_guardrails=[])
        vars(once).update(instructions=None, prompt=None, output_type=None, hooks=None)
        hooks = _ToolHooks(each.agent, self._options.get("hooks"))
        said: Any = [item for item in self._recent if messages.role(item) == "user"]
        item = each.item | {"arguments": each.item["arguments"].strip() or "{}"}
        config = with_model(self._options.get("run_config"), [item], **dict.fromkeys(_OF_THE_WHOLE_RUN))
        result = await self._scope.around(
            lambda: Runner.run(once, said, context=self._context.context, run_config=config, hooks=hooks)
        )
        outputs = (dict(made.to_input_item()) for made in result.new_items if isinstance(made, ToolCallOutputItem))
        return next(outputs, None)

    def _is_speaker(self, agent: Agent[Any]) -> bool:
        return any(agent is each for each in self.speakers)


class _ToolHooks(RunHooks[Any]):
    """Passes on the start and the end of a tool, and nothing else of a run that only carries out one call."""

    def __init__(self, agent: Agent[Any], run_hooks: Any) -> None:
        self._agent, self._listeners = agent, [each for each in (run_hooks, agent.hooks) if each is not None]

    async def on_tool_start(self, context: Any, agent: Any, tool: Any) -> None:
        for each in self._listeners:
            await each.on_tool_start(context, self._agent, tool)

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: object) -> None:
        for each in self._listeners:
            await each.on_tool_end(context, self._agent, tool, result)


def with_model(config: Any, response: Sequence[Message], **changes: Any) -> Any:
    """A run's config, with a model that gives these calls or this message once."""
    from agents.testing import ScriptedModel, assistant_message  # Slow to import, and seldom needed.

    as_call = ResponseFunctionToolCall.model_validate
    output = [as_call(each) if messages.calls(each) else assistant_message(messages.text(each)) for each in response]
    changes["model"] = ScriptedModel([output])
    return dataclasses.replace(config, **changes) if isinstance(config, RunConfig) else {**(config or {}), **changes}


def speakers_of(root: Agent[Any]) -> list[Agent[Any]]:
    """The agent and those that it can hand off to. Unlike an agent that is a tool, they speak in the conversation."""
    found = [root]
    for agent in found:
        for target in filter(None, map(sdk_internals.agent_behind, agent.handoffs)):
            if not any(target is each for each in found):
                found.append(target)
    return found


def speaker_after(root: Agent[Any], items: Sequence[Message]) -> Agent[Any]:
    """The agent that has the conversation after the last handoff among these items."""
    by_output = {json.dumps({"assistant": each.name}): each for each in reversed(speakers_of(root))}
    outputs = (messages.text(each) for each in reversed(items) if messages.role(each) == "tool")
    return next((by_output[each] for each in outputs if each in by_output), root)


def is_reply(item: Message) -> bool:
    return item.get("role") == "assistant"


def ends_in_reply(shown: Sequence[Message]) -> bool:
    """Words that come after a call in one response are no reply."""
    response = takewhile(lambda each: messages.role(each) == "assistant", reversed(shown))
    return bool(shown) and is_reply(shown[-1]) and not any(map(messages.calls, response))


def _start_of_turn(shown: Sequence[Message]) -> int:
    """The place of the first user's message that has had no reply."""
    start = max((at for at, each in enumerate(shown) if messages.role(each) == "user"), default=0)
    while start and not ends_in_reply(shown[max(start - 8, 0) : start]):
        start -= 1
    return start


def _call_behind(effect: EffectState, name: str, guard: ToolGuard) -> Message:
    arguments = (effect.arguments or {}) | (effect.approval.original if effect.approval else {})
    call_id = f"call_{sha256(f'{effect.key} {effect.requested_seq}'.encode()).hexdigest()[:24]}"
    item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)}
    return item | ({"namespace": guard.namespace} if guard.namespace else {})


def _output_for(item: Message, text: str) -> Message:
    return {"type": "function_call_output", "call_id": item["call_id"], "output": text}
