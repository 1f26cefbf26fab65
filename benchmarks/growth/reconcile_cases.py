"""Reconciling. Each case first makes one full pass, which is not timed, for the timed ones to go on from."""

from collections.abc import Callable, Iterator

import deedlog
from benchmarks.growth.cases import case
from benchmarks.growth.dataset import Dataset
from benchmarks.growth.effect_cases import VOUCHERS

Calls = Iterator[Callable[[], object]]
TICKETS = deedlog.Mirror("tickets", expected=lambda record: record.id, read=lambda name: name)


def _passes(data: Dataset, *against: deedlog.Provider | deedlog.Mirror) -> Calls:
    """Each pass opens the store anew and read-only, as `deedlog reconcile` does from cron."""

    def reconcile() -> None:
        with data.open(read_only=True) as mem:
            report = mem.reconcile(*against, VOUCHERS)
        if not report.ok:
            raise RuntimeError(f"The report is not clean: {report.findings[:3]}")

    reconcile()
    while True:
        yield reconcile


@case("Reconcile, with a listing and a mirror")
def reconcile_with_listing(data: Dataset) -> Calls:
    yield from _passes(data, data.billing(), TICKETS)


@case("Reconcile, with only a lookup")
def reconcile_with_lookup(data: Dataset) -> Calls:
    yield from _passes(data, data.billing(listing=False))
