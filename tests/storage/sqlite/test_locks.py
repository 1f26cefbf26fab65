import fcntl
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from types import SimpleNamespace

import apsw
import pytest

import deedlog
from deedlog.storage.sqlite import locks
from tests.support.processes import command, die, in_processes, until_killed
from tests.support.world import said


def select(folder):
    for path in folder.glob("*.db"):
        with closing(sqlite3.connect(path)) as other:
            other.execute("SELECT count(*) FROM sqlite_schema").fetchall()


def copy(folder):
    shutil.copytree(folder, folder.with_name("copy"))


def texts(folder):
    with deedlog.open(folder) as mem:
        assert mem.verify().problems == []
        return [message["content"] for message in mem.conversation("c").messages()]


@pytest.fixture
def folder(sqlite_place):
    return sqlite_place.folder


@pytest.mark.slow
@pytest.mark.parametrize("touch", [select, copy])
def test_other_code_may_touch_the_files_before_a_crash(folder, touch):
    def work():
        chat = deedlog.open(folder).conversation("c")
        chat.append(said("a"))
        touch(folder)
        command("verify", "--store", folder, check=False)
        for text in "bc":
            chat.append(said(text))
        die()

    until_killed(work)
    assert texts(folder) == ["a", "b", "c"]


@pytest.mark.slow
@pytest.mark.parametrize("touch", [select, copy])
def test_a_second_worker_sees_what_was_paid_after_the_files_were_touched(folder, touch, billing):
    refund = billing.refund(deedlog.Provider("billing"))
    with deedlog.open(folder) as mem:
        mem.conversation("c").append(said("a"))
        touch(folder)
        command("verify", "--store", folder, check=False)
        mem.run("first").call(refund, order=1842, cents=4800)
        assert "succeeded" in command("list", "effects", "--store", folder, check=False).stdout


@pytest.mark.slow
def test_writers_exclude_each_other_while_their_threads_keep_opening_the_files(folder):
    def work(number):
        with deedlog.open(folder) as mem:
            chat, done = mem.conversation("c"), threading.Event()

            def touch():
                while not done.wait(0.0001):
                    for path in folder.glob("*.db*"):
                        with suppress(FileNotFoundError):
                            os.close(os.open(path, os.O_RDONLY))

            (toucher := threading.Thread(target=touch)).start()
            try:
                return [chat.append(said(f"{number}-{each}")).seq for each in range(400)]
            finally:
                done.set()
                toucher.join()

    results = in_processes(3, work)
    assert [each for each in results if isinstance(each, Exception)] == []
    assert sorted(seq for seqs in results for seq in seqs) == list(range(1, 1201))
    assert len(texts(folder)) == 1200


def test_a_checkpoint_spares_a_read_whose_locks_were_dropped(folder):
    with deedlog.open(folder) as mem:
        mem.conversation("c").append(said("a"))

        def in_the_middle_of_a_read(connection):
            with closing(connection.execute("SELECT seq FROM events UNION ALL SELECT 0")) as rows:
                next(rows)
                copy(folder)
                checkpoint = "from sys import argv as a; import apsw; print(apsw.Connection(a[1]).execute(a[2]).get[0])"
                arguments = [folder / "default.log.db", "PRAGMA wal_checkpoint(TRUNCATE)"]
                return subprocess.check_output([sys.executable, "-c", checkpoint, *arguments], text=True)

        is_busy = mem._runtime.store.log._database.reader().use(in_the_middle_of_a_read)
    assert is_busy == "1\n"


def test_the_last_to_close_still_folds_the_wal_into_the_log(folder):
    before = len(os.listdir("/proc/self/fd"))
    with deedlog.open(folder) as first:
        with deedlog.open(folder) as second:
            second.conversation("c").append(said("a"))
        select(folder)
        first.conversation("c").append(said("b"))
    assert (list(folder.glob("*-wal")), texts(folder)) == ([], ["a", "b"])
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.slow
def test_closing_leaves_the_locks_of_a_connection_that_is_not_deedlogs(folder):
    deedlog.open(folder).close()
    with closing(apsw.Connection(str(folder / "default.log.db"))) as other:
        other.execute("SELECT count(*) FROM events").fetchall()
        deedlog.open(folder).close()
        command("verify", "--store", folder, check=False)
        assert (folder / "default.log.db-wal").exists()


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_write_to_a_deleted_wal_is_not_acknowledged(folder, is_warm):
    with deedlog.open(folder) as mem:
        chat = mem.conversation("c")
        for text in "a" * is_warm:
            chat.append(said(text))
        (folder / "default.log.db-wal").unlink()
        with pytest.raises(deedlog.CommitUnknown if is_warm else deedlog.StoreUnavailable, match="was deleted"):
            chat.append(said("b"), key="b")
        with pytest.raises(deedlog.StoreUnavailable, match="Nothing was written"):
            chat.append(said("c"))
    with deedlog.open(folder) as mem:
        mem.conversation("c").append(said("b"), key="b")
    assert texts(folder) == ["a"] * is_warm + ["b"]


def test_a_worker_whose_folder_was_swapped_pays_nothing_and_harms_nothing(folder, billing):
    with deedlog.open(folder) as mem:
        mem.conversation("c").append(said("a"))
        copy(folder)
        shutil.rmtree(folder)
        folder.with_name("copy").rename(folder)
        with pytest.raises(deedlog.StoreError, match="replaced"):
            mem.run("r").call(billing.refund(), order=1842, cents=4800)
    with deedlog.open(folder) as mem:
        assert (billing.paid, mem.conversation("c").messages()) == ([], [said("a")])


def test_a_busy_writer_lets_a_waiting_process_go_first(tmp_path, monkeypatch):
    is_held_up = threading.Event()
    clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda seconds: (is_held_up.set(), time.sleep(seconds)))
    monkeypatch.setattr(locks, "time", clock)
    with deedlog.open(tmp_path) as mem, ThreadPoolExecutor(1) as pool:
        chat = mem.conversation("c")
        chat.extend([said("a")])
        chat.append(said("b"))
        with (tmp_path / "default.lock").open() as waiting:
            fcntl.flock(waiting, fcntl.LOCK_EX)
            busy = pool.submit(lambda: [chat.append(said("c")) for _ in range(100)])
            assert is_held_up.wait(20)
            assert mem.head <= 2 + 8
        assert busy.result()[-1].seq == 102


def test_a_stopped_process_in_the_queue_holds_nobody_up_for_good(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_LONGEST_WAIT_S", 0.01)
    with deedlog.open(tmp_path) as mem, (tmp_path / "default.lock").open("w") as stopped:
        fcntl.flock(stopped, fcntl.LOCK_EX)
        assert mem.conversation("c").append(said("a")).seq == 1
