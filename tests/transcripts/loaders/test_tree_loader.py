import pytest
from hypothesis import given
from hypothesis import strategies as st

import deedlog
from deedlog.events.message_input import NewMessage
from deedlog.transcripts.importer import import_paths
from tests.transcripts.samples import PI_HEADER, chatgpt, lines, node, pi, said, texts

# For each node, the index of its parent, or -1.
TREES = st.lists(st.integers(0, 100), min_size=1, max_size=12).map(
    lambda picks: [pick % (index + 1) - 1 for index, pick in enumerate(picks)]
)


def path_to(index, parents):
    return [] if index < 0 else [*path_to(parents[index], parents), str(index)]


@pytest.mark.slow
@given(TREES, st.randoms())
def test_a_tree_that_grows_moves_and_is_mended_keeps_every_branch(tmp_path_factory, parents, random):
    path, mends = tmp_path_factory.getbasetemp() / "tree.json", [0] * len(parents)
    with deedlog.open(":memory:") as mem:
        past = {}
        for size in sorted([*(random.randint(1, len(parents)) for _ in range(4)), len(parents)]):
            current = random.randrange(size)
            if random.random() < 0.3:
                mends[random.randrange(size)] += 1
            said_in = [{"content_type": "text", "parts": [f"{n} {mends[n]}"]} for n in range(size)]
            nodes = [node(str(n), str(parents[n]).replace("-1", "root"), content=said_in[n]) for n in range(size)]
            random.shuffle(nodes)
            path.write_text(lines(chatgpt("c", str(current), *nodes)))
            assert import_paths([path], lambda: mem).problems == []
            head, found = mem.head, texts(mem)
            past[head] = found
            paths = {id: [text.split()[0] for text in each] for id, each in found.items()}
            assert found["c"] == [f"{n} {mends[int(n)]}" for n in path_to(current, parents)]
            assert all(each == path_to(int(each[-1]), parents) for each in paths.values())
            assert {n for each in paths.values() for n in each} == set(map(str, range(size)))
            assert mem.conversation("c").state().messages == len(paths["c"])
            import_paths([path], lambda: mem)
            assert mem.head == head
        assert all(texts(mem.at(offset)) == then for offset, then in past.items())


def test_an_older_export_does_not_become_the_latest_state(import_text, mem):
    first = node("a", "root", create_time=1_700_000_000)
    for id, time in (("new", 1_700_000_900), ("old", 1_700_000_100)):
        import_text(lines(chatgpt("c", id, first, node(id, "a", create_time=time))))
    assert list(texts(mem).values()) == [["a", "new"], ["a", "old"]]


def test_the_turns_after_a_mended_line_join_the_session(import_text, mem):
    import_text(lines(PI_HEADER, pi("a", None), pi("b", "a", message=said([], "assistant"))))
    mended = lines(PI_HEADER, pi("a", None), pi("b", "a", "assistant"), pi("c", "b"))
    assert (import_text(mended).added, import_text(mended).added) == (2, 0)
    assert texts(mem) == {"s": ["a", "b", "c"]}


def test_a_backup_that_is_imported_later_changes_no_message(import_text, mem):
    import_text(lines(PI_HEADER, pi("a", None), pi("b", "a")), "s.jsonl")
    backup = lines(PI_HEADER, pi("a", None, message=said("before the repair")))
    assert [import_text(backup, "s.jsonl.bak-1").notes_added for _ in range(2)] == [1, 0]
    assert texts(mem) == {"s": ["a", "b"]}


def test_a_session_that_the_first_release_split_becomes_whole(import_text, mem):
    early, late, latest = ({"type": "message", "message": said(text)} for text in ("early", "late", "latest"))
    mem.conversation("s").append(NewMessage(said("early"), None, {"type": "message"}))
    mem.conversation(split := "openclaw-1e3753b13bc7cd97").append(NewMessage(said("late"), None, {"type": "message"}))
    content = [{"type": "session", "id": "s"}, early, {"type": "compaction", "summary": "x"}, late]
    assert import_text(lines(*content)).added == 0
    import_text(lines(*content, latest))
    assert texts(mem) == {"s": ["early", "late", "latest"], split: ["late"]}


def test_a_fork_that_was_forgotten_does_not_come_back(import_text, mem):
    import_text(content := lines(PI_HEADER, pi("a", None), pi("b", "a"), pi("c", "a")))
    mem.forget(conversation=list(texts(mem))[1])
    assert (import_text(content).withheld_count, texts(mem)) == (1, {"s": ["a", "c"]})


@pytest.mark.parametrize("id", [{"id": "a"}, {}])
def test_a_line_that_other_rules_masked_is_the_same_line(import_text, mem, id):
    stored, given = said("password: [secret:password] | None"), said("password: Flow | None")
    mem.conversation("s").append(NewMessage(stored, None, {"type": "message"} | id))
    mem.conversation("list").append(stored)
    report = import_text(
        lines({"id": "list", "messages": [given]}, PI_HEADER, {"type": "message", "message": given} | id)
    )
    assert (report.added, report.already_present, report.problems) == (0, 2, [])


def test_mending_a_line_adds_that_line_alone(import_text, mem):
    import_text(lines(PI_HEADER, pi("a", None), "{broken", pi("c", "b")))
    assert import_text(lines(PI_HEADER, pi("a", None), pi("b", "a"), pi("c", "b"))).added == 1
    assert texts(mem) == {"s": ["a", "b", "c"]}


def test_a_loop_of_parents_is_opened(import_text, mem):
    report = import_text(lines(PI_HEADER, pi("a", "b"), pi("b", "a"), pi("c", "c")))
    assert "their own ancestors" in report.warnings[0].problem
    assert texts(mem) == {"s": ["a", "b", "c"]}
