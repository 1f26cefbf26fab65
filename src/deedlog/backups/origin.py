"""What one tenant is restored from: a backup, a topic, or a backup and then a topic.

Together they read as a backup would that was taken at the last event relayed: one chain, in which the bodies
that have been erased by then are absent. So erased content is never written to the new store.
"""

from collections.abc import Callable, Iterator
from datetime import datetime

from msgspec.structs import replace

from deedlog.backups.artifact import Artifact, Findings
from deedlog.backups.manifest import Point
from deedlog.events import chain, codec
from deedlog.events.clock import from_us, to_us
from deedlog.events.envelope import FIRST_EPOCH, Entry, Head
from deedlog.events.errors import CorruptLog, InvalidInput, TopicError
from deedlog.events.identity import Identity
from deedlog.events.ports import Log, Relayed
from deedlog.events.ranges import Pairs, Ranges
from deedlog.projections import custody
from deedlog.projections.custody import Custody, Erasure
from deedlog.replay import carrying
from deedlog.replay.reader import Offset, Progress


class Origin:
    """`relayed` is the tenant's last event on `topic`. Either that or the `backup` may be missing."""

    def __init__(
        self, tenant: str, identity: Identity, backup: Artifact | None, topic: Relayed | None, relayed: Head | None
    ) -> None:
        self.tenant, self.identity, self.backup, self.relayed = tenant, identity, backup, relayed
        self.topic = topic if relayed else None
        self.points: list[Point] = backup.contents.points if backup else []
        self.backed_up = backup.newest.head if backup else 0
        self.heads = [Head(at.head, at.epoch, bytes.fromhex(at.link)) for at in self.points[-1:]]
        self.heads += [relayed] if relayed else []
        self.end = max(head.seq for head in self.heads)
        places = (str(backup.folder) if backup else None, self.topic.location if self.topic else None)
        self.label = " and ".join(filter(None, places))
        self.time = backup.newest.time if backup else from_us(0)  # Without a backup: of the last event, once verified.
        self.warnings: list[str] = []
        self._last_from_backup, self._erased = self.backed_up, Ranges()

    def erased_effects(self) -> list[bytes]:
        """The streams of effects that began after the backup, and that an erasure has told it of."""
        later = self.backup.contents.erasures if self.backup else []
        return [bytes.fromhex(stream) for each in later for stream in each.effects]

    def check_offset(self, at: Offset | None) -> None:
        if isinstance(at, int) and at > self.end:
            what = "topic" if self.end > self.backed_up else "backup"
            raise InvalidInput(f"There is no offset {at}: the {what} ends at {self.end}. Nothing was written.")

    def verify(self, progress: Progress | None) -> Findings:
        findings = self.backup.verify(progress) if self.backup else Findings(Custody(), Ranges())
        if self.topic is None:
            return findings
        found = self._survey(progress)
        if gone := (found.absent - found.custody.accounted_for()).between(1, self.backed_up):
            # Purged when the backup was taken, and brought back since. The topic has them.
            self._last_from_backup = gone.pairs[0][0] - 1
            found = self._survey(progress)
        if gone := found.absent - found.custody.accounted_for():
            raise self._damaged(f"lacks the body of event {gone.pairs[0][0]:,}, with no erasure to account for it")
        self._erased = found.custody.erased
        return Findings(found.custody, found.absent | self._erased)

    def load(
        self, log: Log, at: Offset | None, left_out: Callable[[list[Entry]], None], progress: Progress | None
    ) -> Head:
        """Into an empty log, up to the last batch that ends by `at`."""
        is_past = False
        for page in self._pages(progress, lambda _: None):
            if erased := self._erased.between(page[0].seq, page[-1].seq):
                page = [replace(entry, body=None) if entry.seq in erased else entry for entry in page]
            wanted = page if at is None else [] if is_past else _until(page, at)
            if wanted and not log.adopt(wanted):
                raise CorruptLog(f"{self.tenant!r} could not be loaded in order from {self.label}.")
            if is_past := len(wanted) < len(page):
                left_out(page[len(wanted) :])
        log.adopt_guard_counts(self.backup.contents.guards if self.backup else [])
        return log.head()

    def _survey(self, progress: Progress | None) -> Findings:
        state, absent, withheld = Custody(), Pairs(), Pairs()
        for page in self._pages(progress, lambda seqs: withheld.extend(Ranges.of(seqs).pairs)):
            absent += carrying.absent(page).pairs
            kept = [entry for entry in page if entry.type.startswith(("erasure.", "archive."))]
            if lacking := carrying.absent(kept):
                raise self._damaged(f"lacks the body of event {lacking.pairs[0][0]:,}")
            state = custody.evolve(state, map(codec.decode, kept)) if kept else state
            if any(entry.link != head.link for head in self.heads for entry in page if entry.seq == head.seq):
                raise self._other_history()
            self.time = self.time if self.backup else from_us(page[-1].time_us)
        state = self.backup.with_later_erasures(state) if self.backup else state
        return Findings(self._with_early_erasure(state, Ranges(withheld) - state.erased), Ranges(absent))

    def _with_early_erasure(self, state: Custody, ranges: Ranges) -> Custody:
        """A relay that is behind leaves out erased bodies before it gets to the event that accounts for them."""
        if not ranges:
            return state
        self.warnings = ["An erasure was made after the last event relayed, and is only partly applied. Repeat it."]
        name = f"er-{self.heads[-1].link[:8].hex()}"
        erasure = Erasure(id=name, scope="topic", subject="", seq=self.end, ranges=ranges)
        return replace(state, erased=state.erased | ranges, erasures=state.erasures | {name: erasure})

    def _pages(self, progress: Progress | None, on_withheld: Callable[[list[int]], None]) -> Iterator[list[Entry]]:
        if self.backup and not self.topic:
            yield from self.backup.pages(progress)
            return
        start, seq = Head(0, FIRST_EPOCH, self.identity.first_link), 0
        try:
            for page in carrying.whole_batches(self._joined(on_withheld), start, self.end):
                yield page
                seq = page[-1].seq
                if progress:
                    progress(seq, self.end)
        except CorruptLog:
            raise self._damaged(f"has a broken chain or body after event {seq:,}") from None

    def _joined(self, on_withheld: Callable[[list[int]], None]) -> Iterator[list[Entry]]:
        last, link = self._last_from_backup, None
        for page in self.backup.pages(None) if self.backup else ():
            if wanted := [entry for entry in page if entry.seq <= last]:
                link = wanted[-1].link
                yield wanted
        for relayed in self.topic.pages(self.tenant, last) if self.topic and last < self.end else ():
            first = relayed.entries[0]
            if link and first.seq == last + 1 and not chain.follows(link, first):
                raise self._other_history()
            on_withheld(relayed.withheld)
            yield relayed.entries

    def _other_history(self) -> InvalidInput:
        return InvalidInput(
            f"{self.label} hold different histories of {self.tenant!r}. Nothing was written; restore from only "
            "one of them, or from an earlier backup and the topic."
        )

    def _damaged(self, problem: str) -> TopicError:
        return TopicError(f"The copy of {self.tenant!r} in {self.label} {problem}. It was not restored.")


def _until(page: list[Entry], at: Offset) -> list[Entry]:
    time_us, whole = to_us(at) if isinstance(at, datetime) else None, 0
    for count, entry in enumerate(page, 1):
        if entry.seq > at if isinstance(at, int) else entry.time_us > (time_us or 0):
            break
        whole = count if entry.ends_batch else whole
    return page[:whole]
