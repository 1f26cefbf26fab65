"""Taking erased bodies out of archives, and settling what interrupted work has left there.

An object is never changed in place. What is left of it is written under its twin's name and confirmed, and
only then is it dropped. Which twin to keep is decided by reading both, never by the log alone: a restored log
may be out of date, and the object may be another history's only copy. Every step is a claim on an account
that is up to date, so two that do this at once cannot cross.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from deedlog.archives import objects
from deedlog.archives.courier import Courier
from deedlog.archives.objects import Records
from deedlog.events.custody import ArchiveConfirmed
from deedlog.events.errors import ArchiveError, VersionConflict
from deedlog.events.ranges import Ranges
from deedlog.projections.custody import Copy, Place
from deedlog.replay import carrying
from deedlog.replay.ledger import Account

_WAIT_FOR_ARCHIVERS_S = 10.0


class Rewriter:
    """Afterwards `failures` says which objects were not settled, and `targets` which were changed."""

    def __init__(self, courier: Courier, is_wanted: Callable[[Copy], bool]) -> None:
        self.failures: dict[Place, str] = {}
        self.targets: set[str] = set()
        self.objects = 0
        self._courier, self._is_wanted = courier, is_wanted

    def run(self, *, waits: bool) -> None:
        deadline = time.monotonic() + _WAIT_FOR_ARCHIVERS_S * waits
        while wanted := self._wanted(account := self._courier.ledger.read()):
            if (copy := next((each for each in wanted if not self._is_busy(account, each)), None)) is not None:
                try:
                    with suppress(VersionConflict):
                        self._step(account, copy)
                except ArchiveError as error:
                    self.failures |= dict.fromkeys(_places(copy), f"The archive {copy.target} was not cleared. {error}")
            elif time.monotonic() < deadline:
                time.sleep(0.05)
            elif waits:
                self.failures |= {(c.target, c.name): f"An archiver is still writing to {c.target}." for c in wanted}
            else:
                return

    def _wanted(self, account: Account) -> list[Copy]:
        return [
            copy
            for place, copy in account.custody.copies.items()
            if place not in self.failures and self._is_wanted(copy)
        ]

    def _is_busy(self, account: Account, copy: Copy) -> bool:
        return any(self._courier.is_claimed(each) for each in _pair(account, copy).values())

    def _step(self, account: Account, copy: Copy) -> None:
        courier, erased, pair = self._courier, account.custody.erased, _pair(account, copy)
        ranges = Ranges(each for known in pair.values() for each in known.ranges.pairs)
        seqs = {entry.body_digest: entry.seq for entry in carrying.entries_in(courier.reader.bare, ranges)}
        targets, held = courier.shelves.read_everywhere(copy)
        if courier.ledger.read().links != account.links:
            return
        holding = {
            name: Ranges.of(seq for digest, seq in seqs.items() if digest in records) for name, records in held.items()
        }
        lacking = {name: ranges - erased - there for name, there in holding.items()}
        cleared = {name: _without(records, seqs, ranges, erased) for name, records in held.items()}
        # The most complete, and of those one that is clear already.
        keeper = min(held, key=lambda name: (len(lacking[name]), cleared[name] != held[name]), default=None)
        is_needed = any(
            each.status == "confirmed" and (not each.is_suspect or ranges & account.custody.purged)
            for each in pair.values()
        )
        if keeper is None or lacking[keeper]:
            if not is_needed:
                self._drop(account, copy)
                return
            if keeper is None:
                raise ArchiveError(f"{copy.name} is not there. It may be on a disk that is not mounted.")
            if lacking[keeper] & account.custody.purged:
                raise ArchiveError(f"{keeper} has rotted, and rewriting it would destroy what might be mended.")
        known, other, is_clear = pair.get(keeper), objects.twin(keeper), cleared[keeper] == held[keeper]
        # A damaged line stays on the record until it is gone, or its event's erasure would pass this object by.
        kept = holding[keeper] - erased if is_clear else ranges
        if (
            known is None
            or known.status != "confirmed"
            or known.is_suspect
            or (is_clear and other not in pair and other not in held)
        ):
            courier.writer.append(
                [
                    ArchiveConfirmed(
                        target=copy.target, name=keeper, ranges=_still_dirty(kept, ranges & erased, other in held)
                    )
                ],
                expected=account.versions,
            )
        elif not is_clear:
            courier.deliver(account, (copy.target, other), targets, cleared[keeper], holding[keeper] - erased)
        else:
            self._drop(
                account, pair.get(other) or Copy(target=copy.target, name=other, status="failed", ranges=ranges, seq=0)
            )

    def _drop(self, account: Account, copy: Copy) -> None:
        self._courier.drop(account, copy)
        self.targets.add(copy.target)
        self.objects += 1


def _still_dirty(kept: Ranges, erased: Ranges, has_twin: bool) -> list[tuple[int, int]]:
    """While its twin is there, the record has to go on saying that there is work to do."""
    return (kept | erased if has_twin else kept).pairs


def _without(records: Records, seqs: dict[bytes, int], ranges: Ranges, erased: Ranges) -> Records:
    """Damaged lines go too, since no later erasure would look for them. One outside `ranges` is another history's."""
    others = {digest for digest, (seq, _) in records.items() if seq not in ranges} - {objects.DEBRIS}
    kept = {digest: record for digest, record in records.items() if digest in seqs or digest in others}
    return kept | {digest: (seq, objects.ERASED) for digest, seq in seqs.items() if seq in erased}


def _places(copy: Copy) -> list[Place]:
    return [(copy.target, copy.name), (copy.target, objects.twin(copy.name))]


def _pair(account: Account, copy: Copy) -> dict[str, Copy]:
    return {place[1]: known for place in _places(copy) if (known := account.custody.copies.get(place))}
