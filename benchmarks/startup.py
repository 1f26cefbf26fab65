"""What `deedlog --help` costs, and that it loads no extra."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.measuring import Result, Settings, in_turns, seconds_each, time_ratio

HEAVY = {"psycopg", "kafka", "litestar", "uvicorn", "fastembed", "mcp", "langgraph", "agents", "eventsourcing"}


def run(settings: Settings) -> Iterator[Result]:
    def python(*arguments: str) -> str:
        return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stderr

    ours, bare = in_turns(
        min(settings.rounds, 7),
        lambda: seconds_each(lambda: python("-m", "deedlog", "--help"), 1),
        lambda: seconds_each(lambda: python("-c", "pass"), 1),
    )
    yield time_ratio("deedlog --help / an empty interpreter", ours, bare, None)
    lines = python("-X", "importtime", "-m", "deedlog", "--help").splitlines()
    loaded = HEAVY & {line.rpartition("|")[2].strip() for line in lines}
    yield Result("Extras that --help imports", "", "", ", ".join(sorted(loaded)) or "none", "none", not loaded)
