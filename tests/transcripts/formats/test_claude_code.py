import pytest

from tests.transcripts.samples import claude, lines, said, stored_once, texts

pytestmark = pytest.mark.any_store

SUMMARY = {"type": "summary", "summary": "Earlier", "leafUuid": "elsewhere"}


def result(uuid, parent):
    return claude(uuid, parent, message=said([{"type": "tool_result", "tool_use_id": uuid, "content": uuid}]))


def part(uuid, parent):
    return claude(uuid, parent, "assistant", message=said(uuid, "assistant") | {"id": "one reply"})


def test_a_missing_parent_is_reported_and_all_ten_lines_arrive(import_text, mem):
    report = import_text(lines(*(claude(str(n), "gone" if n == 5 else str(n - 1) if n else None) for n in range(10))))
    assert texts(mem) == {"s": list("0123456789")}
    assert ([(each.line, "'gone'" in each.problem) for each in report.warnings], report.problems) == ([(6, True)], [])


def test_other_lines_and_fields_are_kept_in_order(import_text, mem):
    unknown = {"type": "novel", "detail": 1}
    boundary = {"type": "system", "uuid": "x", "parentUuid": None, "logicalParentUuid": "a", "sessionId": "s"}
    content = lines(unknown, SUMMARY, claude("a", None, cwd="/srv"), unknown, boundary, claude("b", "x"), unknown)
    assert (import_text(content).notes_added, import_text(content).notes_added) == (5, 0)
    bodies = [event.body for event in mem.conversation("s").timeline()]
    assert [getattr(body, "data", None) for body in bodies] == [
        unknown,
        SUMMARY,
        None,
        unknown,
        boundary,
        None,
        unknown,
    ]
    assert (bodies[2].metadata["cwd"], bodies[2].time.isoformat()) == ("/srv", "2025-03-01T09:30:00+00:00")


def test_parallel_calls_and_late_progress_are_no_branches(import_text, mem):
    late = {"type": "progress", "uuid": "p", "parentUuid": "b", "sessionId": "s"}
    turn = [part("b", "a"), part("c", "b"), result("d", "b"), result("e", "c"), claude("f", "d", "assistant")]
    import_text(lines(claude("a", None), *turn, late))
    assert texts(mem) == {"s": list("abcdef")}


def test_going_back_is_a_branch_and_a_parent_may_come_later(import_text, mem):
    import_text(lines(claude("b", "a", "assistant"), claude("a", None), claude("c", "b"), claude("d", "b")))
    assert list(texts(mem).values()) == [list("abd"), list("abc")]


def test_a_subagent_never_takes_the_session_over(import_text, mem):
    import_text(lines(claude("a", None), claude("x", None, isSidechain=True), claude("y", "x", isSidechain=True)))
    import_text(lines(claude("z", None, isSidechain=True, agentId="7")))
    found = texts(mem)
    assert (found.pop("s"), found.pop("s~agent-7"), list(found.values())) == (["a"], ["z"], [["x", "y"]])


@pytest.mark.parametrize("copied_as", ["s", "t"])
def test_a_resumed_session_is_a_fork_of_the_one_that_it_copies(import_text, mem, copied_as):
    import_text(lines(claude("a", None), claude("b", "a"), claude("c", "b")))
    copies = [claude("a", None, session=copied_as), claude("b", "a", session=copied_as)]
    resumed = lines(SUMMARY, *copies, claude("d", "b", session="t"))
    first, again = import_text(resumed), import_text(resumed)
    assert (first.added, first.warnings, again.added, again.notes_added) == (1, [], 0, 0)
    assert (texts(mem), stored_once(mem)) == ({"s": list("abc"), "t": list("abd")}, list("abcd"))


def test_joined_sessions_are_kept_apart(import_text, mem):
    import_text(lines(*(claude(f"m{n}", None, session=f"s{n}") for n in range(12)), claude("more", "m0", session="s0")))
    assert texts(mem) == {f"s{n}": [f"m{n}"] for n in range(12)} | {"s0": ["m0", "more"]}


def test_lines_in_reverse_are_ordered_by_their_parents(import_text, mem):
    report = import_text(lines(claude("c", "b"), claude("b", "a", "assistant"), claude("a", None)))
    assert (texts(mem), report.warnings) == ({"s": list("abc")}, [])
