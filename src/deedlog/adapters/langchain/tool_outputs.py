"""A tool's output as an effect's result, and back: a message, perhaps with an artifact, or Commands that hold one."""

import json
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import ToolException
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.prebuilt.tool_node import msg_content_output
from langgraph.types import Command

from deedlog.adapters.langgraph import trees
from deedlog.adapters.langgraph.node_context import NodeContext
from deedlog.adapters.langgraph.thread_messages import LastCalls, Messages, is_summary
from deedlog.adapters.langgraph.tools import as_list
from deedlog.events import values
from deedlog.events.errors import InvalidInput
from deedlog.memory.runtime import runtime_of

_WHOLE = "langchain"  # Beside "result": the whole output, if it was more than a message's content.
_REPEATS = "deedlog_repeats"  # In a replayed message's `response_metadata`: the id of the call that was made.


class OutputRecords:
    """Translates the output of one call."""

    def __init__(self, context: NodeContext, call: ToolCall, turn: str) -> None:
        self._call, self._id, self._turn = call, call["id"] or "", f"{context.thread} {turn}"
        self._serde = context.saver.serde if context.saver else JsonPlusSerializer()
        self._digest = runtime_of(context.mem).reader.log.identity.value_digest

    def result_of(self, output: Any) -> Any:
        """What to record. Raises if the tool reports an error, since that is no success."""
        message = _message_in(output, self._id)
        if message is not None and message.status == "error":
            raise ToolException(message.text)
        result = _parsed(message.content) if message else None
        if output is message and message is not None and message.artifact is None:
            return result
        try:
            tree = trees.to_tree(trees.serialize(self._serde, output))
            values.check(whole := {"output": tree, "call": self._id, "turn": self._digest(self._turn)}, "result")
        except (TypeError, ValueError, InvalidInput):
            return result  # The effect has happened, and that must be recorded whatever came with it.
        return {"result": result, _WHOLE: whole | {"digest": self._digest(whole)}}

    def replayed(self, recorded: Any, history: Messages) -> Any:
        """The output for a call that was not made again.

        A Command is given again only if the state has lost it in a crash, since its update must be applied once.
        """
        is_whole = isinstance(recorded, dict) and recorded.keys() == {"result", _WHOLE}
        result, whole = (recorded["result"], recorded[_WHOLE]) if is_whole else (recorded, None)
        content: Any = msg_content_output(result)
        plain = ToolMessage(content, tool_call_id=self._id, name=self._call["name"])
        # Objects are rebuilt only from what this code wrote, and not from a tool's text or an operator's settlement.
        if not isinstance(whole, dict) or (whole := dict(whole)).pop("digest", None) != self._digest(whole):
            return plain
        output = trees.deserialize(self._serde, trees.to_node(whole["output"]))
        is_lost = whole["turn"] == self._digest(self._turn) and not self._has_had(whole["call"], history)
        if (message := _message_in(output, whole["call"])) is not None:
            message.tool_call_id, message.id = self._id, None
            message.response_metadata[_REPEATS] = whole["call"]
        return output if is_lost else message or plain

    def _has_had(self, first_id: str, history: Messages) -> bool:
        """Whether the state has got the output of the call that was made, or is getting it from a call beside this."""
        if first_id == self._id:
            return False
        made = {call["id"] for each in history if isinstance(each, AIMessage) for call in each.tool_calls}
        if first_id in made or any(each.response_metadata.get(_REPEATS) == first_id for each in history):
            return True
        beside = [(each["id"], each["name"], each["args"]) for each in LastCalls(history).calls]
        own = next((each for each in beside if each[0] == self._id), None)
        is_second = own is not None and next(each for each in beside if each[1:] == own[1:]) is not own
        # If the user's message has been summarized away, so may the first result have been.
        return is_second or not any(each.type == "human" and not is_summary(each) for each in history)

    def with_note(self, output: Any, note: str | None) -> Any:
        if note and (message := _message_in(output, self._id)) is not None:
            content = message.content
            as_block = {"type": "text", "text": note}
            message.content = f"{content}\n\n{note}" if isinstance(content, str) else [*content, as_block]
        return output


def bare(output: Any) -> Any:
    """An output as a tool gives it when it is invoked with arguments alone."""
    if isinstance(output, ToolMessage) and output.status == "error":
        raise ToolException(output.text)
    return _parsed(output.content) if isinstance(output, ToolMessage) else output


def _message_in(output: Any, call_id: str) -> ToolMessage | None:
    """The message that answers the call, wherever the output holds it."""
    for each in as_list(output):
        update = each.update if isinstance(each, Command) else [each]
        for held in update.values() if isinstance(update, dict) else [update]:
            for message in as_list(held):
                if isinstance(message, ToolMessage) and (message is output or message.tool_call_id == call_id):
                    return message
    return None


def _parsed(content: Any) -> Any:
    """LangChain has made text of a dict that the tool returned. An undo or an auditor needs the dict."""
    if isinstance(content, str) and content.startswith("{"):
        with suppress(ValueError, RecursionError, InvalidInput):
            values.check(parsed := json.loads(content), "result")
            return parsed if msg_content_output(parsed) == content else content
    return content
