import pytest
from hypothesis import given
from hypothesis import strategies as st

import deedlog
from deedlog.transcripts.importer import import_paths
from tests.transcripts.samples import chat, lines, said, texts


def test_a_line_put_in_and_a_conversation_that_grew_add_only_themselves(import_text, mem):
    import_text(lines(chat("hi", "a"), chat("hi", "b")))
    before = texts(mem)
    assert import_text(lines(chat("hi", "new"), chat("hi", "b", "c"), chat("hi", "a"))).added == 3
    assert [texts(mem)[id] for id in before] == [["hi", "a"], ["hi", "b", "c"]]


def test_an_older_copy_adds_nothing_and_changes_no_fields(import_text, mem):
    import_text(lines(chat("a", "b", id="c", title="new")))
    head = mem.head
    assert import_text(lines(chat("a", id="c", title="old"))).already_present == 1
    assert (mem.head, mem.conversation("c").metadata()) == (head, {"title": "new"})


@pytest.mark.parametrize(("other", "cause"), [(chat("b", user="u"), "differs"), (chat("a", user="v"), "another user")])
def test_an_id_that_is_taken_is_refused(import_text, mem, other, cause):
    import_text(lines(chat("a", id="c", user="u")))
    assert cause in import_text(lines(other | {"id": "c"})).problems[0].problem
    assert texts(mem) == {"c": ["a"]}


def test_messages_one_to_a_line_grow(import_text, mem):
    import_text(lines(said("a"), said("a")) + '{"role": "us')
    assert import_text(lines(said("a"), said("a"), said("b"))).added == 1
    assert list(texts(mem).values()) == [["a", "a", "b"]]


@pytest.mark.slow
@given(st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=8), st.randoms())
def test_alike_conversations_each_arrive_once_in_any_order(tmp_path_factory, words, random):
    path = tmp_path_factory.getbasetemp() / "alike.jsonl"
    with deedlog.open(":memory:") as mem:
        for _ in range(2):
            path.write_text(lines(*(chat(*word) for word in words)))
            assert import_paths([path], lambda: mem).problems == []
            assert sorted(map("".join, texts(mem).values())) == sorted(words)
            random.shuffle(words)
