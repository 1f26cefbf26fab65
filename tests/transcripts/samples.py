"""Small files of each format, made up for these tests."""

import json

from deedlog.events import messages


def said(text, role="user"):
    return {"role": role, "content": text}


def chat(*texts, **fields):
    return fields | {"messages": [said(text) for text in texts]}


def lines(*records):
    return "".join(f"{each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)}\n" for each in records)


def claude(uuid, parent, role="user", session="s", **fields):
    line = {"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": session, "message": said(uuid, role)}
    return line | {"timestamp": "2025-03-01T09:30:00Z"} | fields


def pi(id, parent, role="user", **fields):
    return {"type": "message", "id": id, "parentId": parent, "message": said(id, role)} | fields


PI_HEADER = {"type": "session", "version": 3, "id": "s", "cwd": "/home/me"}


def node(id, parent, role="user", **fields):
    message = {"id": id, "author": {"role": role}, "content": {"content_type": "text", "parts": [id]}}
    return {"id": id, "parent": parent, "message": message | fields}


def chatgpt(id, current, *nodes, **fields):
    mapping = {each["id"]: each for each in nodes} | {"root": {"id": "root", "parent": None, "message": None}}
    return {"id": id, "current_node": current, "mapping": mapping} | fields


def codex(kind, second=0, **payload):
    return {"timestamp": f"2026-01-05T10:00:{second:02}.000Z", "type": kind, "payload": payload}


def response_item(text, role="user"):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def claude_ai(uuid, sender="human", **fields):
    content = [{"type": "text", "text": uuid}]
    return {"uuid": uuid, "sender": sender, "text": uuid, "content": content, "attachments": []} | fields


def turn(speaker, text):
    return {"from": speaker, "value": text}


def mail(id, text, **fields):
    sent = {"id": id, "timestamp": "2026-02-01 10:00:00", "from": "@ops", "subject": "Deploy", "message": text}
    return sent | {"status": "new"} | fields


def texts(mem):
    """The text of every message, for each conversation."""
    return {each.id: list(map(messages.text, mem.conversation(each.id).messages())) for each in mem.conversations()}


def stored_once(mem):
    """The text of every message in the log, where what forks share counts once."""
    return sorted(messages.text(event.body.message) for event in mem.events(types=["message.added"]))


def problems(report):
    return [(each.line, each.problem) for each in report.problems]
