import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count, islice

import pytest

import deedlog
from tests.support.processes import FORK, in_processes
from tests.support.world import said

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_heartbeat")]


def test_many_threads_each_get_their_own_answer(mem):
    def write(number):
        chat = mem.conversation(f"c{number % 4}")
        return [(chat.append(said(f"{number}-{n}"), key=f"{number}-{n}").seq, f"{number}-{n}") for n in range(25)]

    with ThreadPoolExecutor(32) as pool:
        answers = sorted(pair for pairs in pool.map(write, range(32)) for pair in pairs)
    assert answers == [(event.seq, event.body.message["content"]) for event in mem.events()]
    assert mem.verify().ok


def test_racing_duplicates_on_a_new_store_make_one_event(store):
    def append(text):
        with deedlog.open(store) as mem:
            return mem.conversation("c").append(said(text), key="k").seq

    assert in_processes(8, lambda _: append("hi")) == [1] * 8
    assert {type(error) for error in in_processes(8, lambda _: append("other"))} == {deedlog.KeyConflict}
    with deedlog.open(store) as mem:
        assert (mem.head, mem.guards()["duplicate_absorbed"].count) == (1, 7)


def test_no_lock_error_reaches_anyone_and_no_event_is_folded_twice(store):
    def work(number):
        with deedlog.open(store) as mem:
            for turn in range(30):
                mem.conversation(f"c{number}").append(said("hi"))
                if number < 2 and turn % 10 == 0:
                    assert all(each.matches_live is not False for each in mem.rebuild())
                assert mem.view("conversation").get(f"c{number}").messages == turn + 1

    assert in_processes(8, work) == [None] * 8
    with deedlog.open(store) as mem:
        assert all(each.matches_live for each in mem.rebuild())


def test_no_process_starves(store):
    """Each writer gets a fair share of the events. An unfair lock spoils every round, a busy host only some."""
    deedlog.open(store).close()
    opened = FORK.Barrier(4)

    def slow_clock():
        """On SQLite it is read under the write lock, which is then held as long as on a disk."""
        time.sleep(0.005)
        return datetime.now(UTC)

    def write(number):
        with deedlog.open(store, clock=slow_clock) as mem:
            chat, end, appends = mem.conversation(f"c{number}"), mem.head + 240, 0
            opened.wait(60)
            while chat.append(said("hi")).seq < end:
                appends += 1
            return appends

    assert any(min(in_processes(4, write)) > 240 / 4 / 4 for _ in range(3))


def test_a_memory_goes_on_working_in_parent_and_children_after_fork(store):
    mem = deedlog.open(store)
    chat, stop, parent_closed = mem.conversation("c"), threading.Event(), FORK.Event()

    def keep_writing():
        while not stop.is_set():
            mem.conversation("busy").append(said("hi"))
            mem.conversations()

    def child():
        chat.append(said("before"))
        parent_closed.wait(60)  # A child that wrongly thought it held locks would now lose its WAL.
        chat.append(said("after"))

    chat.append(said("first"))
    busy = threading.Thread(target=keep_writing)
    busy.start()
    children = [FORK.Process(target=child) for _ in range(4)]
    for each in children:
        each.start()
    stop.set()
    busy.join()
    chat.append(said("parent"))
    mem.close()
    parent_closed.set()
    for each in children:
        each.join(60)
    assert [each.exitcode for each in children] == [0] * 4
    with deedlog.open(store) as mem:
        assert len(mem.conversation("c").messages()) == 10
        assert mem.verify().ok


def test_a_tailing_reader_misses_nothing(store, mem):
    def write(number):
        with deedlog.open(store) as own:
            for _ in range(100):
                own.conversation(f"c{number}").extend([said("a"), said("b")])

    with mem.subscribe() as feed, ThreadPoolExecutor(1) as pool:
        seen = pool.submit(lambda: [event.seq for event in islice(feed, 800)])
        try:
            assert in_processes(4, write) == [None] * 4
            assert seen.result(60) == list(range(1, 801))
        finally:
            feed.stop()


def test_no_acknowledged_append_is_lost_when_writers_are_killed(store, tmp_path):
    chance, acknowledged = random.Random(7), tmp_path / "acknowledged"
    acknowledged.touch()

    def write(name):
        with deedlog.open(store) as mem, acknowledged.open("ab", buffering=0) as told:
            for number in count():
                size = 1 + number % 3
                seq = mem.conversation(name).extend([said(f"{name}-{number}-{size}")] * size).seq
                told.write(f"{seq} {name}-{number}-{size}\n".encode())
                if number % 20 == 0:
                    mem.conversations()

    for round_ in range(5):
        writers = [FORK.Process(target=write, args=(f"w{round_}.{n}",)) for n in range(4)]
        size, deadline = acknowledged.stat().st_size, time.monotonic() + 60
        for writer in writers:
            writer.start()
        while acknowledged.stat().st_size < size + 1000 and time.monotonic() < deadline:
            time.sleep(0.01)
        for writer in writers:
            time.sleep(chance.uniform(0, 0.03))
            writer.kill()
            writer.join()
        assert [writer.exitcode for writer in writers] == [-9] * 4

    with deedlog.open(store) as mem:
        stored = {event.seq: event.body.message["content"] for event in mem.events()}
        told = [line.split() for line in acknowledged.read_text().split("\n")[:-1]]
        assert len(told) > 200
        assert all(stored[int(seq)] == text for seq, text in told)
        assert all(times == int(text[-1]) for text, times in Counter(stored.values()).items())
        assert mem.verify().ok
        mem.conversations()
        assert mem.rebuild("conversation")[0].matches_live


def test_interrupts_at_any_moment_lose_no_acknowledged_append_and_hang_nothing(store):
    def interrupted(_):
        chance, told, armed = random.Random(7), {}, []

        def interrupt(*_):
            if armed:
                armed.clear()
                raise KeyboardInterrupt

        def write_until_interrupted(chat):
            armed.append(True)
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(0.00001, 0.002))
            while armed:
                chat.append(said("filler"))
                chat.append(said("again"), key="again")

        signal.signal(signal.SIGALRM, interrupt)
        with deedlog.open(store) as mem:
            chat = mem.conversation("c")
            chat.append(said("again"), key="again")
            for number in range(300):
                try:
                    write_until_interrupted(chat)
                except KeyboardInterrupt:
                    told[chat.append(said(str(number))).seq] = str(number)
        return told

    [told] = in_processes(1, interrupted)
    with deedlog.open(store) as mem:
        stored = {event.seq: event.body.message["content"] for event in mem.events()}
        assert len(told) > 150 and told.items() <= stored.items()
        assert mem.verify().ok
