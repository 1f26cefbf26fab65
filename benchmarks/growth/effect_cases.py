"""Calling effects."""

import itertools
from collections.abc import Callable, Iterator
from datetime import timedelta

import deedlog
from benchmarks.growth.cases import case
from benchmarks.growth.dataset import Dataset

VOUCHERS = deedlog.Provider("vouchers")


@case("An effect under a user's cap and a tenant's")
def capped_effect(dataset: Dataset) -> Iterator[Callable[[], object]]:
    caps = [deedlog.Cap(10**9, of="cents", per=per, within=timedelta(days=1)) for per in ("user", "tenant")]
    voucher = deedlog.effect(VOUCHERS, key="voucher-{number}", name="voucher", caps=caps)(lambda number, cents: None)
    with dataset.open() as mem:
        numbers = itertools.count(mem.head)
        while True:
            run = mem.run(f"voucher-{(number := next(numbers))}", user="capped")
            try:
                yield lambda run=run, number=number: run.call(voucher, number=number, cents=100)
            finally:
                run.complete()  # Or a later case's reconciler finds the run abandoned.
