"""The growth benchmark: a call must cost the same in a store ten times as large, and must keep nobody waiting.

`dataset` builds the stores, `measurement` takes the figures, and every file named `*_cases.py` adds calls to measure.
To run some of them, see `python -m benchmarks.growth --help`.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from benchmarks.growth import dataset, measurement
from benchmarks.growth.cases import all_cases
from benchmarks.measuring import Result, Settings
from tests.support import postgres

STORES = ("sqlite", "postgres")


def run(
    settings: Settings, stores: Sequence[str] = STORES, words: Sequence[str] = (), *, cpu_only: bool = False
) -> Iterator[Result]:
    """Measures the cases whose names hold any of the `words`, or all."""
    cases = [each for each in all_cases() if not words or any(word.lower() in each.name.lower() for word in words)]
    if not cases:
        raise SystemExit("No case has that in its name. The cases are:\n" + "\n".join(c.name for c in all_cases()))
    for store in stores:
        with ExitStack() as stack:
            if store == "sqlite":
                places = [str(settings.folder / name) for name in ("tenth", "large")]
            else:
                server = os.environ.get("DEEDLOG_TEST_POSTGRES") or stack.enter_context(postgres.Server()).url
                places = [stack.enter_context(postgres.scratch_database(server)) for _ in range(2)]
            small, large = map(dataset.build, places, (settings.large // 10, settings.large))
            for case in sorted(cases, key=lambda each: each.indexed):
                yield from measurement.measure(case, small, large, settings.rounds, cpu_only=cpu_only)
