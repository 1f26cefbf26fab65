from datetime import timedelta

import pytest

import deedlog
from deedlog.erasure.removal import Remover
from tests.support.world import KEY, ask, said

MONTH = {"older_than": timedelta(days=30)}


def contents(mem):
    return {each.id: [m["content"] for m in mem.conversation(each.id).messages()] for each in mem.conversations()}


def test_an_idle_conversation_goes_whole_and_one_in_use_loses_its_old_messages(place, mem, clock):
    for name in ("idle", "busy"):
        chat = mem.conversation(name, user="u")
        seq = chat.append(said("okapi")).seq
        mem.run(f"run-{name}", conversation=name).checkpoint("okapi")
    mem.conversation("idle").describe({"title": "okapi"})
    mem.remember("Has an okapi", user="u")
    clock.advance(days=29)
    chat.summarize("about an okapi", last=seq)
    chat.append(said("tapir"))
    mem.remember("Has a tapir", user="u")
    assert mem.forget(**MONTH).events == 0
    clock.advance(days=2)
    plan, receipt = mem.forget(**MONTH, dry_run=True), mem.forget(**MONTH, by="privacy desk")
    assert (receipt.complete, receipt.ranges, place.files_holding("okapi")) == (True, plan.ranges, [])
    assert (contents(mem), [each.text for each in mem.facts(user="u")]) == ({"busy": ["tapir"]}, ["Has a tapir"])
    head = mem.head
    assert (mem.forget(**MONTH).id, mem.head, mem.verify().ok, mem.reconcile().ok) == (None, head, True, True)


@pytest.mark.parametrize("is_purged", [False, True])
def test_a_message_is_as_old_as_its_own_time(mem, clock, tmp_path, is_purged):
    mem.conversation("c").append(said("old"), time=clock() - timedelta(days=31))
    mem.conversation("c").append(said("new"))
    if is_purged:
        mem.archive(tmp_path / "archive", conversation="c", purge=True)
    mem.forget(**MONTH)
    assert contents(mem) == {"c": ["new"]}


def test_what_a_hold_keeps_is_spared_until_it_is_lifted(mem, clock):
    root = mem.conversation("root", user="u")
    seq = root.append(said("shared")).seq
    mem.remember("Is a witness", user="u", sources=[seq], conversation="root")
    root.fork("case").append(said("exhibit"))
    mem.run("r", conversation="case").checkpoint("exhibit")
    root.append(said("after the fork"))
    mem.conversation("other").append(said("a"))
    mem.hold("case", by="counsel")
    clock.advance(days=31)
    assert mem.forget(**MONTH).removed == {"message.added": 2}
    assert contents(mem) == {"root": ["shared"], "case": ["shared", "exhibit"]}
    mem.lift_hold("case", by="counsel")
    mem.forget(**MONTH)
    assert (contents(mem), mem.runs(), mem.facts(user="u")) == ({}, [], [])


def test_a_hold_that_is_placed_while_it_runs_counts(mem, clock, monkeypatch):
    for name in ("case", "other"):
        mem.conversation(name).append(said(name))
    clock.advance(days=31)
    remove = Remover.remove
    monkeypatch.setattr(Remover, "remove", lambda *arguments: (mem.hold("case", by="counsel"), remove(*arguments)))
    mem.forget(**MONTH)
    assert contents(mem) == {"case": ["case"]}


def test_payments_stay_unless_they_are_asked_for_and_unfinished_work_always(mem, clock, billing):
    mem.conversation("c", user="u").append(said("okapi"))
    mem.run("paid", conversation="c").call(billing.refund(), order=7, cents=1)
    waiting, refund = mem.run("waiting", conversation="c"), billing.refund(approval=True)
    approval = ask(waiting, refund)
    clock.advance(days=31)
    mem.forget(**MONTH)
    assert (len(mem.effects()), [each.id for each in mem.runs()], contents(mem)) == (2, ["waiting"], {"c": []})
    mem.forget(**MONTH, keep_effects=False)
    mem.approve(approval, by="lead")
    waiting.call(refund, order=1842, cents=4800)
    assert ([each.key for each in mem.effects()], billing.paid) == ([KEY], [1, 4800])


def test_a_user_who_is_forgotten_at_the_same_time_is_not_spared(mem, clock, monkeypatch):
    mem.conversation("case", user="u").append(said("exhibit"))
    mem.conversation("other").append(said("a"))
    mem.hold("case", by="counsel")
    clock.advance(days=31)
    with monkeypatch.context() as patch:
        patch.setattr("deedlog.erasure.eraser.Eraser.finish", lambda *_, **__: None)
        mem.forget(**MONTH)
    mem.forget(user="u", override_hold=True)
    assert (contents(mem), mem.verify().ok) == ({}, True)


def test_a_restore_repeats_what_expired_and_no_more(store, clock, tmp_path):
    with deedlog.open(store, clock=clock) as mem:
        for name in ("idle", "case"):
            mem.conversation(name).append(said(name))
        mem.backup(tmp_path / "backup")
        mem.hold("case", by="counsel")
        clock.advance(days=31)
        assert mem.forget(**MONTH).backups == [str(tmp_path / "backup")]
    deedlog.restore(tmp_path / "backup", store, replace=True, clock=clock)
    with deedlog.open(store, clock=clock) as mem:
        assert (contents(mem), mem.verify().ok) == ({"case": ["case"]}, True)


def test_a_retry_under_one_key_keeps_its_cutoff(mem, clock):
    mem.conversation("c").append(said("a"))
    first = mem.forget(**MONTH, key="monday")
    clock.advance(days=31)
    assert (mem.forget(**MONTH, key="monday").id, contents(mem)) == (first.id, {"c": ["a"]})


@pytest.mark.parametrize(
    "wrong",
    [{"older_than": 30}, {"older_than": timedelta(-1)}, {"user": "u"}, {"override_hold": True}, {"keep_effects": "no"}],
)
def test_an_unclear_request_erases_nothing(mem, clock, wrong):
    mem.conversation("c", user="u").append(said("a"))
    clock.advance(days=31)
    with pytest.raises(deedlog.InvalidInput):
        mem.forget(**MONTH | wrong)
    assert mem.head == 1
