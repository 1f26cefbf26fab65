import asyncio
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

from agents import SQLiteSession

from deedlog.transcripts.importer import import_paths
from tests.adapters.openai_agents.scripts import items
from tests.support.world import said


def test_a_live_file_arrives_once_and_an_erased_session_stays_out(mem, tmp_path):
    path, call = tmp_path / "sessions.db", {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"}
    with closing(SQLiteSession("s", path)) as ours, closing(SQLiteSession("t", path)) as other:
        for session, new in ((ours, [said("a"), said("a")]), (other, [said("zebra")]), (ours, [call])):
            asyncio.run(session.add_items(new))
        files = [path, path.with_name("sessions.db-wal")]
        before = [each.stat().st_mtime_ns for each in files]
        report = import_paths([path], lambda: mem)
        assert (report.conversations, report.added, report.problems) == (2, 4, [])
        assert items(mem) == asyncio.run(ours.get_items())
        assert [each.stat().st_mtime_ns for each in files] == before and files[1].stat().st_size

        mem.forget(conversation="t")
        asyncio.run(ours.add_items([said("b")]))
        report = import_paths([path], lambda: mem)
        assert (report.added, report.already_present, report.withheld_count) == (1, 3, 1)
        assert import_paths([path], lambda: mem).added == 0
    assert [each.id for each in mem.conversations()] == ["s"]


def test_other_table_names_times_and_broken_rows(one_store, tmp_path):
    with closing(SQLiteSession("s", path := tmp_path / "old.db", "chats", "lines")) as session:
        asyncio.run(session.add_items([said(word) for word in "abcd"]))
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "UPDATE lines SET created_at = '2025-01-02 03:04:05';"
            "UPDATE lines SET message_data = '{' WHERE id = 2; UPDATE lines SET message_data = '7' WHERE id = 3"
        )
    report = import_paths([path], lambda: one_store)
    assert ([each.line for each in report.problems], items(one_store)) == ([2, 3], [said("a"), said("d")])
    assert one_store.conversations()[0].started_at == datetime(2025, 1, 2, 3, 4, 5, tzinfo=UTC)
