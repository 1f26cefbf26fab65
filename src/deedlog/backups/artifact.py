"""One tenant of a backup, read from its files and checked as it is read."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from deedlog.backups import parts
from deedlog.backups.manifest import Contents
from deedlog.events import codec
from deedlog.events.envelope import FIRST_EPOCH, Entry, Head
from deedlog.events.errors import BackupDamaged, CorruptLog
from deedlog.events.guards import GuardCount, is_mark
from deedlog.events.identity import Identity
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ranges import Pairs, Ranges
from deedlog.projections import custody
from deedlog.projections.custody import Custody, Erasure
from deedlog.replay import carrying, relay_marks
from deedlog.replay.reader import Progress


class Findings(Struct, frozen=True):
    """Of a sound backup. `absent` are the bodies that it lacks, and `custody` accounts for them."""

    custody: Custody
    absent: Ranges


class Artifact:
    def __init__(self, folder: Path, tenant: str, contents: Contents) -> None:
        self.folder, self.tenant, self.contents = folder, tenant, contents
        self.identity = Identity(bytes.fromhex(contents.secret))
        self.newest = contents.points[-1]

    def verify(self, progress: Progress | None = None) -> Findings:
        """Every file, link and body, and every head that the manifest claims. Raises BackupDamaged."""
        state, absent = Custody(), Pairs()
        unmet = {(point.head, point.epoch, point.link) for point in self.contents.points}
        unmet -= {(0, FIRST_EPOCH, self.identity.first_link.hex())}
        heads, end = {head for head, _, _ in unmet}, 0
        for page in self.pages(progress):
            absent += carrying.absent(page).pairs
            if kept := [codec.decode(entry) for entry in page if entry.type.startswith(("erasure.", "archive."))]:
                state = custody.evolve(state, kept)
            unmet -= {(entry.seq, entry.epoch, entry.link.hex()) for entry in page if entry.seq in heads}
            end = page[-1].seq
        if unmet or end != self.newest.head:
            raise self._damaged("does not hold the heads that its manifest names")
        state = self.with_later_erasures(state)
        if gone := Ranges(absent) - state.accounted_for():
            raise self._damaged(
                f"lacks the body of event {gone.pairs[0][0]}, with no erasure or archive to account for it"
            )
        times = [*(each.time for each in self.contents.points), *(each.time for each in self.contents.erasures)]
        if not all([*map(_is_count, self.contents.guards), *map(_is_time, times)]):
            raise self._damaged("has a count or a time in its manifest that no store could hold")
        return Findings(state, Ranges(absent))

    def with_later_erasures(self, state: Custody) -> Custody:
        """Adds those that reached the backup after it was made, as if they had been asked for at its end."""
        erasures = dict(state.erasures)
        for each in self.contents.erasures:
            known = erasures.get(each.id) or Erasure(
                id=each.id,
                scope=each.scope,
                subject=each.subject,
                seq=self.newest.head + 1,
                time=each.time,
                is_inherited=each.is_inherited,
            )
            erasures[each.id] = replace(known, ranges=known.ranges | Ranges(each.ranges))
        return replace(state, erasures=erasures, erased=state.erased | self.contents.erased_later())

    def pages(self, progress: Progress | None) -> Iterator[list[Entry]]:
        stored = (page for part in self.contents.parts for page in parts.read(self.folder, part))
        start, seq = Head(0, FIRST_EPOCH, self.identity.first_link), 0
        try:
            for page in carrying.whole_batches(stored, start, self.newest.head):
                yield page
                seq = page[-1].seq
                if progress:
                    progress(seq, self.newest.head)
        except CorruptLog:
            raise self._damaged(f"has a broken chain or body after event {seq:,}") from None

    def _damaged(self, problem: str) -> BackupDamaged:
        return BackupDamaged(f"The backup of {self.tenant!r} in {self.folder} {problem}.")


def _is_count(count: GuardCount) -> bool:
    if is_mark(count.guard):
        is_named = count.guard.isascii() and count.guard.isprintable()
    else:
        is_named = count.guard.isidentifier()
    least = relay_marks.STOPPED if is_mark(count.guard) else 0
    numbers_fit = 0 <= count.count <= MAX_SEQ and count.last_seq is not None and least <= count.last_seq <= MAX_SEQ
    return numbers_fit and is_named and _is_time(count.last_time)


def _is_time(moment: datetime | None) -> bool:
    return moment is not None and moment.tzinfo is not None and not moment.utcoffset()
