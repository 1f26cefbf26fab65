import os
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import pytest

import deedlog
from deedlog.erasure.eraser import Eraser
from deedlog.recovery.witness import ErasureSubject
from deedlog.replay import streams
from deedlog.service import access
from deedlog.service.tokens import TokenStore
from deedlog.storage.postgres import staging
from deedlog.storage.postgres.log import PostgresLog
from deedlog.storage.sqlite.log import SqliteLog
from tests.support.processes import kills_at_every_step
from tests.support.stores import files_holding
from tests.support.world import said


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup"


def texts(store, name="c", **options):
    with deedlog.open(store, create=False, **options) as mem:
        assert mem.verify(archives=True).problems == []
        return "".join(message["content"] for message in mem.conversation(name).messages())


def say(store, words, name="c", **options):
    with deedlog.open(store, **options) as mem:
        return [mem.conversation(name).append(said(word)).seq for word in words]


def test_a_restore_is_the_same_history_in_a_new_epoch(store, tmp_path, backup, billing, clock):
    refund, odd = billing.refund(deedlog.Provider("billing")), {"role": "user", "content": "\0\ud83d", "n": 2**70}
    with deedlog.open(tmp_path / "first", clock=clock) as mem:
        mem.conversation("c").append(odd, key="k")
        for _ in range(2):
            mem.run("r").call(refund, order=1, cents=1)
        anchor, digests = mem.position(), mem.digests()
        mem.backup(backup, restore_point="lsn 7")
    (result,) = deedlog.restore(backup, store)
    assert (result.offset, result.epoch, result.restore_point, result.knows_erasures) == (anchor[0], 2, "lsn 7", False)
    with deedlog.open(store) as mem:
        assert (mem.verify(anchor=anchor).ok, mem.digests(), mem.guards()["effect_reused"].count) == (True, digests, 1)
        (record,) = mem.events(after=anchor[0])
        assert (record.type, record.body.source, record.body.backup_time) == ("store.restored", str(backup), clock.now)
        assert mem.conversation("c").append(odd, key="k").seq == 1
        mem.run("r").call(refund, order=1, cents=1)
        mem.conversation("c").append(said("new"))
        assert [event.epoch for event in mem.events(last=3)] == [1, 2, 2]
    assert billing.paid == [1]


def test_a_restore_to_an_offset_never_ends_inside_a_batch(store, tmp_path, backup, clock):
    with deedlog.open(tmp_path / "first", clock=clock) as mem:
        for batch in ("a", "bcd", "e"):
            mem.conversation("c").extend(map(said, batch))
            clock.advance(hours=1)
        mem.backup(backup)
    for at, offset in ((0, 0), (3, 1), (4, 4), (clock.now - timedelta(minutes=90), 4)):
        (result,) = deedlog.restore(backup, store, at=at, replace=True)
        assert (result.offset, result.lost_seq, texts(store)) == (offset, 5, "abcde"[:offset])
    assert result.epoch == 5
    with pytest.raises(deedlog.InvalidInput, match="ends at 5"):
        deedlog.restore(backup, store, at=6, replace=True)


def test_data_is_replaced_only_when_told_to_and_other_tenants_stay(store, backup):
    say(store, "a")
    deedlog.backup(store, backup)
    say(store, "b")
    say(store, "x", tenant="other")
    with pytest.raises(deedlog.InvalidInput, match="already holds 2 events"):
        deedlog.restore(backup, store)
    assert texts(store) == "ab"
    assert deedlog.restore(backup, store, replace=True)[0].lost_seq == 2
    assert (texts(store), texts(store, tenant="other"), deedlog.tenants(store)) == ("a", "x", ["default", "other"])


def test_an_empty_store_that_a_worker_made_meanwhile_is_no_data(place, store, backup):
    say(store, "a")
    deedlog.backup(store, backup)
    place.wipe()
    deedlog.open(store).close()
    assert not deedlog.restore(backup, store)[0].knows_erasures
    assert texts(store) == "a"


def test_a_destroyed_log_is_replaced(sqlite_place, backup):
    say(store := sqlite_place.location, "a")
    deedlog.backup(store, backup)
    Path(store, "default.log.db").write_bytes(b"junk" * 2000)
    with pytest.raises(deedlog.InvalidInput, match="damaged log"):
        deedlog.restore(backup, store)
    deedlog.restore(backup, store, replace=True)
    assert texts(store) == "a"


def test_a_folder_that_is_open_is_not_replaced(sqlite_place, backup):
    with deedlog.open(store := sqlite_place.location) as mem:
        mem.backup(backup)
        mem.conversation("c").append(said("a"))
        with pytest.raises(deedlog.StoreUnavailable, match="in use"):
            deedlog.restore(backup, store, replace=True)
        mem.conversation("c").append(said("b"))
    assert (texts(store), list(Path(store).glob("*restoring*"))) == ("ab", [])


@pytest.mark.postgres
def test_workers_of_a_replaced_tenant_are_fenced_off(postgres_place, backup):
    with deedlog.open(postgres_place.location) as mem:
        chat = mem.conversation("c")
        chat.append(said("a"))
        mem.backup(backup)
        deedlog.restore(backup, postgres_place.location, replace=True)
        for use in (chat.messages, mem.conversations, lambda: chat.append(said("b"))):
            with pytest.raises(deedlog.StoreNotFound, match="replaced"):
                use()


def test_cursors_and_subscribers_from_the_lost_future_are_told_so(store, backup):
    say(store, "a")
    deedlog.backup(store, backup)
    say(store, "bc")
    with deedlog.open(store) as mem:
        kept, lost = (mem.conversation("c").page(limit=limit).next for limit in (1, 2))
    deedlog.restore(backup, store, replace=True)
    say(store, "xyz")
    with deedlog.open(store) as mem:
        assert [item.message["content"] for item in mem.conversation("c").page(after=kept).items] == list("xyz")
        assert next(mem.subscribe(after=1, epoch=1)).type == "store.restored"
        for resume in (lambda: mem.conversation("c").page(after=lost), lambda: next(mem.subscribe(after=3, epoch=1))):
            with pytest.raises(deedlog.InvalidCursor, match="restored or rolled back"):
                resume()


@pytest.mark.parametrize(
    "source", ["the replaced store", "the witness", "the backup's own tail", "the default witness", "the backup", None]
)
def test_later_erasures_are_applied_again(place, store, tmp_path, backup, source, new_host):
    witness = tmp_path / "witness.db" if source == "the witness" else None
    with deedlog.open(store, witness=witness) as mem:
        mem.conversation("mine", user="cust-zebra").append(said("okapi"))
        seq = mem.conversation("c").extend(map(said, ["a", "tapir"])).seq
        mem.backup(backup)
        if source != "the backup":
            backup = backup.rename(tmp_path / "out-of-reach")
        mem.forget(user="cust-zebra")
        mem.forget(seq=seq)
        if source == "the backup's own tail":
            mem.backup(backup)
    if source != "the replaced store":
        place.wipe()
    if source != "the default witness":
        new_host()
    (result,) = deedlog.restore(backup, store, at=seq, replace=True, witness=witness)
    assert (result.erasures, result.pending) == (2 * bool(source), [])
    assert result.knows_erasures == (source in ("the replaced store", "the witness"))
    assert texts(store, witness=witness) == ("a" if source else "atapir")
    assert [bool(place.files_holding(word)) for word in ("zebra", "okapi", "tapir")] == [not source] * 3


def test_an_erasure_reaches_a_history_that_had_been_set_aside(store, tmp_path, backup):
    say(store, "a")
    deedlog.backup(store, backup)
    with deedlog.open(store) as mem:
        mem.conversation("mine", user="u").append(said("okapi"))
        mem.backup(tmp_path / "set-aside")
    deedlog.restore(backup, store, replace=True)
    say(store, "bc")
    with deedlog.open(store) as mem:
        mem.forget(user="u")
        mem.forget(seq=3)
    deedlog.restore(tmp_path / "set-aside", store, replace=True)
    assert (texts(store, "mine"), texts(store)) == ("", "a")


def test_bodies_that_were_purged_after_the_offset_are_still_found(store, tmp_path, backup):
    say(store, "abc")
    with deedlog.open(store) as mem:
        mem.archive(tmp_path / "archive", conversation="c", purge=True)
        assert mem.backup(backup).purged == 3
    deedlog.restore(backup, tmp_path / "new", at=2)
    assert texts(tmp_path / "new") == "ab"
    with deedlog.open(tmp_path / "new") as mem:
        mem.forget(seq=1)
    assert texts(tmp_path / "new") == "b"
    assert b'"content":"c"' in next((tmp_path / "archive").rglob("*.jsonl")).read_bytes()


@pytest.mark.parametrize("rewritings", [1, 2])
def test_an_old_backup_finds_archives_that_erasures_have_rewritten(place, store, tmp_path, backup, rewritings):
    witness = tmp_path / "witness.db"
    with deedlog.open(store, witness=witness) as mem:
        seqs = [mem.conversation("c").append(said(text)).seq for text in "abc"]
        mem.archive(tmp_path / "archive", conversation="c", purge=True)
        mem.backup(backup)
        for seq in seqs[:rewritings]:
            mem.forget(seq=seq)
    place.wipe()
    assert deedlog.restore(backup, store, witness=witness)[0].pending == []
    assert texts(store, witness=witness) == "abc"[rewritings:]
    assert len(list((tmp_path / "archive").rglob("*.jsonl"))) == 1


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_log_or_the_restored_one(store, backup):
    say(store, "a")
    deedlog.backup(store, backup)
    say(store, "b")
    steps = [(log, name) for log in (SqliteLog, PostgresLog) for name in ("adopt", "begin_epoch")]
    steps += (os, "rename"), (staging, "swap_in"), (staging, "_delete")
    kills = kills_at_every_step(lambda: deedlog.restore(backup, store, replace=True), *steps)
    assert {(texts(store), *deedlog.tenants(store)) for _ in kills} == {("ab", "default"), ("a", "default")}


def test_an_erasure_that_was_only_asked_for_is_applied_again_though_the_clock_went_back(store, backup, clock):
    with deedlog.open(store, clock=clock) as mem:
        mem.conversation("c", user="u").append(said("okapi"))
        mem.backup(backup)
        clock.advance(hours=-1)
        subject = mem._runtime.reader.stream_id("user", "u").hex()
        mem._runtime.eraser.request(ErasureSubject("user", subject), None, None)
    deedlog.restore(backup, store, replace=True, clock=clock)
    assert texts(store) == ""


def test_a_restore_clears_what_the_replaced_history_archived_of_erased_events(place, store, backup, tmp_path, new_host):
    say(store, ["okapi"])
    with place.snapshot(), deedlog.open(store) as mem:
        mem.forget(conversation="c")
        mem.backup(backup)
    new_host()
    with deedlog.open(store) as mem:
        mem.archive(tmp_path / "cold", older_than=timedelta(0))
    assert files_holding(tmp_path / "cold", "okapi")
    assert deedlog.restore(backup, store, replace=True)[0].pending == []
    assert (texts(store), files_holding(tmp_path / "cold", "okapi")) == ("", [])


def test_what_the_replaced_log_had_forbidden_stays_forbidden(store, backup):
    with deedlog.open(store) as mem:
        reader, writer = mem._runtime.reader, mem._runtime.writer
        share = partial(access.set_access, reader, writer, "c", by="ann", key=None, check_owner=lambda: None)
        mem.conversation("c", user="ann").append(said("a"))
        TokenStore(reader).issue(writer, "app", "agent", user=None, lifetime=None, by="ann")
        share("bo", "write"), share("cy", "write")
        mem.backup(backup)
        share("bo", None), share("cy", "read"), share("di", "read")
        TokenStore(reader).revoke(writer, "app", "ann")
        mem.hold("c", by="counsel")
    deedlog.restore(backup, store, replace=True)
    with deedlog.open(store) as mem:
        assert (streams.guests(mem._runtime.reader, "c"), [each.by for each in mem.holds()]) == (
            {"cy": "read"},
            ["counsel"],
        )
        assert [each.is_revoked for each in TokenStore(mem._runtime.reader).read().tokens.values()] == [True]


def test_the_witness_repeats_an_erasure_that_was_cut_off_though_the_clock_went_back(place, store, clock, monkeypatch):
    with deedlog.open(store, clock=clock) as mem:
        mem.conversation("c", user="u").append(said("okapi"))
    clock.advance(hours=-1)
    with place.snapshot(), deedlog.open(store, clock=clock) as mem, monkeypatch.context() as patch:
        patch.setattr(Eraser, "apply", Mock(side_effect=deedlog.StoreUnavailable("Down.")))
        with pytest.raises(deedlog.ErasureUnfinished):
            mem.forget(user="u")
    with deedlog.open(store, clock=clock) as mem:
        assert mem.conversation("c").messages() == []
