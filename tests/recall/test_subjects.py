from importlib.resources import files

from deedlog.recall.subjects import subjects_named_by, subjects_of
from deedlog.recall.terms import stem
from tests.support.recall import say, seqs


def test_a_question_that_names_a_subject_finds_its_members_but_one_member_finds_no_other(mem):
    (beer,) = say(mem, "I have a couple of beers most nights", conversation="a")
    (cello,) = say(mem, "I practise the cello daily", conversation="b")
    found = mem.recall("Which instruments?", user="u")
    assert (seqs(found), found.confident) == ([cello], True)
    assert [seqs(mem.recall(query, user="u")) for query in ("alcohol", "violin")] == [[beer], []]


def test_the_word_itself_counts_for_more_than_a_member(mem):
    (own,), (member,) = say(mem, "My phone broke", conversation="a"), say(mem, "My Pixel broke", conversation="b")
    assert seqs(mem.recall("phone", user="u")) == [own, member]


def test_every_word_of_the_file_is_found_by_its_stem():
    """A word is looked up by its first letters, so the file must have no irregular form such as "children"."""
    lines = files("deedlog.recall").joinpath("subjects.txt").read_text().splitlines()
    entries = [(number, *line.split(":")) for number, line in enumerate(lines) if line and line[0] != "#"]
    lost = [word for n, names, _ in entries for word in names.split() if n not in subjects_named_by(stem(word))]
    lost += [word for n, _, members in entries for word in members.split() if n not in subjects_of(stem(word))]
    assert len(entries) > 400 and lost == []
