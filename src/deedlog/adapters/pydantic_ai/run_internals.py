"""All that the adapter uses of Pydantic AI beyond its documented hooks. The extra's narrow pin is for this file."""

import copy
from collections.abc import Awaitable, Callable
from dataclasses import fields
from typing import Any

from pydantic_ai import RunContext, UserPromptNode
from pydantic_ai.messages import ModelMessage, ToolCallPart
from pydantic_graph import GraphRunContext


class RunGraph:
    """The state of one run, which only the nodes of its graph are given."""

    def __init__(self, context: GraphRunContext[Any, Any]) -> None:
        self._state, self._deps = context.state, context.deps

    @property
    def history(self) -> list[ModelMessage]:
        return list(self._state.message_history)

    @history.setter
    def history(self, messages: list[ModelMessage]) -> None:
        self._state.message_history = messages

    @property
    def whole_history(self) -> list[ModelMessage]:
        """The history as given, and all that the run has added, also what a history processor has dropped since."""
        return list(self._state.appended_messages.messages or self._state.message_history)

    @property
    def revision(self) -> str | None:
        """That of the stored conversation which the run was given."""
        return self._state.conversation_revision  # type: ignore[no-any-return]

    def join(self, conversation: str) -> None:
        self._state.conversation_id = conversation

    def allow_deferred_output(self) -> None:
        """Let this one run end in DeferredToolRequests, as if its `output_type` listed that."""
        self._deps.output_schema = schema = copy.copy(self._deps.output_schema)
        schema.allows_deferred_tools = True


Prepare = Callable[[UserPromptNode[Any, Any], RunGraph], Awaitable[None]]


class PreparedPromptNode(UserPromptNode[Any, Any]):
    """A run's first node, which hands itself and the run's state to `prepare` before it does its usual work."""

    def __init__(self, node: UserPromptNode[Any, Any], prepare: Prepare) -> None:
        super().__init__(**{each.name: getattr(node, each.name) for each in fields(node)})
        self._prepare = prepare

    @classmethod
    def get_node_id(cls) -> str:  # type: ignore[override]
        return UserPromptNode.get_node_id()

    async def run(self, ctx: GraphRunContext[Any, Any]) -> Any:
        await self._prepare(self, RunGraph(ctx))
        return await super().run(ctx)


def call_of(ctx: RunContext[Any]) -> ToolCallPart | None:
    """The call that a tool is running for. It is not in the history if another tool has made it."""
    return ctx._tool_call  # noqa: SLF001
