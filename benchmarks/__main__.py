import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import (
    agents_sdk,
    appends,
    console,
    conversations,
    effects,
    fairness,
    gateway,
    growth,
    imports,
    langchain,
    langgraph,
    masking,
    postgres,
    pydantic_ai,
    recall,
    recall_scale,
    recovery,
    relay,
    scale,
    service,
    startup,
)
from benchmarks.measuring import Benchmark, Result, Settings, print_results

BENCHMARKS: dict[str, Benchmark] = {
    "appends": appends.run,
    "conversations": conversations.run,
    "effects": effects.run,
    "postgres": postgres.run,
    "scale": scale.run,
    "growth": growth.run,
    "service": service.run,
    "fairness": fairness.run,
    "console": console.run,
    "startup": startup.run,
    "imports": imports.run,
    "langchain": langchain.run,
    "langgraph": langgraph.run,
    "masking": masking.run,
    "recovery": recovery.run,
    "relay": relay.run,
    "pydantic-ai": pydantic_ai.run,
    "agents": agents_sdk.run,
    "gateway": gateway.run,
    "recall": recall.run,
    "recall-scale": recall_scale.run,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Prints medians, with quartiles.")
parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
parser.add_argument("--rounds", type=int, default=21)
parser.add_argument("--large", type=int, default=1_000_000, help="events in the large store")
parser.add_argument("--folder", help="on the disk to measure; a RAM disk makes syncing free")
options = parser.parse_args()
if unknown := set(options.names) - BENCHMARKS.keys():
    parser.error(f"no benchmark is called {min(unknown)}")


def results() -> Iterator[Result]:
    for name in options.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="deedlog-bench-", dir=options.folder) as folder:
            os.environ["XDG_STATE_HOME"] = os.path.join(folder, "state")
            yield from BENCHMARKS[name](Settings(Path(folder), options.rounds, options.large))


raise SystemExit(print_results(results()))
