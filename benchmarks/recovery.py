"""Backup, restore, archiving and erasure of a large log, and what a backup costs the agents."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

import deedlog
from benchmarks.measuring import MESSAGE, Result, Settings, peak_megabytes_and_seconds, seconds_each
from benchmarks.scale import fill


def run(settings: Settings) -> Iterator[Result]:
    store, backup, restored, archive = (
        str(settings.folder / name) for name in ("store", "backup", "restored", "archive")
    )
    events, opened = f"{settings.large:,} events", f"deedlog.open({restored!r})"
    fill(settings.folder / "store", settings.large)
    for work, code in (
        (f"Back up {events}, and verify the files", f"deedlog.backup({store!r}, {backup!r})"),
        ("Restore them", f"deedlog.restore({backup!r}, {restored!r})"),
        ("Forget a conversation among them", f"{opened}.forget(conversation='short-7')"),
        ("Archive and purge them", f"{opened}.archive({archive!r}, older_than=datetime.timedelta(0), purge=True)"),
        ("Rebuild the views from the archive", f"{opened}.rebuild()"),
    ):
        peak, seconds = peak_megabytes_and_seconds(f"import datetime, deedlog; {code}")
        yield Result(work, f"{seconds:.1f} s", "", f"{peak:.0f} MB", "under 300 MB", peak < 300)
    yield _appends_during_a_backup(store, backup)


def _appends_during_a_backup(store: str, backup: str) -> Result:
    command = [sys.executable, "-m", "deedlog", "backup", backup, "--full", "--store", store]
    with deedlog.open(store) as mem:
        chat = mem.conversation("meanwhile")

        def append() -> float:
            time.sleep(0.001)
            return seconds_each(lambda: chat.append(MESSAGE), 1)

        alone, during = [append() for _ in range(2000)], []
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as backing_up:
            while backing_up.poll() is None:
                during.append(append())
    ours, against = statistics.median(during), statistics.median(alone)
    figure = f"{ours / against:.2f}x the time; the longest of {len(during):,} took {max(during) * 1e3:,.0f} ms"
    return Result(
        "An append during a backup / alone",
        f"{ours * 1e6:,.0f} µs",
        f"{against * 1e6:,.0f} µs",
        figure,
        "both go on",
        backing_up.returncode == 0,
    )
