import shutil
from datetime import timedelta

import pytest

import deedlog
from deedlog.archives import archive_reader
from deedlog.archives.targets.folder import FolderTarget
from deedlog.storage.writer import Writer
from deedlog.transcripts import exporters
from tests.support import archive_program
from tests.support.processes import in_processes, kills_at_every_step
from tests.support.stores import files_holding
from tests.support.world import ask, said

ALL = {"older_than": timedelta(0)}
SAID = [said("okapi"), said("okapi"), {"role": "user", "content": "\0\n\r\ud83d\u2028", "n": -(2**70)}]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def chat(mem):
    mem.conversation("c").extend(SAID, key="k")
    return mem.conversation("c")


def purged(place):
    return [seq for (seq,) in place.sql("SELECT seq FROM events WHERE body IS NULL ORDER BY seq")]


def types(mem):
    return [event.type.removeprefix("archive.") for event in mem.events(types="archive")]


def only_object(folder):
    (path,) = folder.rglob("*.jsonl")
    return path


@pytest.mark.parametrize(
    "kind", ["folder", pytest.param("program", marks=pytest.mark.slow), pytest.param("s3", marks=pytest.mark.s3)]
)
def test_purged_history_reads_as_before_and_can_be_brought_back_and_erased(
    request, place, store, mem, chat, folder, kind
):
    target = (
        request.getfixturevalue("s3_target")
        if kind == "s3"
        else archive_program.location(folder)
        if kind == "program"
        else folder
    )
    digests, exported = mem.digests(), list(exporters.export_events(mem._runtime.reader))
    result = mem.archive(target, purge=True, **ALL)
    assert (result.archived, result.purged, types(mem)) == (3, 3, ["requested", "confirmed", "purged"])
    assert (purged(place), place.files_holding("okapi")) == ([1, 2, 3], [])
    with deedlog.open(store) as other:
        assert other.conversation("c").messages() == other.at(3).conversation("c").messages() == SAID
        assert {each.view: each.digest for each in other.rebuild()} == digests
        assert list(exporters.export_events(other._runtime.reader))[:3] == exported
        assert other.conversation("c").extend(SAID, key="k").seq == 3
        with pytest.raises(deedlog.KeyConflict):
            other.conversation("c").append(said("else"), key="k")
        assert (other.verify(archives=True).ok, other.reconcile(archives=True).ok) == (True, True)
        assert other.archive(target, purge=True, **ALL).chosen == 0
        assert other.forget(seq=1).archive_objects == 1
        assert (other.unarchive(), purged(place), other.verify(archives=True).ok) == (2, [1], True)
    assert chat.messages() == SAID[1:]


@pytest.mark.slow
@pytest.mark.parametrize("after_probe", [False, True])
@pytest.mark.parametrize(
    "mode",
    [
        "says-false",
        "unknown-operation",
        "stores-nothing",
        "truncates",
        "alters",
        "merges-equal",
        "garbage",
        "silent",
        "hangs",
    ],
)
@pytest.mark.any_store
def test_a_failing_archive_loses_nothing_and_the_next_run_finishes(
    place, store, mem, chat, folder, mode, after_probe, monkeypatch
):
    target = archive_program.location(folder)
    archive_program.set_mode(folder, mode, after_probe=after_probe, only=("put",) * (mode == "hangs"))
    monkeypatch.setenv("DEEDLOG_ARCHIVE_TIMEOUT", "1.5" if mode == "hangs" else "60")
    with pytest.raises(deedlog.ArchiveError, match="still in the log") as failure:
        mem.archive(target, purge=True, **ALL)
    assert (purged(place), chat.messages(), "confirmed" in types(mem)) == ([], SAID, False)
    assert next(mem.events(types="archive.failed")).body.error in str(failure.value)
    assert mem.guards()["archive_refused"].count
    archive_program.set_mode(folder, "honest")
    monkeypatch.delenv("DEEDLOG_ARCHIVE_TIMEOUT")
    with deedlog.open(store) as again:
        assert (again.archive(target, purge=True, **ALL).purged, again.conversation("c").messages()) == (3, SAID)


ROT = {
    "altered": lambda path: path.write_bytes(path.read_bytes().replace(b"okapi", b"okapo", 1)),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "deleted": lambda path: path.unlink(),
    "unmounted": lambda path: shutil.rmtree(path.parents[1]),
}


@pytest.mark.parametrize("rot", ["altered", "cut short", "deleted"])
def test_a_purge_checks_the_copy_again(place, mem, chat, folder, rot):
    mem.archive(folder, **ALL)
    ROT[rot](only_object(folder))
    with pytest.raises(deedlog.ArchiveError, match=r"rotted|vanished"):
        mem.archive(folder, purge=True, **ALL)
    assert purged(place) == []
    result = mem.archive(folder, purge=True, **ALL)
    assert (result.archived, result.purged, mem.verify(archives=True).ok) == (3, 3, True)


@pytest.mark.parametrize("rot", ROT)
def test_an_archive_that_has_failed_is_never_a_shorter_answer(store, mem, chat, folder, rot, billing):
    mem.run("r").call(billing.refund(), order=1, cents=1)
    mem.archive(folder, purge=True, **ALL)
    ROT[rot](only_object(folder))
    billing.pay("order-1-refund", 1, 1)
    with deedlog.open(store) as other:
        for read in (other.conversation("c").messages, other.rebuild, other.at(3).conversations, other.unarchive):
            with pytest.raises(deedlog.ArchiveError, match="was purged"):
                read()
        assert (other.verify().ok, [each.kind for each in other.verify(archives=True).problems]) == (True, ["archive"])
        found = {finding.kind for finding in other.reconcile(billing.provider(), archives=True).findings}
        assert found == {"archive_damaged", "view_unchecked", "duplicate_effect"}


def test_an_archive_that_has_moved_is_found_where_it_is_said_to_be(store, mem, chat, folder, tmp_path):
    mem.archive(folder, purge=True, **ALL)
    folder.rename(tmp_path / "moved")
    with deedlog.open(store, archives=[tmp_path / "moved"]) as other:
        assert other.conversation("c").messages() == SAID
        other.forget(seq=1), other.forget(seq=2)
        assert other.conversation("c").messages() == SAID[2:]
    assert (files_holding(tmp_path / "moved", "okapi"), folder.exists()) == ([], False)


@pytest.mark.slow
def test_a_command_does_not_run_just_because_a_log_names_it(store, mem, chat, folder, tmp_path, monkeypatch):
    mem.archive(target := archive_program.location(folder), purge=True, **ALL)
    calls = (folder / "calls").read_text()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "an auditor"))
    with deedlog.open(store) as other, pytest.raises(deedlog.ArchiveError, match="never chosen to run"):
        other.conversation("c").messages()
    assert (folder / "calls").read_text() == calls
    with deedlog.open(store, archives=[target]) as other:
        assert other.conversation("c").messages() == SAID


def test_a_body_that_is_gone_without_cause_is_raised(place, mem, chat, folder):
    mem.archive(folder, **ALL)  # A copy alone accounts for nothing.
    place.tamper("UPDATE events SET body = NULL WHERE seq = 2")
    assert [(each.kind, each.seq) for each in mem.verify().problems] == [("body_missing", 2)]
    assert ("body_missing", (2,)) in [(each.kind, each.events) for each in mem.reconcile().findings if each.is_open]


def test_choosing_by_age_and_conversation_with_a_dry_run(place, mem, folder, clock):
    mem.conversation("old").append(said("a"))
    clock.advance(days=31)
    mem.conversation("new").append(said("b"))
    mem.conversation("imported").append(said("c"), time=clock.now - timedelta(days=90))
    plan = mem.archive(folder, older_than=timedelta(days=30), purge=True, dry_run=True)
    assert (plan.archived, plan.purged, mem.head, folder.exists()) == (2, 2, 3, False)
    mem.archive(folder, older_than=timedelta(days=30), conversation="imported", purge=True)
    assert purged(place) == [3]
    mem.archive(folder, older_than=timedelta(days=30), purge=True)
    assert (purged(place), mem.unarchive(conversation="old"), purged(place)) == ([1, 3], 1, [3])
    with pytest.raises(deedlog.NotFound):
        mem.archive(folder, conversation="typo")


def test_only_content_is_purged_and_unfinished_work_goes_on_without_the_archive(place, store, mem, folder, billing):
    done, waiting, refund = mem.run("done", conversation="c"), mem.run("waiting"), billing.refund(approval=True)
    for run in (done, waiting):
        run.step("search", lambda: "result")
    done.complete()
    approval = ask(waiting, refund)
    with mem.conversation("c").stream("reply") as reply:
        reply.write("hello")
    mem.archive(folder, purge=True, **ALL)
    gone = [kind for (kind,) in place.sql("SELECT type FROM events WHERE body IS NULL ORDER BY seq")]
    assert gone == ["step.completed", "reply.chunk", "message.added"]
    shutil.rmtree(folder)
    with deedlog.open(store) as other:
        other.approve(approval, by="reviewer")
        assert other.run("waiting").call(refund, order=1842, cents=4800)["id"] == "re_1"


def test_a_hold_keeps_a_conversation_and_what_it_shares(place, mem, chat, folder):
    chat.fork("fork", at=2).append(said("own"))
    mem.hold("fork", by="counsel", reason="dispute")
    assert mem.archive(folder, purge=True, dry_run=True, **ALL).held == mem.archive(folder, purge=True, **ALL).held == 3
    assert (purged(place), [hold.conversation for hold in mem.holds()]) == ([3], ["fork"])
    mem.lift_hold("fork", by="counsel")
    assert (mem.archive(folder, purge=True, **ALL).purged, mem.holds()) == (3, [])


def test_a_hold_that_is_placed_during_the_last_check_still_counts(place, mem, chat, folder, monkeypatch):
    mem.archive(folder, **ALL)
    get = FolderTarget.get
    monkeypatch.setattr(FolderTarget, "get", lambda *args: (mem.hold("c", by="counsel"), get(*args))[1])
    assert (mem.archive(folder, purge=True, **ALL).held, purged(place)) == (3, [])


def test_purging_gives_space_back(place, mem, folder):
    mem.conversation("c").extend([said(f"{number}" * 250) for number in range(1000, 4000)])
    before = place.size()
    assert mem.archive(folder, purge=True, **ALL).warnings == []
    assert place.size() < before / 2


@pytest.mark.slow
def test_a_kill_at_any_step_loses_nothing(place, store, folder, monkeypatch):
    def start():
        place.wipe()
        shutil.rmtree(folder, ignore_errors=True)
        with deedlog.open(store) as mem:
            mem.conversation("c").extend(SAID)

    def archive():
        with deedlog.open(store) as mem:
            return mem.archive(folder, purge=True, **ALL)

    monkeypatch.setattr(archive_reader, "_OBJECT_EVENTS", 2)
    start()
    for _ in kills_at_every_step(archive, (Writer, "submit"), (Writer, "amend"), (FolderTarget, "put")):
        with deedlog.open(store) as mem:
            assert (mem.conversation("c").messages(), mem.verify(archives=True).ok) == (SAID, True)
        assert (archive().warnings, purged(place), len(list(folder.rglob("*.jsonl")))) == ([], [1, 2, 3], 2)
        assert place.files_holding("okapi") == []
        start()


@pytest.mark.slow
def test_archivers_that_run_at_once_copy_each_body_once(place, store, mem, folder, monkeypatch):
    monkeypatch.setattr(archive_reader, "_OBJECT_EVENTS", 5)
    mem.conversation("c").extend(messages := [said(str(number)) for number in range(60)])
    assert sum(in_processes(3, lambda _: mem.archive(folder, purge=True, **ALL).archived)) == 60
    mem.archive(folder, purge=True, **ALL)
    assert (len(purged(place)), mem.conversation("c").messages(), mem.verify(archives=True).ok) == (60, messages, True)


def test_a_copy_follows_purges_returns_and_erasures(store, mem, chat, folder, tmp_path):
    def copied():
        deedlog.copy(store, tmp_path / "copy")
        with deedlog.open(tmp_path / "copy") as copy:
            assert copy.verify().ok
            return copy.conversation("c").messages()

    mem.archive(folder, purge=True, **ALL)
    assert copied() == SAID
    mem.unarchive()
    assert (copied(), bool(files_holding(tmp_path / "copy", "okapi"))) == (SAID, True)
    mem.forget(conversation="c")
    assert (copied(), files_holding(tmp_path / "copy", "okapi")) == ([], [])
