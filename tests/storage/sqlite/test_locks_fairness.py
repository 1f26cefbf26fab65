import fcntl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import deedlog
from deedlog.storage.sqlite import locks
from tests.support.world import said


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


def test_a_stopped_process_in_the_turnstile_holds_nobody_up_for_good(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "_PATIENCE_S", 0.01)
    with deedlog.open(tmp_path) as mem, (tmp_path / "default.lock").open("w") as stopped:
        fcntl.flock(stopped, fcntl.LOCK_EX)
        assert mem.conversation("c").append(said("a")).seq == 1
