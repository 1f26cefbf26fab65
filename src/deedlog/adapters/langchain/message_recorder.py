"""Recording an agent's messages in its conversation, each once, when the checkpointer is not deedlog's.

Each message is appended under a key. A key outlasts an erasure, so a checkpointer or an application that still has
forgotten messages does not bring them back.
"""

import json
from collections import Counter
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from deedlog.adapters.langgraph.node_context import OF_SUBAGENT, NodeContext
from deedlog.adapters.langgraph.thread_messages import ENDS_TURN, Messages, is_reply, is_summary, last_index, role_of
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.conversations.usage import GRAPH_RUN
from deedlog.events import values
from deedlog.events.errors import Erased, KeyConflict
from deedlog.events.message_input import NewMessage
from deedlog.events.messages import Message
from deedlog.storage.writer import retrying


def record(context: NodeContext, history: Messages, response: Messages = ()) -> None:
    """Append what the conversation lacks of `history`, and then the model's `response`. Raises WrongUser."""
    conversation = context.conversation()
    log, stream = conversation.lineage.reader.log, conversation.lineage.stream
    keyed = _by_id(history) if context.saver else _by_content(context, conversation, history)
    new = []
    for name, message in reversed(keyed):
        if log.find_key(stream, log.identity.key_digest(stream, key := log.identity.value_digest(name))):
            break
        if not is_summary(message):
            new.append((key, message))
    new = [*reversed(new), *((log.identity.value_digest(name), message) for name, message in _by_id(response))]
    if new:
        retrying(lambda: _append(conversation, [(key, _as_new(message, context)) for key, message in new]))


def _by_id(messages: Messages) -> list[tuple[Any, BaseMessage]]:
    return [(each.id, each) for each in messages]


def _by_content(context: NodeContext, conversation: ConversationWriter, history: Messages) -> list[Any]:
    """Without a checkpointer, ids are new in each run. All up to the last reply was recorded when that was made."""
    after = context.last_reply()
    if after or next(conversation.lineage.erased(), None):
        history = history[last_index(history, is_reply) + 1 :]
    seen, keyed = Counter[bytes](), []
    for message in history:
        seen[content := values.canonical(_as_message(message))] += 1
        keyed.append(([after, content.decode(), seen[content]], message))
        if is_reply(message):  # Only in a history that is new to deedlog.
            after, seen = message.id, Counter()
    return keyed


def _append(conversation: ConversationWriter, new: list[tuple[str, NewMessage]]) -> None:
    """One commit, though each message has its own key. Another run may have recorded any of them meanwhile."""
    conversation.user()
    if not conversation.has_begun:  # Only `add` settles whose conversation it is.
        with suppress(KeyConflict, Erased):
            conversation.add([new[0][1]], new[0][0], None)
        new = new[1:]
    writer, batches = conversation.writer(), [conversation.stage([message], key, None) for key, message in new]
    for (key, _), batch, outcome in zip(new, batches, writer.submit(batches) if batches else (), strict=True):
        with suppress(KeyConflict, Erased):
            writer.conclude(batch, outcome, key)


def _as_new(message: BaseMessage, context: NodeContext) -> NewMessage:
    about = {
        "id": message.id,
        "run": message.response_metadata.get(GRAPH_RUN),
        ENDS_TURN: message.response_metadata.get(ENDS_TURN),
        OF_SUBAGENT: context.is_nested,
        "model": message.response_metadata.get("model_name"),
        "usage": values.to_json(getattr(message, "usage_metadata", None)),
    }
    return NewMessage(_as_message(message), metadata={name: value for name, value in about.items() if value})


def _as_message(message: BaseMessage) -> Message:
    """The message in OpenAI's shape, as the checkpointer stores it too."""
    shaped: Message = {"role": role_of(message), "content": values.to_json(message.content)}
    if message.name:
        shaped["name"] = message.name
    if isinstance(message, ToolMessage):
        shaped["tool_call_id"] = message.tool_call_id
    if isinstance(message, AIMessage) and message.tool_calls:
        shaped["tool_calls"] = [
            {"id": c["id"], "type": "function", "function": {"name": c["name"], "arguments": json.dumps(c["args"])}}
            for c in message.tool_calls
        ]
    return shaped
