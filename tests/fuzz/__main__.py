"""python -m tests.fuzz --seconds 20"""

import argparse
import itertools
import sys
import time
import traceback
from collections import Counter

from tests.fuzz.runner import TARGETS, fuzz, prepared


def fuzz_for(name, seconds):
    """Each place that fails is shown once."""
    counts, places, end = Counter(), set(), time.process_time() + seconds
    with prepared(name) as try_case:
        for case in itertools.takewhile(lambda _: time.process_time() < end, itertools.count()):
            try:
                counts[try_case(case)] += 1
            except Exception as error:
                counts["FAILED"] += 1
                if (place := traceback.extract_tb(error.__traceback__)[-1][:2]) not in places:
                    places.add(place)
                    traceback.print_exception(error, limit=-3, file=sys.stdout)
    return counts


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
    parser.add_argument("targets", nargs="*", help=f"by default all of: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=20, help="of CPU, for each target")
    parser.add_argument("--case", type=int, help="replay this one")
    options, failures = parser.parse_args(), 0
    if unknown := set(options.targets) - TARGETS.keys():
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    for name in options.targets or TARGETS:
        counts = fuzz_for(name, options.seconds) if options.case is None else fuzz(name, [options.case])
        failures += counts["FAILED"]
        print(f"{name}: {counts.total():,} inputs, {dict(counts)}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
