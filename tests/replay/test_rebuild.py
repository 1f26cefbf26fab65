import pytest

import deedlog
from tests.support.world import said


def test_a_rebuild_gives_the_live_digests(mem, story):
    live, progress = mem.digests(), []
    results = mem.rebuild(progress=lambda done, total: progress.append((done, total)))
    assert {each.view: each.digest for each in results if each.matches_live} == live == mem.digests()
    assert (len(set(live.values())), progress[-1]) == (3, (mem.head, mem.head))


def test_a_rebuild_tells_of_a_wrong_view_and_replaces_it(place, mem, story):
    live = mem.digests()
    place.tamper_with_views("DELETE FROM rows WHERE tab = 'records'")
    assert [each.view for each in mem.rebuild() if each.matches_live is False] == ["business"]
    assert (mem.digests(), mem.guards()["view_repaired"].count) == (live, 1)


def test_an_interrupted_rebuild_leaves_the_live_view_serving(mem):
    mem.conversation("c").extend(said(str(number)) for number in range(4500))
    live = mem.digests()

    def interrupt(done, total):
        assert done < total and mem.conversations()[0].messages == 4500
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mem.rebuild(progress=interrupt)
    assert {each.view: each.digest for each in mem.rebuild()} == live


def test_a_view_from_another_history_is_never_served(place):
    with deedlog.open(place.location) as mem:
        mem.conversation("kept").append(said("a"))
        mem.conversation("lost").append(said("b"))
    place.cut_back(1)
    with deedlog.open(place.location) as mem:
        mem.conversation("new").extend(map(said, "cd"))
        assert [each.id for each in mem.conversations()] == ["kept", "new"]


def test_dropped_view_tables_come_back(place, mem, story):
    live = mem.digests()
    place.tamper_with_views("DROP TABLE rows")
    assert mem.digests() == live
