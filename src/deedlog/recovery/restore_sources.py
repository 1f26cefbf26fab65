"""What a tenant is restored from: a backup, a Kafka topic, or a backup and then a topic.

Together they read like a backup taken at the last event relayed: one chain, in which the bodies that were erased by
then are absent. So erased content is never written to the new store.

A tenant's secret is never on a topic, and its log cannot be restored without it. The secret comes from a backup, or
from a keyring, which is a file that the relay writes.
"""

import os
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from deedlog.events import codec, envelope
from deedlog.events.clock import from_us, to_us
from deedlog.events.envelope import FIRST_EPOCH, Entry, Head, Identity
from deedlog.events.errors import CorruptLog, InvalidInput, NotFound, TopicError
from deedlog.events.ports import Log, Relayed
from deedlog.events.ranges import Pairs, Ranges
from deedlog.projections import retention_state
from deedlog.projections.retention_state import Erasure, RetentionState
from deedlog.recovery import backup_format
from deedlog.recovery.backup_format import BackupContents, RestorePoint, TenantBackup
from deedlog.recovery.keyrings import read_keyring
from deedlog.replay.entries import absent_bodies, whole_batches
from deedlog.replay.reader import Offset, Progress


class RestoreSource:
    """One tenant's events, from a backup, a topic or both. `relayed` is the tenant's last event on the topic."""

    def __init__(
        self, tenant: str, identity: Identity, backup: TenantBackup | None, topic: Relayed | None, relayed: Head | None
    ) -> None:
        self.tenant, self.identity, self.backup, self.relayed = tenant, identity, backup, relayed
        self.topic = topic if relayed else None
        self.points: list[RestorePoint] = backup.contents.points if backup else []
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
        """The streams of effects that began after the backup, and that a later erasure has recorded in it."""
        later = self.backup.contents.erasures if self.backup else []
        return [bytes.fromhex(stream) for each in later for stream in each.effects]

    def check_offset(self, at: Offset | None) -> None:
        if isinstance(at, int) and at > self.end:
            what = "topic" if self.end > self.backed_up else "backup"
            raise InvalidInput(f"There is no offset {at}: the {what} ends at {self.end}. Nothing was written.")

    def verify(self, progress: Progress | None) -> BackupContents:
        """Checks the whole chain, and that every absent body is accounted for. Call it before `load`."""
        contents = self.backup.verify(progress) if self.backup else BackupContents(RetentionState(), Ranges())
        if self.topic is None:
            return contents
        found = self._scan(progress)
        if gone := (found.absent - found.retention.accounted_for()).between(1, self.backed_up):
            # Purged when the backup was taken, and brought back since. The topic has them.
            self._last_from_backup = gone.pairs[0][0] - 1
            found = self._scan(progress)
        if gone := found.absent - found.retention.accounted_for():
            raise self._damaged(f"lacks the body of event {gone.pairs[0][0]:,}, with no erasure to account for it")
        self._erased = found.retention.erased
        return BackupContents(found.retention, found.absent | self._erased)

    def load(
        self, log: Log, at: Offset | None, left_out: Callable[[list[Entry]], None], progress: Progress | None
    ) -> Head:
        """Loads an empty log up to the last batch that ends by `at`, and hands later events to `left_out`."""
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

    def _scan(self, progress: Progress | None) -> BackupContents:
        state, absent, withheld = RetentionState(), Pairs(), Pairs()
        for page in self._pages(progress, lambda seqs: withheld.extend(Ranges.of(seqs).pairs)):
            absent += absent_bodies(page).pairs
            kept = [entry for entry in page if entry.type.startswith(("erasure.", "archive."))]
            if lacking := absent_bodies(kept):
                raise self._damaged(f"lacks the body of event {lacking.pairs[0][0]:,}")
            state = retention_state.evolve(state, map(codec.decode, kept)) if kept else state
            if any(entry.link != head.link for head in self.heads for entry in page if entry.seq == head.seq):
                raise self._other_history()
            self.time = self.time if self.backup else from_us(page[-1].time_us)
        state = self.backup.with_later_erasures(state) if self.backup else state
        return BackupContents(self._with_early_erasure(state, Ranges(withheld) - state.erased), Ranges(absent))

    def _with_early_erasure(self, state: RetentionState, ranges: Ranges) -> RetentionState:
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
            for page in whole_batches(self._backup_then_topic(on_withheld), start, self.end):
                yield page
                seq = page[-1].seq
                if progress:
                    progress(seq, self.end)
        except CorruptLog:
            raise self._damaged(f"has a broken chain or body after event {seq:,}") from None

    def _backup_then_topic(self, on_withheld: Callable[[list[int]], None]) -> Iterator[list[Entry]]:
        last, link = self._last_from_backup, None
        for page in self.backup.pages(None) if self.backup else ():
            if wanted := [entry for entry in page if entry.seq <= last]:
                link = wanted[-1].link
                yield wanted
        for relayed in self.topic.pages(self.tenant, last) if self.topic and last < self.end else ():
            first = relayed.entries[0]
            if link and first.seq == last + 1 and not envelope.follows(link, first):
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


def find_sources(
    folder: Path | None, topic: Relayed | None, secrets: str | os.PathLike[str] | None, tenant: str | None
) -> tuple[list[RestoreSource], str]:
    """Matches the tenants of a backup, a topic and a keyring. Also returns the manifest's digest, or ""."""
    found = backup_format.read_manifest(folder) if folder else None
    backups = (
        {name: TenantBackup(folder, name, each) for name, each in found.tenants.items()} if folder and found else {}
    )
    relayed = topic.heads() if topic else {}
    names = list({**backups, **relayed})
    if not names:
        raise NotFound("Nothing has been relayed to that topic. Nothing was written.")
    if tenant is not None and tenant not in names:
        what = "backup" if topic is None else "backup, with the topic," if folder else "topic"
        raise NotFound(f"The {what} has no tenant {tenant!r:.80}. It has: {', '.join(sorted(names)[:20])}.")
    sources, names = [], names if tenant is None else [tenant]
    identities = read_keyring(secrets) if secrets is not None and set(names) - backups.keys() else {}
    for name in names:
        backup, at = backups.get(name), relayed.get(name)
        identity = backup.identity if backup else identities.get(relayed[name].log_id)
        if identity is None:
            raise InvalidInput(
                f"The secret of {name!r} is not on the topic, and no backup or keyring that was given has it. Nothing "
                "was written; give the relay's --keyring, or restore the other tenants one by one with --tenant."
            )
        if at and at.log_id != identity.log_id:
            raise InvalidInput(f"The backup and the topic hold different logs of {name!r}. Nothing was written.")
        sources.append(source := RestoreSource(name, identity, backup, topic, at.head if at else None))
        source.warnings += ["The topic holds nothing of this tenant."] * bool(topic and not at)
    return sources, found.digest if found else ""


def _until(page: list[Entry], at: Offset) -> list[Entry]:
    time_us, whole = to_us(at) if isinstance(at, datetime) else None, 0
    for count, entry in enumerate(page, 1):
        if entry.seq > at if isinstance(at, int) else entry.time_us > (time_us or 0):
            break
        whole = count if entry.ends_batch else whole
    return page[:whole]
