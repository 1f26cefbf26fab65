"""One partition, for as long as a member of the group has it."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from deedlog.events.envelope import Entry, Head
from deedlog.events.errors import StoreError, StoreUnavailable
from deedlog.relay import folding
from deedlog.relay.positions import Position
from deedlog.relay.records import Assembler
from deedlog.relay.tenants import Tenants

_RETRY_S = 60.0  # Trying a tenant again may take the whole partition again.


class Tally:
    def __init__(self, report: Callable[[str], None]) -> None:
        self.events, self.reached, self.errors = Counter[str](), dict[str, int](), dict[str, str]()
        self._report = report

    def succeeded(self, tenant: str, events: int, seq: int) -> None:
        self.events[tenant] += events
        self.reached[tenant] = seq
        self.errors.pop(tenant, None)

    def failed(self, tenant: str, error: str) -> None:
        if self.errors.get(tenant) != error:
            self._report(f"{tenant}: {error}")
        self.errors[tenant] = error


class Share:
    """`relayed` is how far the partition's tenants had got when it was assigned."""

    def __init__(self, tenants: Tenants, tally: Tally, relayed: dict[str, Position], *, is_from_start: bool) -> None:
        self.has_caught_up = False
        self._tenants, self._tally, self._relayed = tenants, tally, relayed
        self._end = max((at.offset + 1 for at in relayed.values()), default=0)
        self._histories = {name: at.history for name, at in relayed.items()}
        self._retry_at: dict[tuple[str, int], float] = {}
        self._begin(is_from_start)

    @property
    def resume_at(self) -> int | None:
        return self._assembler.resume_at

    def take(self, records: list[Any], offset: int) -> bool:
        """`offset` is where the records end. False if the partition has to be read again from its start."""
        found: defaultdict[tuple[str, int], list[Entry]] = defaultdict(list)
        for each in self._assembler.take(records):
            found[each.tenant, each.history].append(each.entry)
            self._histories[each.tenant] = max(each.history, self._histories.get(each.tenant, 0))
        try:
            for (tenant, history), entries in found.items():
                self._fold(tenant, history, entries, Head(entries[-1].seq, entries[-1].epoch, entries[-1].link))
            if not self.has_caught_up and offset >= self._end:
                # A tenant that has gone quiet may have views that were dropped since the group was last here.
                for tenant, at in self._relayed.items():
                    if at.seq > self._seen.get((tenant, at.history), 0):
                        self._fold(tenant, at.history, [], at.head)
                self.has_caught_up = True
        except folding.Behind:
            self._begin(is_from_start=True)
            return False
        return True

    def _begin(self, is_from_start: bool) -> None:
        self._assembler, self._is_from_start, self.has_caught_up = Assembler(), is_from_start, False
        self._seen: dict[tuple[str, int], int] = {}

    def _fold(self, tenant: str, history: int, entries: list[Entry], end: Head) -> None:
        seen = self._seen.get((tenant, history), 0 if self._is_from_start else None)
        self._seen[tenant, history] = end.seq
        if history < self._histories[tenant] or time.monotonic() < self._retry_at.get((tenant, history), 0):
            return
        try:
            first = entries[0].seq if entries else end.seq + 1
            for wanted, entry in enumerate(entries, first):
                if entry.seq != wanted:
                    raise folding.damaged(wanted)
            if seen is not None and first != seen + 1:
                raise folding.damaged(seen + 1)
            self._tally.succeeded(tenant, folding.fold(self._tenants.runtime(tenant), entries, end), end.seq)
        except StoreUnavailable:
            raise
        except StoreError as error:
            self._tenants.release(tenant)  # A restore may have replaced it.
            self._retry_at[tenant, history] = time.monotonic() + _RETRY_S
            self._tally.failed(tenant, str(error))
