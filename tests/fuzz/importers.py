"""Of any file, an import names what it cannot take, leaves a sound store, and adds nothing the second time."""

import gzip
import io
import json
import zipfile
from contextlib import closing

import apsw

import deedlog
from deedlog.transcripts.importer import import_paths
from tests.fuzz import mutations
from tests.transcripts.samples import (
    PI_HEADER,
    chat,
    chatgpt,
    claude,
    claude_ai,
    codex,
    lines,
    mail,
    node,
    pi,
    response_item,
    said,
    turn,
)

_CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
_USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "grep", "input": {"q": "x"}}]}
_RESULT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "found"}]}
_OLD = {"type": "message", "timestamp": "2025-12-01T10:00:00Z", "message": said("old")}
_TIMED = said("timed") | {"timestamp": 1_700_000_000_123}
_FILES = [
    [chat("a", "b", id="one", user="u"), chat("a", "c", system="Be brief")],
    [{"messages": [said("a"), {"role": "assistant", "tool_calls": [_CALL]}, {"role": "tool", "tool_call_id": "c1"}]}],
    [{"input": [said("a")], "output": [{"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}]}],
    [said("a"), _USE, _RESULT],
    [
        [
            chatgpt(
                "g",
                "c",
                node("a", "root", create_time=1_700_000_000.5),
                node("b", "a", "assistant", recipient="python"),
                node("c", "a", "tool", content={"content_type": "code", "text": "1"}),
                title="Refund",
            )
        ]
    ],
    [
        claude("a", None),
        claude("b", "a", "assistant", message=_USE | {"id": "m"}),
        claude("c", "b", message=_RESULT),
        claude("d", "a", isSidechain=True, agentId="x"),
        {"type": "summary", "summary": "s", "leafUuid": "c"},
        claude("e", "c", session="resumed", logicalParentUuid="a"),
    ],
    [PI_HEADER, pi("a", None, timestamp=1_700_000_000_000), pi("b", "a"), pi("c", "a", type="branch_summary")],
    [PI_HEADER, pi("a", None), _OLD, {"type": "compaction"}, PI_HEADER, pi("a", None), pi("b", "a"), _OLD],
    [PI_HEADER, pi("a", None), pi("b", "a", message=_TIMED), pi("c", "b"), pi("d", "a", message=_TIMED), pi("e", "d")],
    [
        codex("session_meta", id="s", forked_from_id="p"),
        codex("response_item", 1, **response_item("a")),
        codex("response_item", 2, type="function_call", call_id="c", name="f", arguments="{}"),
        codex("event_msg", 3, type="thread_rolled_back", num_turns=1),
        codex("response_item", 4, **response_item("b")),
    ],
    [{"id": "s", "timestamp": "2025-08-01T10:00:00Z"}, {"record_type": "state"}, response_item("a")],
    [
        [
            {
                "uuid": "c",
                "name": "Refund",
                "chat_messages": [
                    claude_ai("a", attachments=[{"extracted_content": "pasted"}]),
                    claude_ai("b", "assistant", parent_message_uuid="a", content=_USE["content"] + _RESULT["content"]),
                    claude_ai("c", "assistant", parent_message_uuid="a"),
                ],
            }
        ]
    ],
    [{"conversations": [turn("human", "a"), turn("function_call", '{"name": "f"}'), turn("observation", "b")]}],
    [{"contents": [{"parts": [{"text": "a"}]}], "candidates": [{"content": {"role": "model", "parts": ["b"]}}]}],
    [[{"type": "human", "data": said("a")}, {"type": "constructor", "id": ["AIMessage"], "kwargs": {"content": "b"}}]],
    [{"model": "m", "input": "a", "output": [response_item("b", "assistant")]}],
    [{"mailbox": "inbox", "messages": [mail("1", "a"), mail("2", "b")]}],
]
_NOTES = b"# Billing\nRefunds need approval.\n\n- Host is X\n  and stays so\n\n```\na\n\n# b\n```\n"
_TABLES = {
    "transcript_events (session_id, seq, event_json)": [["s", 0, PI_HEADER], ["s", 1, pi("a", None)]],
    "agent_messages (id, session_id, message_data, created_at)": [[1, "s", said("a"), "2026-02-01 10:00:00"]],
}


def importers(folder):
    def attempt(rng):
        name, data = _damaged_file(rng)
        (path := folder / name).write_bytes(data)
        with deedlog.open(":memory:") as mem:
            first, head = import_paths([path], lambda: mem), mem.head
            stored = sum(each.messages for each in mem.conversations())
            assert stored == first.added, f"{first.added} messages are reported, and {stored} are stored"
            assert len(mem.conversations()) == first.conversations + first.forks_added, "conversations are miscounted"
            for each in mem.conversations():
                mem.conversation(each.id).context(500, record=False)
            import_paths([path], lambda: mem)
            assert mem.head == head, "importing it again added something"
            assert mem.verify().ok
        return "refused" if first.problem_count else "accepted"

    return attempt


def _damaged_file(rng):
    if (roll := rng.random()) < 0.05:
        return rng.choice(("MEMORY.md", "2026-02-03.md")), mutations.of_bytes(rng, _NOTES)
    if roll < 0.15:
        return "sessions.sqlite", _database(rng)
    data = mutations.of_lines(rng, lines(*rng.choice(_FILES)).encode())
    if roll < 0.3:
        data = rng.choice((_zipped, _gzipped, _in_utf16))(data)
        return "packed", mutations.of_bytes(rng, data) if rng.random() < 0.7 else data
    return "input.jsonl", data


def _database(rng):
    table, rows = rng.choice(list(_TABLES.items()))
    with closing(apsw.Connection(":memory:")) as database:
        database.execute(f"CREATE TABLE {table}")
        for row in rows:
            cells = [mutations.of_value(rng, cell) if rng.random() < 0.3 else cell for cell in row]
            cells = [cell if cell in (None, "s", 0, 1, 2, 0.5) else json.dumps(cell) for cell in cells]
            database.execute(f"INSERT INTO {table.split()[0]} VALUES ({', '.join('?' * len(row))})", cells)
        data = database.serialize("main")
    return mutations.of_bytes(rng, data) if rng.random() < 0.4 else data


def _zipped(data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.jsonl"), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _gzipped(data):
    return gzip.compress(data, mtime=0)


def _in_utf16(data):
    return data.decode(errors="replace").encode("utf-16")
