"""One session stays one conversation, however its program has written it."""

from itertools import pairwise, permutations

import pytest

from deedlog.transcripts.importer import import_paths
from tests.transcripts.samples import PI_HEADER, claude, lines, pi, said, stored_once, texts

pytestmark = pytest.mark.any_store

V1_HEADER = {"type": "session", "id": "s"}


def chain(ids, parent=None, make=pi):
    return [make(id, above) for above, id in pairwise([parent, *ids])]


def timed(text, role="user", **fields):
    return said(text, role) | {"timestamp": 1_700_000_000_001 + ord(text[0])} | fields


def v1(text):
    return {"type": "message", "timestamp": f"2025-12-01T10:00:{ord(text) - 96:02}Z", "message": timed(text)}


def compaction(id, parent):
    return {"type": "compaction", "id": id, "parentId": parent, "summary": "So far"}


def boundary(uuid, parent, **fields):
    return claude(uuid, None, "system", subtype="compact_boundary", logicalParentUuid=parent, message=None, **fields)


V1_COMPACTION = {"type": "compaction", "summary": "So far", "firstKeptEntryIndex": 1}
MIGRATED = [
    each | {"id": id, "parentId": above}
    for each, id, above in zip(map(v1, "abcd"), "1234", [None, *"123"], strict=True)
]
A, B, C, D = chain("abcd", make=claude)
ONE_FILE = {
    "version 1, compacted": [V1_HEADER, v1("a"), V1_COMPACTION, v1("b"), v1("c"), V1_COMPACTION, v1("d")],
    "a header that comes again": [V1_HEADER, v1("a"), v1("b"), V1_HEADER, v1("c"), v1("d")],
    "a compaction without a parent": [PI_HEADER, *chain("ab"), compaction("x", None), *chain("cd", "x")],
    "a reply without a parent": [PI_HEADER, *chain("ab"), pi("c", None, "assistant"), pi("d", "c")],
    "a mirror beside the next turn": [PI_HEADER, *chain("ab"), pi("c", "a", appendMode="side"), pi("d", "b")],
    "a reply that failed": [
        *(PI_HEADER, pi("a", None), pi("b", "a", message=said("b", "assistant") | {"stopReason": "error"})),
        *(pi("c", "a", "assistant"), pi("d", "c")),
    ],
    "a stray note at the end": [PI_HEADER, *chain("abcd"), {"type": "custom", "id": "x", "parentId": "a"}],
    "an end that was written again": [
        *(PI_HEADER, pi("a", None), pi("1", "a", message=timed("b, in full", "toolResult", toolCallId="t"))),
        *(compaction("x", "1"), pi("2", "x", message=timed("c"))),
        *(pi("3", "a", message=timed("b", "toolResult", toolCallId="t")), compaction("y", "3")),
        *(pi("4", "y", message=timed("c")), pi("d", "4")),
    ],
    "repeated lines": [A, B, C, A, B | {"message": said("b") | {"usage": {}}}, claude("d", "b")],
    "a second compaction": [
        *(A, B, boundary("x", "b"), claude("c", "x"), A),
        *(claude("hook", "a", "system", message=None), boundary("y", "hook"), claude("d", "y")),
    ],
    "a turn that follows the kept lines": [
        *(A, B, boundary("x", "a", compactMetadata={"preservedSegment": {"tailUuid": "b"}})),
        *(claude("c", "x", isCompactSummary=True), claude("d", "b")),
    ],
}
# The earlier file, and the later one.
TWO_FILES = {
    "a checkpoint": ([PI_HEADER, *chain("ab")], [PI_HEADER, *chain("abcd")]),
    "cut at a compaction": ([PI_HEADER, *chain("abc")], [PI_HEADER, compaction("x", None), pi("d", "x")]),
    "cut, with lines kept": ([PI_HEADER, *chain("abc")], [PI_HEADER, compaction("x", None), *chain("cd", "x")]),
    "cut in the middle": ([PI_HEADER, *chain("abc")], [PI_HEADER, pi("a", None), compaction("x", "a"), pi("d", "x")]),
    "version 1": ([V1_HEADER, *map(v1, "abc")], [V1_HEADER, *map(v1, "bcd")]),
    "given ids by a later version": ([V1_HEADER, *map(v1, "abc")], [PI_HEADER, *MIGRATED]),
    "written again under new ids": (
        [PI_HEADER, pi("a", None), pi("1", "a", message=timed("b")), pi("2", "1", message=timed("c"))],
        [PI_HEADER, pi("a", None), pi("3", "a", message=timed("b")), pi("4", "3", message=timed("c")), pi("d", "4")],
    ),
    "carried on in another file": ([A, B], [C, D]),
}


@pytest.mark.parametrize("case", ONE_FILE)
def test_one_file(import_text, mem, case):
    report, head = import_text(lines(*ONE_FILE[case])), mem.head
    assert (texts(mem), report.conversations, report.problems, report.warnings) == ({"s": list("abcd")}, 1, [], [])
    assert (import_text(lines(*ONE_FILE[case])).already_present, mem.head) == (4, head)


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
@pytest.mark.parametrize("case", ONE_FILE)
def test_one_file_that_is_imported_after_each_line(import_text, mem, case):
    for size in range(2, len(ONE_FILE[case]) + 1):
        import_text(lines(*ONE_FILE[case][:size]))
    assert {id: [text[0] for text in found] for id, found in texts(mem).items()} == {"s": list("abcd")}


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("case", TWO_FILES)
def test_two_files(mem, tmp_path, case, together):
    paths = [tmp_path / "s.jsonl.bak-1", tmp_path / "s.jsonl"]
    for path, content in zip(paths, TWO_FILES[case], strict=True):
        path.write_text(lines(*content))
    for some in [paths[::-1]] if together else [paths[:1], paths[1:]]:
        assert import_paths(some, lambda: mem).conversations == 1
    assert texts(mem) == {"s": list("abcd")}
    assert [import_paths(some, lambda: mem).added for some in (paths, paths[:1], paths[1:])] == [0, 0, 0]


@pytest.mark.parametrize("order", list(permutations(range(2))))
def test_a_repaired_file_holds_and_its_backup_loses_nothing(mem, tmp_path, order):
    paths = [tmp_path / "s.jsonl.bak-1", tmp_path / "s.jsonl"]
    paths[0].write_text(lines(PI_HEADER, pi("a", None, message=said("broken")), pi("c", "a")))
    paths[1].write_text(lines(PI_HEADER, *chain("abcd")))
    report = import_paths([paths[each] for each in order], lambda: mem)
    assert (texts(mem), report.added, report.already_present) == ({"s": list("abcd")}, 4, 0)
    assert [event.body.data["message"] for event in mem.events(types=["note.added"])] == [said("broken")]


@pytest.mark.parametrize("file", ["2026-01-05_s.jsonl", "input.jsonl"])
def test_a_session_that_was_rotated_off_another_shares_its_lines(import_text, mem, file):
    successor = PI_HEADER | {"id": "t", "parentSession": f"/sessions/{file}"}
    import_text(lines(successor, pi("b", None), compaction("x", "b"), pi("c", "x"), PI_HEADER, *chain("ab")))
    assert (texts(mem), stored_once(mem)) == ({"s": list("ab"), "t": list("abc")}, list("abc"))


def test_two_messages_with_one_id_both_stay(import_text, mem):
    import_text(lines(A, B, claude("b", "a", message=said("other")), C))
    assert texts(mem) == {"s": ["a", "b", "other", "c"]}


def test_a_leaf_entry_chooses_the_branch(import_text, mem):
    import_text(
        lines(PI_HEADER, *chain("ab"), pi("c", "a"), {"type": "leaf", "id": "x", "parentId": "c", "targetId": "b"})
    )
    assert list(texts(mem).values()) == [["a", "b"], ["a", "c"]]
