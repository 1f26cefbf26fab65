import os
import resource
import shutil
import signal
import tempfile
from pathlib import Path

import apsw
import pytest

import deedlog
from deedlog.storage.sqlite.maintenance import has_wal_reset_fix
from tests.support.processes import die, in_processes, until_killed
from tests.support.world import said


@pytest.fixture
def place(sqlite_place):
    return sqlite_place


def test_everything_is_private_to_its_owner(place, billing):
    previous = os.umask(0)
    try:
        with deedlog.open(place.folder) as mem:
            mem.run("r").call(billing.refund(), order=1, cents=1)
            mem.conversations()
            modes = {path.name: path.stat().st_mode & 0o077 for path in (place.folder, *place.folder.rglob("*"))}
    finally:
        os.umask(previous)
    assert {"default.log.db-wal", "default.views.db", "default.callers"} <= modes.keys()
    assert set(modes.values()) == {0}


def test_it_is_durable_and_doctor_says_how(mem, place):
    found = mem.doctor()
    assert (found.database["journal_mode"], found.database["synchronous"]) == ("wal", "full")
    assert (found.database["sqlite"], found.database["wal_reset_fix"]) == (apsw.sqlite_lib_version(), True)
    assert found.ok
    (place.folder / "default.log.db").chmod(0o644)
    assert "Other users" in mem.doctor().warnings[0]


def test_which_versions_have_the_wal_reset_fix():
    assert all(map(has_wal_reset_fix, ["3.51.3", "3.55.0", "3.50.7", "3.44.6"]))
    assert not any(map(has_wal_reset_fix, ["3.40.1", "3.51.2", "3.50.6", "3.45.9"]))


@pytest.mark.parametrize("content", [b"", b"some notes\n" * 500, "another database"])
def test_a_file_that_is_not_a_store_is_refused_and_left_alone(tmp_path, content):
    path = tmp_path / "default.log.db"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        apsw.Connection(str(path)).execute("CREATE TABLE mine (x)")
    before = path.read_bytes()
    for location in (tmp_path, path):
        with pytest.raises(deedlog.NotAStore):
            deedlog.open(location)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "location", ["", "mysql://u:hunter2@h/d", "host=h password=hunter2", Path("postgresql://u:hunter2@h")]
)
def test_what_is_no_folder_is_not_made_one(tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(deedlog.InvalidInput) as refused:
        deedlog.open(location)
    assert "hunter2" not in str(refused.value)
    assert list(tmp_path.iterdir()) == []


def test_replacing_a_row_is_refused(place, mem):
    mem.conversation("c").append(said("hi"), key="k")
    rest = "type, schema, time_us, key_digest, body_digest, link, NULL FROM events"
    for start in ("1, 1, 1, stream, 1", "2, 1, 1, stream, 1", "2, 1, 1, stream, 2"):
        with pytest.raises(apsw.ConstraintError, match="cannot be changed"):
            place.sql(f"INSERT OR REPLACE INTO events SELECT {start}, {rest}")


def test_a_changed_secret_is_noticed(place, mem):
    place.tamper("UPDATE log SET secret = randomblob(32)")
    with pytest.raises(deedlog.CorruptLog, match="secret"):
        deedlog.open(place.folder)


def test_a_full_disk_loses_nothing_and_performs_nothing(place, billing):
    def fill(_):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        with deedlog.open(place.folder) as mem:
            chat, unlimited = mem.conversation("c"), resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, unlimited[1]))
            acknowledged = 0
            with pytest.raises(deedlog.StoreFull, match="Nothing was written"):
                while True:
                    acknowledged = chat.append(said("x" * 2000)).seq
            with pytest.raises(deedlog.StoreFull):
                mem.run("r").call(billing.refund(), order=1, cents=1)
            assert len(chat.messages()) == acknowledged
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
            return acknowledged, chat.append(said("room again")).seq

    [(acknowledged, following)] = in_processes(1, fill)
    with deedlog.open(place.folder) as mem:
        assert 0 < acknowledged == following - 1 == mem.head - 1
        assert mem.verify().ok
    assert billing.paid == []


def test_a_disk_that_fills_while_a_store_is_created_is_not_called_damage(place):
    def create(_):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        with pytest.raises(deedlog.StoreError) as refusal:
            deedlog.open(place.folder)
        return refusal.type

    assert in_processes(1, create) == [deedlog.StoreFull]
    with deedlog.open(place.folder) as mem:
        assert mem.verify().ok


@pytest.mark.slow
def test_opening_clears_away_a_killed_restore_and_spares_a_running_one(place, tmp_path):
    def restore(progress):
        return deedlog.restore(tmp_path / "backup", place.folder, replace=True, progress=progress)

    with deedlog.open(place.folder) as mem:
        seq = mem.conversation("c").append(said("okapi")).seq
        mem.backup(tmp_path / "reached")
        shutil.copytree(tmp_path / "reached", tmp_path / "backup")
        mem.forget(seq=seq)
    until_killed(lambda: restore(lambda *_: place.files_holding("okapi") and die()))
    deedlog.open(place.folder).close()
    assert place.files_holding("okapi") == []
    assert restore(lambda *_: deedlog.open(place.folder).close())[0].erasures == 1


def test_a_read_only_folder_can_be_audited_but_not_written():
    folder = Path(tempfile.mkdtemp())  # Not under pytest's folder, which another user cannot enter.
    with deedlog.open(folder) as mem:
        mem.conversation("c").append(said("hi"))
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    before = {path.name: path.read_bytes() for path in folder.iterdir()}

    def audit(_):
        if os.geteuid() == 0:
            os.setuid(65534)  # Permissions do not bind root.
        for location in (folder, folder / "new"):
            with pytest.raises(deedlog.ReadOnly, match="Nothing was written"):
                deedlog.open(location)
        with deedlog.open(folder, read_only=True) as mem:
            return (
                mem.verify().ok,
                [each.id for each in mem.conversations()],
                "not checked" in mem.reconcile().limits[0],
            )

    try:
        assert in_processes(1, audit) == [(True, ["c"], True)]
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    finally:
        folder.chmod(0o700)
        shutil.rmtree(folder)


@pytest.mark.parametrize("start", [0, 4096])
def test_a_ruined_views_file_is_reported_and_then_rebuilt(place, start):
    with deedlog.open(place.folder) as mem:
        mem.conversation("c").append(said("hi"))
    with (place.folder / "default.views.db").open("r+b") as views:
        views.seek(start)
        views.write(b"\xff" * 30_000)
    with deedlog.open(place.folder) as mem:
        assert {finding.kind for finding in mem.reconcile().findings} == {"view_damaged"}
        assert mem.verify().ok
        assert [each.id for each in mem.conversations()] == ["c"]
        assert mem.guards()["view_repaired"].count == 1
        assert mem.reconcile().ok


def test_verify_names_the_first_event_on_a_ruined_page(place):
    with deedlog.open(place.folder) as mem:
        mem.conversation("c").extend(said(f"number {n}. " + "x" * 3000) for n in range(1, 31))
    path = place.folder / "default.log.db"
    data = path.read_bytes()
    page = data.rindex(b"number 17.") // 4096 * 4096
    path.write_bytes(data[:page] + b"\xff" * 4096 + data[page + 4096 :])
    with deedlog.open(place.folder, read_only=True) as mem:
        result = mem.verify()
    assert (result.ok, result.first_bad_seq) == (False, 17)


def test_memory_stores_are_separate_and_whole():
    with deedlog.open(":memory:") as one, deedlog.open(":memory:") as other:
        one.conversation("c").append(said("hi"))
        assert (len(one.conversations()), other.head) == (1, 0)
        assert one.verify().ok and one.doctor().ok and one.reconcile().ok


def test_a_reader_without_locks_sees_what_the_owner_appends(place, monkeypatch):
    deedlog.open(place.folder).close()
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
        reader = deedlog.open(place.folder, read_only=True)
    with reader:
        for head in (300, 600):
            with deedlog.open(place.folder) as owner:
                owner.conversation("c").extend([said("x" * 400)] * 300)
            assert (reader.head, reader.verify().ok) == (head, True)


def test_a_store_on_a_full_disk_can_still_be_read(place):
    with deedlog.open(place.folder) as mem:
        mem.conversation("c").append(said("hi"))

    def read(_):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        with deedlog.open(place.folder, read_only=True) as mem:
            return mem.verify().ok, [each.id for each in mem.conversations()]

    assert in_processes(1, read) == [(True, ["c"])]


def test_views_that_cannot_be_opened_stop_no_reading(place):
    with deedlog.open(place.folder) as mem:
        (place.folder / "default.views.db").mkdir()
        (place.folder / "._default.log.db").touch()
        mem.conversation("c").append(said("hi"))
        assert (mem.verify().ok, len(mem.conversations()), deedlog.tenants(place.folder)) == (True, 1, ["default"])
