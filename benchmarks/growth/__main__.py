import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import growth
from benchmarks.measuring import Settings, print_results

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description="Runs some of the growth cases.")
    parser.add_argument("words", nargs="*", help="only the cases whose names hold one of these")
    parser.add_argument("--store", choices=growth.STORES, help="both by default")
    parser.add_argument("--large", type=int, default=100_000, help="events in the large store")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", help="on the disk to measure")
    parser.add_argument(
        "--cpu", action="store_true", help="for a busy machine: the caller's CPU time, not a server's, and no waits"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="deedlog-bench-", dir=options.folder) as folder:
        os.environ["XDG_STATE_HOME"] = os.path.join(folder, "state")
        settings = Settings(Path(folder), options.rounds, options.large)
        stores = [options.store] if options.store else growth.STORES
        raise SystemExit(print_results(growth.run(settings, stores, options.words, cpu_only=options.cpu)))
