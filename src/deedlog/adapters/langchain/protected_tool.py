"""A copy of a LangChain tool that makes its calls under a rule, and the arguments by which the rule knows a call."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.tools.base import get_all_basemodel_annotations
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolRuntime
from langgraph.store.base import BaseStore
from pydantic import BaseModel, ValidationError

from deedlog.adapters.call_arguments import edits_in, validation_problems
from deedlog.adapters.langchain import tool_outputs
from deedlog.adapters.langgraph.graph_call import GraphCall, waiting_for_store
from deedlog.adapters.langgraph.node_context import NodeContext
from deedlog.adapters.langgraph.thread_messages import Messages, error_for, messages_in
from deedlog.adapters.langgraph.tools import call_id_parameters, is_protected
from deedlog.adapters.protection import Protection
from deedlog.adapters.tool_caller import UNUSABLE, ToolRefusal
from deedlog.effects.tool_rule import Schema
from deedlog.events.async_bridge import on_own_thread
from deedlog.events.errors import NotPerformed

ContextOf = Callable[[Messages, bool], NodeContext]


def protect(tool: BaseTool, protection: Protection, runtime: ToolRuntime[Any, Any], context_of: ContextOf) -> BaseTool:
    """A copy of the tool for one request. ToolNode injects into it what it would into the tool."""

    def output(call: Any, config: RunnableConfig | None, is_async: bool) -> Any:
        if not (isinstance(call, dict) and call.get("type") == "tool_call"):
            # Another tool has found this one in `runtime.tools`, and expects a bare result.
            arguments = call if isinstance(call, dict) else {next(iter(tool.args)): call}
            whole = {"type": "tool_call", "name": tool.name, "args": arguments, "id": f"{runtime.tool_call_id}-inner"}
            return tool_outputs.bare(output(whole, config, is_async))
        history = messages_in(runtime.state)
        with waiting_for_store(context := context_of(history, is_async), tool.name, call["id"]):
            return _Call(tool, cast(ToolCall, call), config, context, is_async).output(protection, history, runtime)

    async def ainvoke(input: ToolCall, config: RunnableConfig | None = None) -> Any:
        return await on_own_thread(lambda: output(input, config, True))

    copy = tool.model_copy()
    vars(copy).update(invoke=lambda input, config=None: output(input, config, False), ainvoke=ainvoke)
    vars(copy).update(protection=protection)
    return copy


def schema_of(tool: BaseTool) -> Schema:
    """The parameters that the model is shown."""
    schema = tool.tool_call_schema
    return schema if isinstance(schema, dict) else {"properties": tool.args}


def arguments_of(tool: BaseTool, given: dict[str, Any]) -> dict[str, Any]:
    """The model's own arguments, with "7" made 7 where the tool would. What LangGraph has injected is left out."""
    schema = tool.tool_call_schema
    if isinstance(schema, dict):
        return {name: value for name, value in given.items() if not isinstance(value, ToolRuntime | BaseStore)}
    names = get_all_basemodel_annotations(schema)
    own = {name: value for name, value in given.items() if name in names or _is_other_name(tool, name)}
    if issubclass(schema, BaseModel):
        with suppress(ValidationError):
            parsed = schema.model_validate(own)
            # Anything richer stays as it was sent, since a set or a nested default could be dumped differently.
            own |= {name: value for name, value in parsed if name in own and type(value) in (bool, int, float)}
    return own


def _is_other_name(tool: BaseTool, name: str) -> bool:
    """Whether an argument reaches the tool though no field has its name: as an alias, an extra, or a lone input."""
    schema = tool.args_schema
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return schema is None
    if name in schema.model_fields:
        return False
    aliases = (alias for field in schema.model_fields.values() for alias in (field.alias, field.validation_alias))
    return schema.model_config.get("extra") == "allow" or name in aliases


class _Call:
    """One call of a tool under its rule. `call` has the injected arguments too."""

    def __init__(
        self, tool: BaseTool, call: ToolCall, config: RunnableConfig | None, context: NodeContext, is_async: bool
    ) -> None:
        # Its own handlers would turn a failure into a message.
        self._tool = tool.model_copy(update={"handle_tool_error": False, "handle_validation_error": False})
        self._call, self._config, self._context, self._is_async = call, config, context, is_async
        self._arguments = arguments_of(tool, call["args"])
        self._output: Any = None
        self._question: GraphInterrupt | None = None

    def output(self, protection: Protection, history: Messages, runtime: ToolRuntime[Any, Any]) -> Any:
        call = self._call
        made = GraphCall(
            protection,
            self._context,
            history,
            (self._tool.name, self._arguments, call["id"]),
            lambda name: name in protection or is_protected(runtime.tools, name),
        )
        if (problem := self._problem(call["args"])) and protection.state_of(made.call) is None:
            made.pass_over()
            return error_for(call, f"{UNUSABLE} {problem}")
        records = tool_outputs.OutputRecords(self._context, call, made.call.turn)
        try:
            answer = made.answer(lambda arguments: self._invoke(arguments, records))
        except ToolRefusal as refusal:
            if self._question is not None:
                made.stop_for(self._question)
            return error_for(call, str(refusal))
        is_own = self._output is not None and not answer.outcome.is_replayed
        return records.with_note(self._output if is_own else records.replayed(answer.result, history), answer.note)

    def _invoke(self, arguments: dict[str, Any], records: tool_outputs.OutputRecords) -> Any:
        edits = edits_in(arguments, self._arguments, schema_of(self._tool))
        call: Any = self._call | {"args": self._call["args"] | edits}
        if problem := self._problem(call["args"]):
            raise NotPerformed(f"The arguments cannot be used. {problem}")

        def record(output: Any) -> Any:
            result, self._output = records.result_of(output), output
            return result

        async def record_later(output: Awaitable[Any]) -> Any:
            with self._asking():
                return record(await output)

        if self._is_async:
            return record_later(self._tool.ainvoke(call, self._config))
        with self._asking():
            return record(self._tool.invoke(call, self._config))

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """LangGraph runs a tool again from its start after `interrupt`, so a tool has to ask before it acts."""
        try:
            yield
        except GraphInterrupt as question:
            self._question = question
            raise NotPerformed("The tool has stopped to ask a question.") from question

    def _problem(self, given: dict[str, Any]) -> str | None:
        """Why the tool would refuse these arguments. Once it runs, nobody can tell that from an error of its own."""
        schema = self._tool.args_schema
        if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
            return None
        try:
            schema.model_validate(given | dict.fromkeys(call_id_parameters(self._tool), self._call["id"]))
        except ValidationError as error:
            return validation_problems(error)
        return None
