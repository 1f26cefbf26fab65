"""Taking erased bodies out of archives.

An object is never changed in place. What is left of it is written under its twin's name and confirmed, and
only then is it dropped. Every step is a claim on an account that is up to date, so two erasers cannot cross.
"""

import time
from contextlib import suppress

from deedlog.archives import objects
from deedlog.archives.courier import Courier
from deedlog.events.custody import ArchiveConfirmed
from deedlog.events.errors import ArchiveError, VersionConflict
from deedlog.events.ranges import Ranges
from deedlog.projections.custody import Copy, Place
from deedlog.replay import carrying
from deedlog.replay.ledger import Account

_WAIT_FOR_ARCHIVERS_S = 10.0


class Rewriter:
    """Afterwards `failures` says which objects may still hold erased content, and `targets` which were changed."""

    def __init__(self, courier: Courier, erased: Ranges) -> None:
        self.failures: dict[Place, str] = {}
        self.targets: set[str] = set()
        self.objects = 0
        self._courier, self._erased = courier, erased
        self._vanished: set[Place] = set()

    def run(self) -> None:
        deadline = time.monotonic() + _WAIT_FOR_ARCHIVERS_S
        while dirty := self._dirty(account := self._courier.ledger.read()):
            if (copy := next((each for each in dirty if not self._is_busy(account, each)), None)) is not None:
                try:
                    with suppress(VersionConflict):
                        self._step(account, copy)
                except ArchiveError as error:
                    places = ((copy.target, copy.name), (copy.target, objects.twin(copy.name)))
                    self.failures |= dict.fromkeys(places, f"The archive {copy.target} was not cleared. {error}")
            elif time.monotonic() < deadline:
                time.sleep(0.05)
            else:
                self.failures |= {(c.target, c.name): f"An archiver is still writing to {c.target}." for c in dirty}

    def _dirty(self, account: Account) -> list[Copy]:
        custody, passed = account.custody, self.failures.keys() | self._vanished
        return [copy for place, copy in custody.copies.items() if place not in passed and copy.ranges & self._erased]

    def _is_busy(self, account: Account, copy: Copy) -> bool:
        return any(self._courier.is_claimed(each) for each in (copy, _twin(account, copy)) if each)

    def _step(self, account: Account, copy: Copy) -> None:
        twin = _twin(account, copy)
        is_superseded = twin is not None and twin.status == "confirmed" and twin.seq > copy.seq
        if copy.status != "confirmed" or is_superseded:
            self._drop(account, copy)
        elif twin is not None:
            self._drop(account, twin)  # What an interrupted rewriting has left.
        else:
            self._rewrite(account, copy)

    def _rewrite(self, account: Account, copy: Copy) -> None:
        courier, custody = self._courier, account.custody
        if (found := courier.shelves.find(copy)) is None:
            if courier.ledger.read().links == account.links:
                self._vanished.add((copy.target, copy.name))  # Nothing is there to erase. An audit reports it.
            return
        target, name, records = found
        entries = list(carrying.entries_in(courier.reader.bare, copy.ranges))
        lost = Ranges.of(entry.seq for entry in entries if entry.body_digest not in records) - custody.erased
        if lost & custody.purged:
            raise ArchiveError(f"{copy.name} has rotted, and rewriting it would destroy what might be mended.")
        if name != copy.name:
            # This log was restored from before the object was last rewritten.
            held = Ranges.of(entry.seq for entry in entries if entry.body_digest in records)
            courier.writer.append(
                [ArchiveConfirmed(target=copy.target, name=name, ranges=held.pairs)], expected=account.versions
            )
            return
        for entry in entries:
            if entry.seq in custody.erased:
                records.pop(entry.body_digest, None)
        if lost:
            # A damaged line may be an erased one, so only what the chain vouches for is kept.
            records = {
                entry.body_digest: records[entry.body_digest] for entry in entries if entry.body_digest in records
            }
        if records:
            kept = copy.ranges - custody.erased - lost
            courier.deliver(account, (copy.target, objects.twin(name)), target, records, kept)
        else:
            self._drop(account, copy)

    def _drop(self, account: Account, copy: Copy) -> None:
        self._courier.drop(account, copy)
        self.targets.add(copy.target)
        self.objects += 1


def _twin(account: Account, copy: Copy) -> Copy | None:
    return account.custody.copies.get((copy.target, objects.twin(copy.name)))
