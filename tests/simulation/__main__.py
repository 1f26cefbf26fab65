"""python -m tests.simulation --seeds 0..999"""

import argparse
import gc
import sys
import time
import traceback
from collections import Counter

from tests.simulation.driver import simulate
from tests.simulation.world.faults import never_hit


def seeds_in(text):
    first, _, last = text.partition("..")
    return range(int(first), int(last or first) + 1)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--seeds", type=seeds_in, default="0..99", help="one seed, or FIRST..LAST with both included")
    parser.add_argument("--trace", action="store_true", help="print every step and fault")
    parser.add_argument("--counts", action="store_true", help="print how often each fault and outcome occurred")
    parser.add_argument("--postgres", metavar="URL", help="a scratch database; its deedlog schemas are dropped")
    options = parser.parse_args()
    gc.freeze()  # Or each full collection walks through all that has been imported.
    hits, outcomes, failures = Counter(), Counter(), 0
    for done, seed in enumerate(options.seeds, 1):
        result = simulate(seed, options.postgres)
        hits.update(result.hits)
        outcomes.update(result.outcomes)
        if options.trace:
            print(*result.trace, sep="\n")
        if result.violation:
            failures += 1
            if options.trace:
                traceback.print_exception(result.violation, file=sys.stdout)
            print(result.report(), flush=True)
        if done % 250 == 0:
            print(f"{done:,} seeds, {failures} failed, {time.process_time():.0f} s of CPU", file=sys.stderr)
    for counts in (hits, outcomes) if options.counts else ():
        print(*(f"{count:9,}  {' '.join(what)}" for what, count in sorted(counts.items())), sep="\n")
    steps = sum(count for (name, _), count in outcomes.items() if name != "paid twice")
    print(
        f"{len(options.seeds):,} seeds, {steps:,} steps, {hits.total():,} faults and interruptions, {failures} failed"
    )
    if len(options.seeds) > 1 and (missed := never_hit(hits)):
        print(f"Never hit: {', '.join(missed)}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
