"""The contract on Pydantic AI, whose agent here has no DeferredToolRequests in its output type."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

import pydantic_ai
from pydantic_ai import Conversation, DeferredToolRequests, DeferredToolResults, RunContext, ToolApproved
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart, UserPromptPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from deedlog.adapters.pydantic_ai import DeedlogCapability, DeedlogStore
from tests.adapters.contract.desk import Driver, Ending


class Agent(pydantic_ai.Agent):
    def run_sync(self, *given, **options):
        """On a loop of its own. The one that `run_sync` keeps would outlive the test, and be shared with a fork."""
        with asyncio.Runner():
            return super().run_sync(*given, **options)


def as_openai(history):
    for message in history:
        if isinstance(message, ModelResponse):
            calls = [{"id": each.tool_call_id, "function": {"name": each.tool_name}} for each in message.tool_calls]
            yield {"role": "assistant", "content": message.text, "tool_calls": calls}
            continue
        for part in message.parts:
            if isinstance(part, UserPromptPart) and not part.content.startswith("<"):  # Not the framework's notice.
                yield {"role": "user", "content": part.content}
            elif part.part_kind == "tool-return":
                content = part.model_response_str(wrap_if_error=False)
                yield {"role": "tool", "tool_call_id": part.tool_call_id, "content": content}


def model_of(script):
    """The contract's scripted model, as one of Pydantic AI's."""

    async def respond(history, _):
        if isinstance(answer := script.answer(list(as_openai(history))), str):
            return ModelResponse([TextPart(answer)])
        return ModelResponse([ToolCallPart(each.name, each.arguments, each.id) for each in answer])

    async def stream(history, _):
        if isinstance(answer := script.answer(list(as_openai(history))), str):
            yield answer
        else:
            yield {at: DeltaToolCall(c.name, json.dumps(c.arguments), tool_call_id=c.id) for at, c in enumerate(answer)}

    return FunctionModel(respond, stream_function=stream)


@dataclass
class Deps:
    customer: str
    desk: Any
    approver: str | None


def refund(ctx: RunContext[Deps], order: int, cents: int, token: str = "") -> str:
    return ctx.deps.desk.refund(order, cents, token, ctx.deps.customer)


async def look_up(ctx: RunContext[Deps], order: int) -> str:
    return ctx.deps.desk.look_up(order)


class WithOwnHistory(Driver):
    """The application keeps each conversation's messages, as they were when its last run ended."""

    name = "pydantic-ai"

    def file(self, conversation):
        return self.desk.folder / f"{conversation}.json"

    def history(self, conversation):
        file = self.file(conversation)
        return ModelMessagesTypeAdapter.validate_json(file.read_bytes()) if file.exists() else []

    def execute(self, agent, text, conversation, user, **options):
        options |= {"message_history": self.history(conversation), "conversation_id": conversation, "user_id": user}
        result = agent.run_sync(text, **options)
        self.file(conversation).write_bytes(result.all_messages_json())
        return result.output

    def run(self, text, conversation, user, approver=None, **options):
        desk = self.desk
        capability = DeedlogCapability(desk.mem, desk.rules, approver=lambda ctx: ctx.deps.approver)
        agent = Agent(model_of(desk.model), name="desk", tools=[refund, look_up], capabilities=[capability], retries=3)
        self.output = self.execute(agent, text, conversation, user, deps=Deps(user, desk, approver), **options)
        return Ending(None if isinstance(self.output, DeferredToolRequests) else self.output)

    def say(self, text, conversation, user):
        return self.run(text, conversation, user)

    def resume(self, conversation, user):
        return self.run(None, conversation, user)

    def decide(self, conversation, user, *, approve, arguments=None, approver=None):
        (call,) = self.output.approvals
        results = DeferredToolResults(approvals={call.tool_call_id: approve and ToolApproved(override_args=arguments)})
        return self.run(None, conversation, user, approver, deferred_tool_results=results)


class StreamingOnDeedlogStore(WithOwnHistory):
    name = "pydantic-ai-store"

    def execute(self, agent, text, conversation, user, **options):
        async def stream():
            store = DeedlogStore(self.desk.mem)
            loaded = await store.load(conversation, scope=user) or Conversation(conversation_id=conversation)
            async with agent.run_stream_events(text, conversation=loaded, user_id=user, **options) as events:
                result = [each async for each in events][-1].result
            await store.save(result, scope=user)
            return result.output

        return asyncio.run(stream())


DRIVERS = [WithOwnHistory, StreamingOnDeedlogStore]
