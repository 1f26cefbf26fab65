import multiprocessing
import resource
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

MESSAGE = {"role": "user", "content": "x" * 372}  # 400 bytes as JSON.


@dataclass(frozen=True)
class Settings:
    folder: Path
    rounds: int
    large: int


@dataclass(frozen=True)
class Result:
    work: str
    ours: str
    against: str
    figure: str
    target: str
    met: bool | None


Benchmark = Callable[[Settings], Iterator[Result]]


def print_results(results: Iterable[Result]) -> bool:
    """Prints a Markdown table, a row at a time. True if a target was missed."""
    print("| Work | deedlog | Against | Result | Target | |\n|---|---|---|---|---|---|")
    missed = False
    for result in results:
        verdict = {True: "met", False: "MISSED", None: ""}[result.met]
        cells = (result.work, result.ours, result.against, result.figure, result.target, verdict)
        print(f"| {' | '.join(cells)} |", flush=True)
        missed |= result.met is False
    return missed


def in_turns(rounds: int, *contenders: Callable[[], float]) -> list[list[float]]:
    """Alternating keeps a disk's slow minute from falling on one side only. The first round warms up."""
    timings = [[contender() for contender in contenders] for _ in range(rounds + 1)]
    return [list(column) for column in zip(*timings[1:], strict=True)]


def seconds_each(work: Callable[[], object], times: int) -> float:
    start = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - start) / times


def seconds_each_in_threads(works: list[Callable[[], object]], times: int) -> float:
    ready = threading.Barrier(len(works) + 1)

    def run(work: Callable[[], object]) -> None:
        ready.wait()
        seconds_each(work, times)

    threads = [threading.Thread(target=run, args=(work,)) for work in works]
    for thread in threads:
        thread.start()
    start = time.perf_counter()
    ready.wait()
    for thread in threads:
        thread.join()
    return (time.perf_counter() - start) / (times * len(works))


class Processes:
    """Workers that each set themselves up once, and then all do a round of work whenever this is called."""

    def __init__(self, setups: list[Callable[[], Callable[[], object]]], times: int) -> None:
        context = multiprocessing.get_context("fork")
        self._total = times * len(setups)
        self._gate = context.Barrier(len(setups) + 1, timeout=300)
        self._workers = [context.Process(target=self._serve, args=(setup, times), daemon=True) for setup in setups]
        for worker in self._workers:
            worker.start()

    def __call__(self) -> float:
        start = time.perf_counter()
        self._gate.wait()
        self._gate.wait()
        return (time.perf_counter() - start) / self._total

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
            worker.join()

    def _serve(self, setup: Callable[[], Callable[[], object]], times: int) -> None:
        work = setup()
        while True:
            self._gate.wait()
            seconds_each(work, times)
            self._gate.wait()


def time_ratio(work: str, ours: list[float], against: list[float], at_most: float | None) -> Result:
    ratios = [a / b for a, b in zip(ours, against, strict=True)]
    target = "" if at_most is None else f"at most {at_most:g}x"
    met = None if at_most is None else statistics.median(ratios) <= at_most
    return Result(work, _micros(ours), _micros(against), f"{_spread(ratios)} the time", target, met)


def rate_ratio(work: str, ours: list[float], against: list[float], at_least: float | None) -> Result:
    ratios = [b / a for a, b in zip(ours, against, strict=True)]
    target = "" if at_least is None else f"at least {at_least:g}x"
    met = None if at_least is None else statistics.median(ratios) >= at_least
    return Result(work, _micros(ours), _micros(against), f"{_spread(ratios)} the rate", target, met)


def peak_megabytes() -> float:
    """The most memory that this process has had. On Linux, `getrusage` would count the parent's too."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def peak_megabytes_and_seconds(code: str) -> tuple[float, float]:
    """Runs the code in a new interpreter, so that the peak is its own."""
    report = "print(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"
    if sys.platform == "darwin":
        report = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)"
    start = time.perf_counter()
    output = subprocess.run([sys.executable, "-c", f"{code}\n{report}"], check=True, stdout=subprocess.PIPE).stdout
    return int(output.split()[-1]) * 1024 / 1e6, time.perf_counter() - start


def _micros(seconds: list[float]) -> str:
    micros = statistics.median(seconds) * 1e6
    return f"{micros:,.{int(micros < 30)}f} µs"


def _spread(ratios: list[float]) -> str:
    low, median, high = statistics.quantiles(ratios, n=4)
    return f"{median:.2f}x ({low:.2f} to {high:.2f})"
