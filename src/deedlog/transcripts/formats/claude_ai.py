"""The reader of Claude.ai's export.

No API takes its messages, so each becomes chat messages, with the original as metadata.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from deedlog.events import messages, values
from deedlog.events.errors import InvalidInput
from deedlog.events.message_input import NewMessage
from deedlog.events.messages import Message
from deedlog.transcripts.json_records import JsonRecord
from deedlog.transcripts.line_identity import fields_of
from deedlog.transcripts.line_tree import ROOT, LineTree
from deedlog.transcripts.transcript import (
    Diagnostic,
    Position,
    TreeTranscript,
    checked,
    digest,
    name_in,
    time_of,
    tool_call,
)

_NO_PARENT = "00000000-0000-4000-8000-000000000000"


def recognises(value: dict[str, Any]) -> bool:
    said = value.get("chat_messages")
    return isinstance(said, list) and (any(map(_is_message, said)) if said else "uuid" in value)


def read(records: Iterable[JsonRecord]) -> Iterator[TreeTranscript | Diagnostic]:
    for record in records:
        position, fields = Position(record.line, record.item), record.value
        if record.problem or not isinstance(fields, dict) or not isinstance(fields.get("chat_messages"), list):
            yield Diagnostic(position, record.problem or "is not a conversation: an object with chat_messages")
            continue
        metadata = {name: value for name, value in fields.items() if name != "chat_messages"}
        with closing(LineTree()) as tree:
            try:
                values.check(metadata, "record")
                for index, original in enumerate(fields["chat_messages"]):
                    _add_message(tree, original, index)
            except InvalidInput as error:
                yield Diagnostic(position, str(error))
                continue
            id = name_in(fields, "uuid") or f"claude-{digest([fields.get('created_at'), tree.first_message_id])}"
            for _, gap in tree.finish(tree.find(name_in(fields, "current_leaf_message_uuid") or "")):
                yield Diagnostic(position, f"the conversation {id!r:.80} {gap}", "warning")
            yield TreeTranscript(position=position, id=id, tree=tree, metadata={"title": fields.get("name")} | metadata)


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("sender"), str) and bool(value.keys() & {"text", "content"})


def _add_message(tree: LineTree, original: Any, index: int) -> None:
    if not _is_message(original):
        raise InvalidInput(f"chat_messages[{index}] is not a message: an object with a sender and a text")
    values.check(original, f"chat_messages[{index}]")
    id, time = name_in(original, "uuid"), time_of(original.get("created_at"))
    if id and (node := tree.find(id)) is not None and fields_of(tree.item(node)) == original:
        return
    named = name_in(original, "parent_message_uuid")
    # Older exports name no parents, and have only the current branch.
    parent = ROOT if named == _NO_PARENT else named
    *steps, last = _split(original, id or f"message-{index}")
    for number, step in enumerate(steps, 1):
        parent = tree.add(checked(NewMessage(step, time, {"uuid": id and f"{id}#{number}"})), parent)
    tree.add(checked(NewMessage(last, time, original)), parent)


def _split(original: dict[str, Any], id: str) -> list[Message]:
    """Split a reply into messages for its text, tool calls and results. Older exports give calls no ids."""
    role = "user" if original["sender"] == "human" else original["sender"]
    found: list[Message] = []
    texts: list[str] = []
    unanswered: list[str] = []
    for number, part in enumerate(messages.parts({"role": role, "content": original.get("content")})):
        if part.kind == "call":
            unanswered.append(part.id or f"{id}-{number}")
            if texts or not found or "tool_calls" not in found[-1]:
                found.append({"role": role, "content": "\n\n".join(texts) or None, "tool_calls": []})
            found[-1]["tool_calls"].append(tool_call(unanswered[-1], part.name, part.arguments))
            texts = []
        elif part.kind == "result" and unanswered:
            call = unanswered.pop(unanswered.index(part.id) if part.id in unanswered else 0)
            found.append({"role": "tool", "tool_call_id": call, "content": part.text})
        elif part.text.strip() and part.kind != "reasoning":
            texts.append(part.text)
    if not found and not texts and isinstance(original.get("text"), str):
        texts = [original["text"]]
    # Long text that was pasted is an attachment, and often all that the message says.
    attached = original["attachments"] if isinstance(original.get("attachments"), list) else []
    texts += (name_in(each, "extracted_content") or "" for each in attached if isinstance(each, dict))
    text = "\n\n".join(filter(None, texts))
    return [*found, {"role": role, "content": text}] if text or not found else found
