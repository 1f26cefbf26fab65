import pytest

import deedlog
from tests.support.world import said


def roles(version=1, step=1, seen=None):
    def fold(count, event):
        if seen is not None:
            seen.append(event.seq)
        return count + step

    def key(event):
        return event.body.message["role"] if event.type == "message.added" else None

    return deedlog.View("roles", key=key, fold=fold, initial=0, version=version)


def test_a_view_is_stored_replayed_and_rebuilt_when_its_version_changes(store):
    seen = []
    for text in "ab":
        with deedlog.open(store, views=[roles(seen=seen)]) as mem:
            mem.conversation("c").extend([said(text), said(text, "assistant")])
            rows = mem.view("roles").rows()
    assert (rows, seen) == ({"user": 2, "assistant": 2}, [1, 2, 3, 4])
    with deedlog.open(store, views=[roles(version=2, step=10)]) as mem:
        assert (mem.view("roles").get("user"), mem.view("roles").get("tool", 0)) == (20, 0)
        assert mem.at(1).view("roles").rows() == {"user": 10}
        assert [(each.key, each.before, each.after) for each in mem.changes(3) if each.view == "roles"] == [
            ("assistant", 10, 20)
        ]


def test_a_change_without_a_new_version_is_found(store):
    with deedlog.open(store, views=[roles()]) as mem:
        mem.conversation("c").append(said("a"))
        mem.view("roles").rows()
    with deedlog.open(store, views=[roles(step=5)]) as mem:
        assert [(each.kind, each.subject) for each in mem.reconcile(repair=True).findings] == [
            ("view_damaged", "roles")
        ]
        assert mem.view("roles").get("user") == 5


@pytest.mark.parametrize("fold", [lambda state, event: 1 / 0, lambda state, event: {1, 2}])
def test_a_view_that_fails_hurts_nothing_else(store, fold):
    with deedlog.open(store, views=[deedlog.View("bad", key=lambda event: "k", fold=fold)]) as mem:
        mem.conversation("c").append(said("a"))
        with pytest.raises(deedlog.ViewFailed, match="'bad' failed"):
            mem.view("bad").rows()
        assert len(mem.conversations()) == 1
        assert "'bad' failed" in mem.doctor().warnings[0]
        assert mem.reconcile().status == mem.reconcile(repair=True).status == "unknown"


def test_a_fold_that_changes_what_it_is_given_cannot_spoil_other_rows_or_views(store):
    def fold(state, event):
        state.append(event.body.message.pop("content"))
        return state

    views = [deedlog.View(name, key=lambda event: ["x", "y"], fold=fold, initial=[]) for name in ("one", "two")]
    with deedlog.open(store, views=views) as mem:
        mem.conversation("c").append(said("a"))
        mem.rebuild()
        assert mem.view("one").rows() == mem.view("two").rows() == {"x": ["a"], "y": ["a"]}


def test_a_fold_sees_the_same_types_wherever_a_page_ends(store):
    view = deedlog.View("v", key=lambda event: "k", fold=lambda seen, event: (*seen, type(seen).__name__), initial=())
    with deedlog.open(store, views=[view]) as mem:
        for text in "ab":
            mem.conversation("c").append(said(text))
            live = mem.view("v").get("k")
        assert live == mem.at(2).view("v").get("k") == ["list", "list"]
