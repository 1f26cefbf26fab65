"""Taking erased content out of the backups that were made from a log.

A backup stays at its own offset. The parts that held the bodies are written again without them, and its manifest
gets a record of each later erasure, which accounts for them and which a restore applies.
"""

import errno
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from deedlog.archives.holds import Holds
from deedlog.erasure.body_fetcher import BodyFetcher
from deedlog.erasure.selection import Selector
from deedlog.events.codec import BODY_TYPES
from deedlog.events.effect_events import EffectBody
from deedlog.events.errors import (
    BackupDamaged,
    EncryptionKeyError,
    NewerFormat,
    StoreError,
    StoreUnavailable,
    without_advice,
)
from deedlog.events.limits import MAX_SEQ
from deedlog.events.log_events import WHOLE_LOG, HoldBody, HoldPlaced
from deedlog.events.ports import Log
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import Erasure
from deedlog.recovery import backup_format, backups
from deedlog.recovery.backup_format import BackupPart, LaterErasure, Manifest, TenantBackup
from deedlog.recovery.witness import Witness
from deedlog.replay.entries import entries_in
from deedlog.replay.reader import Reader
from deedlog.replay.retention_index import Fetch, RetentionIndex
from deedlog.storage import locations
from deedlog.storage.store import Store

_WAIT_FOR_A_BACKUP_S = 60.0
_WAIT_FOR_A_FIRST_BACKUP_S = 1.0
_NOT_OURS_TO_WRITE = (errno.EACCES, errno.EPERM, errno.EROFS)


class BackupOutcome(Struct):
    """What an erasure did to the backups. `failures` may pass, and leave it unfinished; `beyond_reach` does not."""

    cleared: list[str] = []
    beyond_reach: list[str] = []
    failures: list[str] = []


class _OutOfReach(Exception):
    """Why a backup cannot be rewritten. Its message ends the sentence "The backup in that folder, which …"."""


class BackupEraser:
    """Brings backups up to date with the erasures that the store has applied."""

    def __init__(
        self, store: Store, retention_index: RetentionIndex, fetch: Fetch, witnesses: Sequence[Witness | None]
    ) -> None:
        self._store, self._retention_index, self._fetch, self._witnesses = store, retention_index, fetch, witnesses
        self._log, self._reader = store.log, Reader(store.log)

    def run(self) -> BackupOutcome:
        return self._in_each_folder(self._clear)

    def preview(self, erasure: Erasure, taken: Ranges) -> tuple[BackupOutcome, int]:
        """The backups that an erasure would rewrite, and how many events it would take there besides `taken`."""
        more: set[bytes] = set()  # By their links, since several backups may hold one history.

        def would_rewrite(folder: Path) -> bool:
            _require_folder(folder)
            if (found := self._read(folder)) is None:
                return False
            backup = found[1]
            shared, gone = self._last_shared(backup), backup.contents.erased_later()
            here, elsewhere = taken.between(1, shared), Ranges()
            if shared < backup.newest.head:
                with self._as_log(backup) as log:
                    elsewhere = self._select(backup, log, [erasure], here) - here
                    more.update(entry.link for entry in entries_in(log, elsewhere))
            return bool(here - gone or elsewhere)

        return self._in_each_folder(would_rewrite), len(more)

    def _in_each_folder(self, work: Callable[[Path], bool]) -> BackupOutcome:
        try:
            folders = backups.known_backups(self._log, self._witnesses)
        except StoreError as error:
            return BackupOutcome(failures=[f"The backups could not be listed. {error}"])
        outcome = BackupOutcome()
        for folder in folders:
            try:
                outcome.cleared += [str(folder)] * work(folder)
            except _OutOfReach as reason:
                outcome.beyond_reach.append(f"The backup in {folder}, which {reason}.")
            except (BackupDamaged, EncryptionKeyError, NewerFormat) as error:
                outcome.beyond_reach.append(f"The backup in {folder}, which cannot be read. {error}")
            except OSError as error:
                listed = outcome.beyond_reach if error.errno in _NOT_OURS_TO_WRITE else outcome.failures
                listed.append(f"The backup in {folder} could not be rewritten ({error.strerror}).")
            except StoreError as error:
                outcome.failures.append(f"The backup in {folder} could not be rewritten. {without_advice(error)}")
        return outcome

    def _clear(self, folder: Path) -> bool:
        """Erase from one backup. False if the folder holds no backup of this log."""
        _require_folder(folder)
        with ExitStack() as stack:
            is_first = not (folder / backup_format.MANIFEST_FILE).exists()
            try:
                stack.enter_context(
                    backups.locked_backup(folder, _WAIT_FOR_A_FIRST_BACKUP_S if is_first else _WAIT_FOR_A_BACKUP_S)
                )
            except StoreUnavailable:
                if is_first:  # It may take hours, and takes the erasure in when it meets it.
                    raise _OutOfReach(
                        "is being made just now; `deedlog forget --finish` checks it afterwards"
                    ) from None
                raise
            if not (folder / backup_format.MANIFEST_FILE).exists():
                backups.remove_unlisted_parts(folder)  # What a killed backup has left.
            if (found := self._read(folder)) is None:
                return False
            manifest, backup = found
            shared = self._last_shared(backup)
            new, held = self._records_for(backup, shared)
            if new:
                gone = Ranges(pair for each in new for pair in each.ranges) - backup.contents.erased_later()
                contents = replace(
                    backup.contents,
                    parts=backup_format.without_bodies(folder, backup.contents.parts, gone),
                    erasures=list({each.id: each for each in (*backup.contents.erasures, *new)}.values()),
                )
                manifest = replace(manifest, tenants=manifest.tenants | {backup.tenant: contents})
                backups.publish_manifest(folder, manifest, [], None)  # The new parts have been read back.
            backups.remove_unlisted_parts(folder, manifest)  # Those replaced, and what a killed erasure has left.
        if held:
            names = ", ".join(map(repr, sorted(held)[:20]))
            raise _OutOfReach(
                f"has a hold on {names} that a rollback took from the log. Delete that backup once the hold has ended"
            )
        if shared < backup.newest.head and any(each.scope.startswith("age") for each in new):
            raise _OutOfReach("holds events that a restore took from the log. Forgetting by age leaves those alone")
        return True

    def _read(self, folder: Path) -> tuple[Manifest, TenantBackup] | None:
        """None if the folder holds no backup of this log."""
        if not (folder / backup_format.MANIFEST_FILE).exists():
            if any(folder.iterdir()):
                raise _OutOfReach("has no manifest, and holds files that deedlog cannot rewrite")
            raise _OutOfReach("is empty: it never finished, has been moved or deleted, or is not mounted")
        manifest = backup_format.read_manifest(folder)
        contents = manifest.tenants.get(self._log.tenant)
        if contents is None or contents.secret != self._log.identity.secret.hex():
            return None
        if not self._is_ours(manifest):
            raise _OutOfReach(f"is kept by another copy of this store, at {manifest.source}")
        return manifest, TenantBackup(folder, self._log.tenant, contents)

    def _is_ours(self, found: Manifest) -> bool:
        """Whether this store made the backup. A copy of a store, as in a test, must leave the original's alone."""
        if {found.source, *found.aliases} & set(self._store.names()):
            return True
        # The store has been moved, or lost and restored elsewhere.
        return os.path.isabs(found.source) and not locations.holds_log(
            found.source, self._log.tenant, self._log.identity
        )

    def _records_for(self, backup: TenantBackup, shared: int) -> tuple[list[LaterErasure], set[str]]:
        """The records of the erasures that the backup lacks in whole or part, and the holds that keep others out."""
        known = {each.id: each for each in backup.contents.erasures}
        later = [
            each
            for each in self._retention_index.read().retention.erasures.values()
            if (each.completed_seq or MAX_SEQ) > shared
        ]
        records, held = [], self._lost_holds(backup, later, shared)
        later = [each for each in later if not held.get(each.id)]
        for each in later:
            earlier = Ranges(known[each.id].ranges if each.id in known else ())
            if each.id not in known or each.completed_seq is None or each.ranges.between(1, shared) - earlier:
                records.append(self._record(each, shared, earlier))
        if records and shared < backup.newest.head:
            given = Ranges(pair for each in records for pair in each.ranges)
            with self._as_log(backup) as log:
                found = self._select(backup, log, later, given) - given
            records[-1] = replace(records[-1], ranges=(Ranges(records[-1].ranges) | found).pairs)
        return [each for each in records if each != known.get(each.id)], set().union(*held.values())

    def _lost_holds(self, backup: TenantBackup, erasures: Sequence[Erasure], shared: int) -> dict[str, set[str]]:
        """By erasure, the holds that keep something which it would take, and which only the backup's history knows."""
        if not erasures or shared == backup.newest.head:
            return {}
        lost = (entry for page in backup.pages(None) for entry in page if entry.seq > shared)
        if not any(entry.type == HoldPlaced.TYPE for entry in lost):
            return {}
        # A hold that the log has placed or lifted since is the log's to enforce.
        since = self._reader.stream(self._reader.stream_id("hold", WHOLE_LOG))
        known = {event.body.conversation for event in since if event.seq > shared and isinstance(event.body, HoldBody)}
        with self._as_log(backup) as log:
            holds, found = Holds(Reader(log)), {}
            only_there = {name for name, hold in holds.in_force.items() if hold.seq > shared} - known
            for each in erasures if only_there else ():
                taken = entries_in(log, self._select(backup, log, [each], each.ranges.between(1, shared)))
                found[each.id] = {name for entry in taken for name in holds.on(entry)} & only_there
            return found

    def _record(self, erasure: Erasure, shared: int, earlier: Ranges) -> LaterErasure:
        erased = entries_in(self._log, erasure.ranges.between(shared + 1, MAX_SEQ))
        return LaterErasure(
            id=erasure.id,
            scope=erasure.scope,
            subject=erasure.subject,
            time=erasure.time,
            is_inherited=erasure.is_inherited,
            ranges=(earlier | erasure.ranges.between(1, shared)).pairs,
            effects=sorted({each.stream.hex() for each in erased if issubclass(BODY_TYPES[each.type], EffectBody)}),
        )

    def _last_shared(self, backup: TenantBackup) -> int:
        """The last event that the backup and the log have in common. After a restore, each may go on differently."""
        if self._reader.has_link(backup.newest.head, bytes.fromhex(backup.newest.link)):
            return backup.newest.head

        # Whether a part begins in the shared history is true up to some part, and false from there on.
        def begins_apart(part: BackupPart) -> bool:
            first = next(backup_format.read_part(backup.folder, part))[0]
            return not self._reader.has_link(first.seq, first.link)

        if not (count := bisect_left(backup.contents.parts, True, key=begins_apart)):
            return 0
        part = backup.contents.parts[count - 1]
        own = {entry.link for entry in entries_in(self._log, Ranges([(part.first, part.last)]))}
        pages = backup_format.read_part(backup.folder, part)
        return max(entry.seq for page in pages for entry in page if entry.link in own)

    @contextmanager
    def _as_log(self, backup: TenantBackup) -> Iterator[Log]:
        """A temporary log with the backup's events, since searching needs a log."""
        with closing(locations.open_temporary(backup.tenant, backup.identity)) as scratch:
            for page in backup.pages(None):
                scratch.log.adopt(page)
            yield scratch.log

    def _select(self, backup: TenantBackup, log: Log, erasures: Sequence[Erasure], given: Ranges) -> Ranges:
        """What the erasures have yet to take from a backup of another history, whose events are in `log`."""
        gone = backup.contents.erased_later()  # No event of that history accounts for these.
        everywhere = [replace(each, seq=MAX_SEQ, ranges=Ranges(), planned=Ranges()) for each in erasures]
        fetcher = BodyFetcher(reader := Reader(log), RetentionIndex(log), self._fetch)
        return Selector(reader, fetcher, everywhere, gone | given).scan().ranges - gone


def _require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise _OutOfReach("is not there: it has been moved or deleted, or is on another host")
