import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest.mock import Mock

import pytest

import deedlog
from deedlog.archives.archive_reader import ArchiveReader
from deedlog.erasure.removal import Remover
from deedlog.erasure.selection import Selector
from tests.support.stores import files_holding
from tests.support.world import said

ALL = {"older_than": timedelta(0)}


@pytest.fixture
def overtaken(store, monkeypatch):
    """Runs `work`, whose scan has its account of the log when an erasure that began earlier runs to its end."""

    def run(work, **earlier):
        scan, ours = Selector.scan, threading.current_thread()
        is_scanning, may_go = threading.Event(), threading.Event()

        def scan_in_turn(selector, progress=None):
            if threading.current_thread() is ours:
                may_go.set()
                assert finished.result(30).complete
            else:
                is_scanning.set()
                assert may_go.wait(30)
            return scan(selector, progress)

        monkeypatch.setattr(Selector, "scan", scan_in_turn)
        with deedlog.open(store) as other, ThreadPoolExecutor(1) as pool:
            finished = pool.submit(other.forget, **earlier)
            assert is_scanning.wait(30)
            return work()

    return run


@pytest.mark.parametrize("dry_run", [False, True])
def test_an_archive_that_another_erasure_rewrites_meanwhile_is_still_searched(mem, tmp_path, overtaken, dry_run):
    for user, word in (("ann", "okapi"), ("bob", "tapir"), ("cy", "zebu")):
        mem.conversation(f"of-{user}", user=user).append(said(word))
    mem.archive(folder := tmp_path / "archive", purge=True, **ALL)
    receipt = overtaken(lambda: mem.forget(user="bob", dry_run=dry_run), user="ann")
    assert (receipt.complete, receipt.pending, receipt.ranges[-1][1]) == (not dry_run, [], 2)
    assert [bool(files_holding(folder, word)) for word in ("okapi", "tapir", "zebu")] == [False, dry_run, True]
    assert mem.verify(archives=True).ok


@pytest.mark.parametrize("is_purged", [False, True])
def test_a_conversation_whose_first_message_goes_meanwhile_is_still_its_users(mem, tmp_path, overtaken, is_purged):
    mem.run("begun-before-it-had-an-owner", conversation="c").complete()
    first = mem.conversation("c", user="ann").append(said("okapi")).seq
    mem.conversation("c", user="ann").append(said("tapir"))
    mem.conversation("c").append(said("zebu"))
    if is_purged:
        mem.archive(tmp_path / "archive", purge=True, **ALL)
    assert overtaken(lambda: mem.forget(user="ann"), seq=first).complete
    assert (list(mem.conversations()), list(mem.runs())) == ([], [])


def test_an_erasure_that_runs_meanwhile_is_not_taken_for_another_historys(mem, store, tmp_path, monkeypatch):
    first, _ = (mem.conversation(name).append(said(name)).seq for name in ("okapi", "tapir"))
    mem.archive(tmp_path / "archive", purge=True, **ALL)

    def erase_then_find(archive_reader, copy):
        monkeypatch.undo()
        with deedlog.open(store) as other:
            other.forget(seq=first)
        return archive_reader.find(copy)

    monkeypatch.setattr(ArchiveReader, "find", erase_then_find)
    assert mem.finish_erasures().id is None


def traces(mem, user):
    return [event.seq for event in mem.events() if event.body.user == user] + [run.id for run in mem.runs()]


def owned_after_a_run(mem, messages):
    mem.run("begun-before-it-had-an-owner", conversation="c").complete()
    return mem.conversation("c", user="ann").extend([said(f"okapi {n}") for n in range(messages)]).seq - messages + 1


def interrupt_forgetting(mem, monkeypatch, **subject):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Selector, "scan", Mock(side_effect=KeyboardInterrupt))
        mem.forget(**subject)


@pytest.mark.parametrize("messages", [1, 3])
def test_a_first_message_that_goes_along_with_its_user_still_says_whose_the_rest_is(mem, monkeypatch, messages):
    interrupt_forgetting(mem, monkeypatch, seq=owned_after_a_run(mem, messages))
    assert mem.forget(user="ann").complete
    assert traces(mem, "ann") == []


def test_an_only_message_that_goes_along_with_another_user_leaves_its_owner(mem, monkeypatch):
    mem.conversation("other", user="bob").append(said("tapir"))
    interrupt_forgetting(mem, monkeypatch, seq=owned_after_a_run(mem, 1))
    mem.forget(user="bob")
    assert [(each.id, each.user) for each in mem.conversations()] == [("c", "ann")]


@pytest.mark.parametrize("is_finished_first", [False, True])
def test_an_owner_who_is_forgotten_meanwhile_is_not_written_back(mem, store, monkeypatch, is_finished_first):
    only, remove = owned_after_a_run(mem, 1), Remover.remove

    def forget_the_owner_then_remove(*arguments):
        monkeypatch.undo()
        with deedlog.open(store) as other:
            other.forget(user="ann") if is_finished_first else interrupt_forgetting(other, monkeypatch, user="ann")
        remove(*arguments)

    monkeypatch.setattr(Remover, "remove", forget_the_owner_then_remove)
    assert mem.forget(seq=only).complete
    mem.finish_erasures()
    assert (traces(mem, "ann"), mem.verify().ok) == ([], True)


@pytest.mark.parametrize(
    "write",
    [
        lambda chat: chat.append(said("ann's")),
        lambda chat: chat.stream("reply").finish(said("ann's")),
        lambda chat: chat.close(),
    ],
)
def test_a_shared_conversation_that_loses_its_first_message_stays_shared(mem, write):
    first = mem.conversation("room").append(said("welcome")).seq
    write(mem.conversation("room", user="ann"))
    mem.conversation("room", user="bob").append(said("bob's"))
    mem.forget(seq=first)
    assert mem.conversation("room").state().user is None
    mem.conversation("room", user="bob").append(said("bob's again"))
    mem.forget(user="ann")
    assert mem.conversation("room").messages() == [said("bob's"), said("bob's again")]


def test_a_fork_cannot_take_a_forgotten_name(mem):
    for name in ("kept", "gone"):
        mem.conversation(name).append(said(name))
    mem.forget(conversation="gone")
    with pytest.raises(deedlog.KeyConflict, match="has been forgotten"):
        mem.conversation("kept").fork("gone")
