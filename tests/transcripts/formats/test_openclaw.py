import gzip
import json
import sys
from contextlib import closing

import apsw
import pytest

from tests.transcripts.samples import PI_HEADER, lines, pi, said, texts

pytestmark = pytest.mark.any_store

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def test_version_1_goes_by_position_and_keeps_equal_messages(import_text, mem):
    entry, change = {"type": "message", "message": said("again")}, {"type": "model_change", "modelId": "m"}
    import_text(lines({"type": "session", "id": "s"}, entry, entry))
    report = import_text(lines({"type": "session", "id": "s"}, entry, entry, change, entry))
    assert (report.added, report.notes_added, texts(mem)) == (1, 1, {"s": ["again"] * 3})


def test_the_last_entry_ends_the_main_branch(import_text, mem):
    summary = {"type": "branch_summary", "id": "x", "parentId": "a", "summary": "Tried b"}
    import_text(lines(PI_HEADER, pi("a", None, timestamp=1_700_000_000_000), pi("b", "a"), summary, pi("c", "x")))
    assert list(texts(mem).values()) == [["a", "c"], ["a", "b"]]
    assert (mem.conversation("s").metadata(), mem.conversation("s").state().started_at.year) == (PI_HEADER, 2023)


def test_the_database_holds_the_same_sessions_as_the_files(import_text, mem, tmp_path):
    entries = [PI_HEADER, pi("a", None), pi("b", "a")]
    rows = [("s", seq, json.dumps(entry)) for seq, entry in enumerate(entries)]
    with closing(apsw.Connection(str(path := tmp_path / "agent.sqlite"))) as database:
        database.execute("CREATE TABLE transcript_events (session_id, seq, event_json)")
        rows += [("t", 1, json.dumps(pi("c", None))), ("t", 2, "{")]
        database.executemany("INSERT INTO transcript_events VALUES (?, ?, ?)", reversed(rows))
    report = import_text(path.read_bytes())
    assert (texts(mem), [each.line for each in report.problems]) == ({"s": ["a", "b"], "t": ["c"]}, [5])
    assert (import_text(lines(*entries)).added, import_text(gzip.compress(path.read_bytes())).already_present) == (0, 3)


def test_the_database_may_have_compressed_its_rows(import_text, mem, tmp_path):
    packed = [zstd.compress(json.dumps(pi("a", None)).encode()), b"damaged", zstd.compress(b" " * 20_000_000)]
    with closing(apsw.Connection(str(path := tmp_path / "agent.sqlite"))) as database:
        database.execute("CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd)")
        database.executemany("INSERT INTO transcript_events VALUES ('s', ?, NULL, ?)", enumerate(packed))
    damaged, large = import_text(path.read_bytes()).problems
    assert ("damaged" in damaged.problem, "16 MiB" in large.problem, texts(mem)) == (True, True, {"s": ["a"]})


def test_a_message_under_an_unknown_type_is_still_a_message(import_text, mem):
    import_text(lines(PI_HEADER, pi("a", None, type="steering_message")))
    assert texts(mem) == {"s": ["a"]}
