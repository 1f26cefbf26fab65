"""What must not get slower or larger as the log grows."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import apsw
import msgspec

import deedlog
from benchmarks.effects import on_deedlog
from benchmarks.measuring import (
    MESSAGE,
    Result,
    Settings,
    in_turns,
    peak_megabytes_and_seconds,
    seconds_each,
    time_ratio,
)

SMALL = 10_000
_MOST_BULK_ROUNDS = 3


def run(settings: Settings) -> Iterator[Result]:
    sizes = {settings.folder / "large": settings.large, settings.folder / "tenth": settings.large // 10}
    for store, events in sizes.items():
        fill(store, events)
    large, tenth = sizes
    both = f"{sizes[large]:,} events / {sizes[tenth]:,}"

    rounds = min(settings.rounds, _MOST_BULK_ROUNDS)
    timers = [partial(_each_event, work, *each) for work in (_scan, _verify, _rebuild) for each in sizes.items()]
    scans, verifies, rebuilds = zip(*[iter(in_turns(rounds, *timers))] * 2, strict=True)
    for verb, timings, at_most in (("Verify", verifies, 3), ("Rebuild", rebuilds, 6)):
        for events, ours, scan in zip(sizes.values(), timings, scans, strict=True):
            yield time_ratio(f"{verb} {events:,} events / scan and decode them, per event", ours, scan, at_most)
        yield time_ratio(f"{verb}, per event: {both}", *timings, 1.2)
        peak, _ = peak_megabytes_and_seconds(f"import deedlog; deedlog.open({str(large)!r}).{verb.lower()}()")
        yield Result(f"{verb} {sizes[large]:,} events, memory", "", "", f"{peak:.0f} MB", "under 300 MB", peak < 300)

    openings = (partial(seconds_each, lambda store=store: deedlog.open(store).close(), 20) for store in sizes)
    yield time_ratio(f"Open and close: {both}", *in_turns(settings.rounds, *openings), 1.1)
    with deedlog.open(large) as big, deedlog.open(tenth) as little:
        for name, (make, times) in _OPERATIONS.items():
            sides = (partial(seconds_each, make(mem), times) for mem in (big, little))
            yield time_ratio(f"{name}: {both}", *in_turns(settings.rounds, *sides), 1.1)


_OPERATIONS: dict[str, tuple[Callable[[deedlog.Memory], Callable[[], object]], int]] = {
    "The last 50 messages": (lambda mem: lambda: mem.conversation("long").messages(last=50), 200),
    "A conversation at an offset": (lambda mem: lambda: mem.at(200).conversation("short-7").messages(), 200),
    "An append": (lambda mem: partial(mem.conversation("long").append, MESSAGE), 200),
    "An approved effect": (on_deedlog, 20),
}


def _each_event(work: Callable[[Path], None], store: Path, events: int) -> float:
    return seconds_each(partial(work, store), 1) / events


def _scan(store: Path) -> None:
    with closing(apsw.Connection(str(store / "default.log.db"), flags=apsw.SQLITE_OPEN_READONLY)) as database:
        decode = msgspec.json.Decoder().decode
        for row in database.execute("SELECT * FROM events ORDER BY seq"):
            decode(row[-1])


def _verify(store: Path) -> None:
    with deedlog.open(store) as mem:
        if not mem.verify().ok:
            raise RuntimeError("The store does not verify.")


def _rebuild(store: Path) -> None:
    with deedlog.open(store) as mem:
        mem.rebuild()


def fill(store: Path, events: int) -> None:
    """Half goes to one long conversation, and half to conversations of ten messages."""
    with deedlog.open(store) as mem:
        long = mem.conversation("long")
        for number in range(events // 20):
            long.extend([MESSAGE] * 10)
            mem.conversation(f"short-{number}").extend([MESSAGE] * 10)
