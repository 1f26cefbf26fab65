"""Northstar Desk's agent on Pydantic AI, with deedlog's capability and store, and without them."""

import asyncio
from pathlib import Path
from typing import Any

from pydantic_ai import Agent, Conversation, DeferredToolRequests, Tool
from pydantic_ai.conversation import ConversationTypeAdapter
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from deedlog.adapters.pydantic_ai import DeedlogCapability, DeedlogStore
from deedlog.memory.memory import Memory
from deedlog.testing.northstar.agent import CONVERSATION, REQUEST, USER
from deedlog.testing.northstar.tool_desk import ToolDesk

_NAME = "Northstar Desk"


def run_protected(desk: ToolDesk, mem: Memory) -> None:
    """The application loads the conversation, runs the agent, and saves what it has come to."""

    async def turn() -> None:
        conversation = await store.load(CONVERSATION, scope=USER) or Conversation(conversation_id=CONVERSATION)
        if not _reply_in(conversation):
            prompt = None if conversation.messages else REQUEST
            await store.save(await agent.run(prompt, conversation=conversation, user_id=USER), scope=USER)

    store, capability = DeedlogStore(mem), DeedlogCapability(mem, desk.rules)
    agent = Agent[Any, str](_model(desk), name=_NAME, tools=desk.tools, capabilities=[capability])
    asyncio.run(turn())


def run_unprotected(desk: ToolDesk, folder: Path) -> str:
    """The same application with Pydantic AI's own approvals, and the conversation in a file."""
    tools = [Tool[Any](each, requires_approval=each.__name__ in desk.tools_to_review) for each in desk.tools]
    agent = Agent[Any, Any](_model(desk), name=_NAME, tools=tools, output_type=[str, DeferredToolRequests])
    file, conversation = folder / "conversation.json", Conversation(conversation_id=CONVERSATION)
    if file.exists():
        conversation = ConversationTypeAdapter.validate_json(file.read_bytes())
    while not (reply := _reply_in(conversation)):
        results = None
        if asked := conversation.deferred_tool_requests:
            decisions = {each.tool_call_id: desk.review(each.args_as_dict()) for each in asked.approvals}
            results = asked.build_results(approvals=decisions)
        run = agent.run(None if results else REQUEST, conversation=conversation, deferred_tool_results=results)
        conversation = asyncio.run(run).conversation
        file.write_bytes(ConversationTypeAdapter.dump_json(conversation))
    return reply


def _model(desk: ToolDesk) -> FunctionModel:
    """The scripted model. Its calls get new ids whenever it is asked."""

    async def respond(history: list[ModelMessage], _: object) -> ModelResponse:
        results = (part for each in history for part in each.parts if isinstance(part, ToolReturnPart))
        move = desk.next_move([each.model_response_str(wrap_if_error=False) for each in results])
        return ModelResponse([TextPart(move) if isinstance(move, str) else ToolCallPart(*move)])

    return FunctionModel(respond)


def _reply_in(conversation: Conversation) -> str | None:
    last = conversation.messages[-1] if conversation.messages else None
    return last.text if isinstance(last, ModelResponse) else None
