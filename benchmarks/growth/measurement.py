"""The three figures of a growth case: its cost at two sizes, its memory, and how long it keeps others waiting."""

import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.growth.cases import Case
from benchmarks.growth.dataset import OTHER_TENANT, Dataset
from benchmarks.measuring import MESSAGE, Result, in_turns, peak_megabytes, time_ratio

_MOST_ROUNDS = 7
_ROUNDS_BESIDE_OTHERS = 2
_MOST_MEGABYTES = 300
_LONGEST_WAIT_S = 0.5
_PAUSE_S = 0.01


def measure(case: Case, small: Dataset, large: Dataset, rounds: int, *, cpu_only: bool) -> Iterator[Result]:
    name = f"{'PostgreSQL' if '://' in large.location else 'SQLite'}: {case.name}"
    for data in (small, large) if case.indexed else ():
        with data.open() as mem:
            mem.index()
    with _new_process() as process:
        timings, peak = process.submit(_costs, case, large, small, min(rounds, _MOST_ROUNDS), cpu_only).result()
    yield time_ratio(f"{name}, {large.events:,} events / {small.events:,}", *timings, case.at_most)
    yield Result(f"{name}, memory", "", "", f"{peak:.0f} MB", f"under {_MOST_MEGABYTES} MB", peak < _MOST_MEGABYTES)
    if not cpu_only:
        waits = _longest_waits(case, large)
        who = max(waits, key=waits.__getitem__)
        is_met = waits[who] <= _LONGEST_WAIT_S
        yield Result(f"{name}, longest wait", "", "", f"{waits[who]:.2f} s ({who})", f"{_LONGEST_WAIT_S} s", is_met)


def _new_process() -> ProcessPoolExecutor:
    """A new interpreter, so that its peak memory is its own and it shares no lock with this one."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _costs(case: Case, large: Dataset, small: Dataset, rounds: int, cpu_only: bool) -> tuple[list[list[float]], float]:
    clock = time.process_time if cpu_only else time.perf_counter

    def time_next(calls: Iterator[Callable[[], object]]) -> float:
        call = next(calls)
        start = clock()
        call()
        return clock() - start

    with closing(case.calls(large)) as on_large, closing(case.calls(small)) as on_small:
        return in_turns(rounds, partial(time_next, on_large), partial(time_next, on_small)), peak_megabytes()


def _longest_waits(case: Case, data: Dataset) -> dict[str, float]:
    """Runs the case in another process, while this one reads and writes in both tenants."""
    ours, theirs = multiprocessing.Pipe()
    with data.open() as same, data.open(OTHER_TENANT) as other, _new_process() as process:
        probes = {"another tenant's search": partial(other.recall, "order", user="user-0")}
        for whose, mem in (("this tenant's", same), ("another tenant's", other)):
            chat = mem.conversation("probe", user="probe")
            probes[f"{whose} writer"] = partial(chat.append, MESSAGE)
            probes[f"{whose} reader"] = partial(chat.messages, last=10)
            probes[f"{whose} list"] = partial(mem.page_conversations, limit=10, from_end=True)
        longest = dict.fromkeys(probes, 0.0)
        finished = process.submit(_call_when_told, case, data, theirs)
        while _is_ready(ours, finished):
            for probe in probes.values():
                probe()  # Whatever the case's preparation has left to do is not the call's fault.
            done = threading.Event()
            with ThreadPoolExecutor(len(probes)) as threads:
                waits = {who: threads.submit(_longest_wait, probe, done) for who, probe in probes.items()}
                try:
                    ours.send("go")
                    _is_ready(ours, finished)
                finally:
                    done.set()
            longest = {who: max(longest[who], wait.result()) for who, wait in waits.items()}
            ours.send("go")
    return longest


def _call_when_told(case: Case, data: Dataset, parent: Connection) -> None:
    def meet() -> None:
        parent.send("ready")
        parent.recv()

    with closing(case.calls(data)) as calls:
        for call in islice(calls, _ROUNDS_BESIDE_OTHERS):
            meet()
            call()
            meet()


def _is_ready(child: Connection, finished: Future[Any]) -> bool:
    """Waits for the case's next word. False if the case has ended, and its error is raised if it has failed."""
    while not child.poll(_PAUSE_S):
        if finished.done():
            finished.result()
            return False
    return bool(child.recv())


def _longest_wait(probe: Callable[[], object], done: threading.Event) -> float:
    longest = 0.0
    while True:
        start = time.perf_counter()
        probe()
        longest = max(longest, time.perf_counter() - start)
        if done.wait(_PAUSE_S):
            return longest
