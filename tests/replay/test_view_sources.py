import random

import pytest

import deedlog
from deedlog.projections.projection import scope
from deedlog.replay import view_sources
from tests.support.world import said


def by_user(folded):
    def fold(words, event):
        folded.append(event.seq)
        return [*words, event.body.message["content"]]

    return deedlog.View("words", key=lambda event: event.body.user, fold=fold, initial=[])


# An erased event has no conversation, and so moves to another row.
SEQS = deedlog.View(
    "seqs",
    key=lambda event: [event.type, getattr(event.body, "conversation", "erased or none")],
    fold=lambda seqs, event: [*seqs, event.seq],
    initial=[],
)


def fill(mem):
    for number in range(30):
        mem.conversation(f"c{number}", user=f"keeper{number % 10}.").extend([said(f"word{number}.")] * 10)


def test_only_the_rows_that_an_erasure_touched_are_folded_again(place, store):
    with deedlog.open(store, views=[by_user(folded := [])]) as mem:
        fill(mem)
        assert len(mem.view("words").rows()) == 10
        folded.clear()
        with deedlog.open(store) as stranger:
            stranger.forget(conversation="c1")
            stranger.forget(conversation="c2")
            stranger.forget(user="keeper2.")
        assert [place.files_holding(each) for each in ("word1.", "keeper2.", scope("keeper2."))] == [[]] * 3
        assert mem.view("words").get("keeper1.") == ["word11."] * 10 + ["word21."] * 10
        assert (len(folded), len(mem.view("words").rows()), mem.reconcile().ok) == (20, 9, True)


def test_a_mended_view_equals_one_that_is_built_anew(store, monkeypatch):
    monkeypatch.setattr(view_sources, "_BLOCK", 8)
    rng = random.Random(1)
    with deedlog.open(store, views=[SEQS, by_user([])]) as mem:
        for _ in range(12):
            for number in rng.choices(range(8), k=8):
                seq = mem.conversation(f"c{number}", user=f"u{number % 3}").append(said(str(rng.random()))).seq
                if rng.random() < 0.2:
                    assert mem.digests() == mem.at(mem.head).digests()
            mem.forget(**rng.choice([{"seq": seq}, {"conversation": f"c{number}"}, {"user": f"u{number % 3}"}]))
        assert {each.matches_live for each in mem.rebuild()} == {True}


@pytest.mark.parametrize("lost", ["tab = 'view:sources'", "tab = 'view:blocks' AND key = '0'", "tab LIKE 'view:%'"])
def test_a_view_whose_sources_are_lost_is_dropped(place, store, lost):
    with deedlog.open(store, views=[by_user([])]) as mem:
        fill(mem)
        mem.view("words").rows()
        place.tamper_with_views(f"DELETE FROM rows WHERE {lost}")
        mem.conversation("c1").append(said("more"))
        mem.view("words").rows()
        mem.forget(conversation="c1")
        assert (place.files_holding("word1."), len(mem.view("words").get("keeper1."))) == ([], 20)


def test_a_rebuild_goes_on_from_where_it_was_after_an_erasure(mem):
    fill(mem)
    mem.conversation("long").extend([said("a")] * 2000)
    reached = []

    def erase_once(done, total):
        reached.append(done)
        if len(reached) == 1:
            mem.forget(conversation="c1")

    mem.rebuild("conversation", progress=erase_once)
    assert (reached, mem.digests()) == ([2000, 2300], mem.at(mem.head).digests())
