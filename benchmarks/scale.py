"""What must not get slower or larger as the log grows."""

from collections.abc import Iterator
from pathlib import Path

import deedlog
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


def run(settings: Settings) -> Iterator[Result]:
    small, large, events = settings.folder / "small", settings.folder / "large", f"{settings.large:,}"
    fill(small, SMALL)
    fill(large, settings.large)
    with deedlog.open(small) as little, deedlog.open(large) as big:
        at_large, at_small = in_turns(
            settings.rounds,
            lambda: seconds_each(lambda: big.conversation("long").messages(last=50), 200),
            lambda: seconds_each(lambda: little.conversation("long").messages(last=50), 200),
        )
    yield time_ratio(f"The last 50 messages at {events} events / at {SMALL:,}", at_large, at_small, 1.1)
    for verb in ("rebuild", "verify"):
        peak, seconds = peak_megabytes_and_seconds(f"import deedlog; deedlog.open({str(large)!r}).{verb}()")
        yield Result(
            f"{verb.title()} {events} events", f"{seconds:.1f} s", "", f"{peak:.0f} MB", "under 300 MB", peak < 300
        )


def fill(store: Path, events: int) -> None:
    """Half goes to one long conversation, and half to conversations of ten messages."""
    with deedlog.open(store) as mem:
        long = mem.conversation("long")
        for number in range(events // 20):
            long.extend([MESSAGE] * 10)
            mem.conversation(f"short-{number}").extend([MESSAGE] * 10)
