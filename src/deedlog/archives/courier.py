"""Writing and dropping objects, each under a claim in the log.

The claim comes first, so whatever a killed process has left in an archive is known, and an erasure can find it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from deedlog.archives import objects
from deedlog.archives.objects import Records
from deedlog.archives.shelves import Shelves
from deedlog.events import custody
from deedlog.events.clock import later
from deedlog.events.errors import ArchiveError, VersionConflict
from deedlog.events.guards import Guard
from deedlog.events.limits import MAX_NOTE_CHARS
from deedlog.events.ports import ArchiveTarget, Presence
from deedlog.events.ranges import Ranges
from deedlog.projections.custody import Copy, Place
from deedlog.replay.ledger import Account, Ledger
from deedlog.replay.reader import Reader
from deedlog.writer.writer import Writer, retrying

# Longer than a target's time-outs and retries together. It matters only for a claim made on another host.
_LEASE = timedelta(minutes=30)


class Courier:
    """Each method that takes an account raises VersionConflict, having done nothing, if that is out of date."""

    def __init__(self, reader: Reader, writer: Writer, ledger: Ledger, shelves: Shelves, presence: Presence) -> None:
        self.reader, self.writer, self.ledger, self.shelves = reader, writer, ledger, shelves
        self._presence = presence

    def deliver(
        self, account: Account, place: Place, targets: Sequence[ArchiveTarget], records: Records, ranges: Ranges
    ) -> bool:
        """False if an erasure came between, and the object was taken away again."""
        name, data = place[1], objects.encode(records)
        with self._claim(account, place, ranges) as claim:
            try:
                for target in targets:
                    target.put(name, data)
                    _compare(target, name, target.get(name), records)
            except ArchiveError as error:
                self._fail_claim(place, claim, error)
                with suppress(ArchiveError, VersionConflict):  # The next run tries again.
                    self._drop_failed(place)
                raise
            if retrying(lambda: self._confirm(place, claim, ranges)):
                return True
            self._fail_claim(place, claim, ArchiveError("Some of its bodies were erased meanwhile."))
        retrying(lambda: self._drop_failed(place, ranges))
        return False

    def drop(self, account: Account, copy: Copy) -> None:
        place = (copy.target, copy.name)
        with self._claim(account, place, copy.ranges, to_drop=True) as claim:
            try:
                self._delete(copy)
            except ArchiveError as error:
                self._fail_claim(place, claim, error)
                raise
            self._end_claim(place, claim, custody.ArchiveDropped(target=copy.target, name=copy.name))

    def is_claimed(self, copy: Copy) -> bool:
        """Whether someone may be at work on it now."""
        if copy.status != "requested" or (liveness := self._presence.liveness(copy.presence)) == "gone":
            return False
        return liveness == "alive" or (copy.lease_until is not None and self.reader.now() < copy.lease_until)

    def note_failure(self, place: Place, error: ArchiveError) -> None:
        seq = self.writer.append([_failed(place, error)]).seq
        self.writer.count(Guard.ARCHIVE_REFUSED, seq)

    @contextmanager
    def _claim(self, account: Account, place: Place, ranges: Ranges, *, to_drop: bool = False) -> Iterator[int]:
        earlier = account.custody.copies.get(place)
        with self._presence.hold() as token:
            request = custody.ArchiveRequested(
                target=place[0],
                name=place[1],
                ranges=ranges.pairs,
                lease_until=later(self.reader.now(), _LEASE),
                presence=token,
                to_drop=to_drop,
            )
            try:
                claim = self.writer.append([request], expected=account.versions).seq
                self._presence.forget(earlier.presence if earlier else None)
                yield claim
            except (ArchiveError, VersionConflict):
                self._presence.forget(token)
                raise
            # After any other error the claim is still open, and the unlocked file proves it abandoned.
            self._presence.forget(token)

    def _confirm(self, place: Place, claim: int, ranges: Ranges) -> bool:
        account = self.ledger.read()
        if not _holds(account, place, claim) or ranges & account.custody.erased:
            return False
        confirmed = custody.ArchiveConfirmed(target=place[0], name=place[1], ranges=ranges.pairs)
        self.writer.append([confirmed], expected=account.versions)
        return True

    def _fail_claim(self, place: Place, claim: int, error: ArchiveError) -> None:
        if seq := self._end_claim(place, claim, _failed(place, error)):
            self.writer.count(Guard.ARCHIVE_REFUSED, seq)

    def _end_claim(self, place: Place, claim: int, ending: custody.CopyBody) -> int | None:
        def once() -> int | None:
            account = self.ledger.read()
            return (
                self.writer.append([ending], expected=account.versions).seq if _holds(account, place, claim) else None
            )

        return retrying(once)

    def _drop_failed(self, place: Place, ranges: Ranges | None = None) -> None:
        """With `ranges`, also one that was given up for lost and dropped while we were still writing it."""
        account = self.ledger.read()
        unrecorded = ranges and Copy(target=place[0], name=place[1], status="failed", ranges=ranges, seq=0)
        if (copy := account.custody.copies.get(place) or unrecorded) and copy.status == "failed":
            self.drop(account, copy)

    def _delete(self, copy: Copy) -> None:
        failures, is_found = [], False
        for target in self.shelves.places_of(copy):
            try:
                if isinstance(target, ArchiveError):
                    raise target
                # A place that it may have moved to is only touched if it is there.
                if target.location == copy.target or target.get(copy.name) is not None:
                    target.delete(copy.name)
                    if target.get(copy.name) is not None:
                        raise ArchiveError(f"{target.location} still has {copy.name}, which it reported as deleted.")
                    is_found = True
            except ArchiveError as error:
                failures.append((error, not isinstance(target, ArchiveError) and target.location != copy.target))
        for failure, is_elsewhere in failures:
            if is_elsewhere or not is_found:
                raise failure


def _holds(account: Account, place: Place, claim: int) -> bool:
    copy = account.custody.copies.get(place)
    return copy is not None and (copy.status, copy.seq) == ("requested", claim)


def _failed(place: Place, error: ArchiveError) -> custody.ArchiveFailed:
    return custody.ArchiveFailed(target=place[0], name=place[1], error=str(error)[:MAX_NOTE_CHARS])


def _compare(target: ArchiveTarget, name: str, data: bytes | None, sent: Records) -> None:
    if data is None:
        raise ArchiveError(f"{target.location} reported success, but stored nothing under {name}.")
    found = objects.decode(data)
    if lacking := [seq for digest, (seq, _) in sent.items() if digest not in found]:
        raise ArchiveError(
            f"{target.location} gave back a partial or altered copy of {name}: {len(lacking):,} of its {len(sent):,} "
            f"bodies are missing or changed, the first being that of event {lacking[0]}."
        )
    if data != objects.encode(sent):
        raise ArchiveError(f"{target.location} gave back an altered copy of {name}.")
