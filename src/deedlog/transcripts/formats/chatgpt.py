"""The reader of ChatGPT's export.

No API takes its messages, so each becomes a chat message, with its node as metadata.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from deedlog.events import values
from deedlog.events.errors import InvalidInput
from deedlog.events.message_input import Item, NewMessage, NewNote
from deedlog.events.messages import Message
from deedlog.transcripts.json_records import JsonRecord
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

Node = dict[str, Any]

_TEXT_FIELDS = ("parts", "text", "result", "thoughts", "content", "user_profile", "user_instructions")


def recognises(value: dict[str, Any]) -> bool:
    if "current_node" in value and "messages" not in value:
        return True
    mapping = value.get("mapping")
    return isinstance(mapping, dict) and any(isinstance(node, dict) and "message" in node for node in mapping.values())


def read(records: Iterable[JsonRecord]) -> Iterator[TreeTranscript | Diagnostic]:
    for record in records:
        position, fields = Position(record.line, record.item), record.value
        if record.problem or not isinstance(fields, dict):
            yield Diagnostic(position, record.problem or "is not a conversation: an object with a mapping")
            continue
        id = name_in(fields, "conversation_id", "id")
        called = f"the conversation {id or fields.get('title')!r:.80}"
        if fields.get("is_do_not_remember") is True:
            # Not by its title, which is part of what is not to be remembered.
            which = f"the conversation {id!r:.80}" if id else "a conversation"
            advice = "if an earlier import stored it, `deedlog forget` erases it"
            yield Diagnostic(position, f"{which} is marked is_do_not_remember, and was left out; {advice}", "withheld")
            continue
        with closing(LineTree()) as tree:
            metadata = {name: value for name, value in fields.items() if name != "mapping"}
            try:
                values.check(metadata, "record")
                leaf = _add_nodes(tree, fields)
            except InvalidInput as error:
                yield Diagnostic(position, f"{called}: {error}")
                continue
            for _, gap in tree.finish(leaf, is_stated=True):
                yield Diagnostic(position, f"{called} {gap}", "warning")
            if unread := _unread_type(fields["mapping"]):
                yield Diagnostic(position, f"in {called}, no text can be read from content of type {unread}", "warning")
            id = id or f"chatgpt-{digest([fields.get('create_time'), tree.first_message_id])}"
            yield TreeTranscript(position=position, id=id, tree=tree, metadata=metadata)


def _add_nodes(tree: LineTree, fields: dict[str, Any]) -> int | None:
    """Add the conversation's nodes to the tree. Returns the node that the current branch ends at."""
    mapping = fields.get("mapping")
    if not isinstance(mapping, dict):
        raise InvalidInput("it has no mapping of nodes")
    for id, node in mapping.items():
        if not isinstance(node, dict) or not isinstance(node.get("message"), dict | None):
            raise InvalidInput(f"mapping[{id!r:.60}] is not a node: an object whose message is an object or null")
    said = [node["message"] for node in mapping.values() if node.get("message")]
    if said and not any(map(_author, said)):
        raise InvalidInput(f"it is not ChatGPT's: its messages have no author, but {', '.join(said[0])[:120]}")
    calls = _calls_answered(mapping)
    for id, node in mapping.items():
        if not _is_bare_root(node):
            parent = name_in(node, "parent")
            above = mapping.get(parent)
            is_first = parent is None or (above is not None and _is_bare_root(above))
            try:
                item = checked(_item(id, node, calls.get(id)))
            except InvalidInput as error:
                raise InvalidInput(f"in node {id!r:.60}, {error}") from None
            tree.add(item, ROOT if is_first else parent)
    if (current := name_in(fields, "current_node")) and (leaf := tree.find(current)) is not None:
        return leaf
    parents = {name_in(node, "parent") for node in mapping.values()}
    return next((tree.find(id) for id in reversed(mapping) if id not in parents and mapping[id].get("message")), None)


def _is_bare_root(node: Node) -> bool:
    return node.get("parent") is None and not node.get("message")


def _calls_answered(mapping: dict[str, Node]) -> dict[str, str]:
    """The call that each result answers. Browsing answers one call with a chain of results."""
    results: dict[str | None, list[str]] = {}
    for id, node in mapping.items():
        if _author(node.get("message") or {}).get("role") == "tool":
            results.setdefault(name_in(node, "parent"), []).append(id)
    calls, waiting = {}, [(id, id) for id, node in mapping.items() if _tool_called(node.get("message") or {})]
    while waiting:
        parent, call = waiting.pop()
        for id in results.pop(parent, ()):
            calls[id] = call
            waiting.append((id, call))
    return calls


def _unread_type(mapping: dict[str, Node]) -> str | None:
    """The first type of content that holds something, but in none of the known fields."""
    contents = ((node.get("message") or {}).get("content") for node in mapping.values())
    known = {*_TEXT_FIELDS, "model_set_context"}
    unread = (each for each in contents if isinstance(each, dict) and len(each) > 1 and not each.keys() & known)
    return next((f"{each.get('content_type')!r:.60}" for each in unread), None)


def _item(id: str, node: Node, call: str | None) -> Item:
    original = node.get("message")
    if not original:
        return NewNote(node | {"id": id})
    author, content = _author(original), original.get("content")
    text = _text(content)
    message: Message = {"role": name_in(author, "role") or "unknown", "content": text}
    if name := name_in(author, "name"):
        message["name"] = name
    if tool := _tool_called(original):
        message |= {"content": None, "tool_calls": [tool_call(id, tool, text)]}
    elif call is not None:
        message["tool_call_id"] = call
    if content == {"content_type": "text", "parts": [text]}:  # The message says all of that already.
        original = {name: value for name, value in original.items() if name != "content"}
    return NewMessage(message, time_of(original.get("create_time")), node | {"id": id, "message": original})


def _author(message: dict[str, Any]) -> dict[str, Any]:
    author = message.get("author")
    return author if isinstance(author, dict) else {}


def _tool_called(message: dict[str, Any]) -> str | None:
    recipient = name_in(message, "recipient")
    return recipient if recipient != "all" and _author(message).get("role") == "assistant" else None


def _text(content: object, depth: int = 0) -> str:
    if isinstance(content, dict):
        content = [content.get(name) for name in _TEXT_FIELDS]
    if isinstance(content, list) and depth < 8:
        return "\n".join(filter(None, (_text(each, depth + 1) for each in content)))
    return content if isinstance(content, str) else ""
