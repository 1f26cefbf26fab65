"""Restoring a backup. The log is built aside, with its new epoch and later erasures, and swapped in whole."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from datetime import datetime

from msgspec import Struct

from deedlog.archives.shelves import TargetLocation
from deedlog.backups import manifest
from deedlog.backups.artifact import Artifact, Findings
from deedlog.erasure import inheriting
from deedlog.events.clock import from_us, to_us
from deedlog.events.custody import BodiesPurged, StoreRestored, WitnessRetired
from deedlog.events.envelope import FIRST_EPOCH, Head
from deedlog.events.errors import CorruptLog, ErasureUnfinished, InvalidInput, NotAStore, NotFound, StoreNotFound
from deedlog.events.limits import check_count
from deedlog.events.ports import Log
from deedlog.memory import opening
from deedlog.memory.backing_up import Folder, backup_folder
from deedlog.memory.parts import Parts
from deedlog.projections.custody import Custody
from deedlog.recovery.lost import Lost
from deedlog.recovery.witness import Charter, Witness
from deedlog.replay import carrying
from deedlog.replay.ledger import Ledger
from deedlog.replay.reader import Offset, Progress, Reader
from deedlog.stores import opening as stores
from deedlog.stores.opening import IN_MEMORY, Location


class Restored(Struct, frozen=True, kw_only=True):
    """`offset` is the last event taken from the backup. `lost_seq` is how far the log is known to have got.

    `erasures` counts the later ones that were applied again. Without `knows_erasures` there may be more.
    With `is_witnessed`, only the effects that the witness saw start are held.
    """

    tenant: str
    offset: int
    head: int
    epoch: int
    backup_time: datetime
    restore_point: str | None
    lost_seq: int | None
    erasures: int
    knows_erasures: bool
    is_witnessed: bool
    pending: list[str]
    warnings: list[str]


class _Replaced(Struct, frozen=True):
    """The log that is there now. `head` is None if it cannot be read, and `log` if it is of no use."""

    head: Head | None
    log: Log | None = None


def restore(
    source: Folder,
    store: Location,
    tenant: str | None = None,
    *,
    at: int | datetime | None = None,
    replace: bool = False,
    witness: Location | None = None,
    archives: Iterable[TargetLocation] = (),
    clock: Callable[[], datetime] | None = None,
    progress: Progress | None = None,
) -> list[Restored]:
    """Restore one tenant of a backup, or all, whole or up to the last batch that ends by `at`.

    Nothing is written unless the whole backup is sound. A log that holds events is replaced only with `replace`.
    """
    if store == IN_MEMORY:
        raise InvalidInput("A backup is restored to a folder or a postgresql:// URL, not ':memory:'.")
    folder = backup_folder(source, os.fspath(store))
    found, at = manifest.read(folder), at if at is None or isinstance(at, datetime) else check_count(at, "An offset")
    if tenant is not None and tenant not in found.tenants:
        raise NotFound(f"The backup has no tenant {tenant!r:.80}. It has: {', '.join(sorted(found.tenants)[:20])}.")
    artifacts = [Artifact(folder, name, each) for name, each in found.tenants.items() if tenant in (None, name)]
    if isinstance(at, int) and len(artifacts) > 1:
        raise InvalidInput("Each tenant has its own sequence numbers. Nothing was written; name one, or give a time.")
    jobs = [_Restore(each, found.digest, store, replace, witness, list(archives), clock) for each in artifacts]
    checked = [(job, job.check(at, progress)) for job in jobs]
    return [job.run(findings, at, progress) for job, findings in checked]


class _Restore:
    def __init__(
        self,
        artifact: Artifact,
        digest: str,
        store: Location,
        may_replace: bool,
        witness: Location | None,
        archives: list[TargetLocation],
        clock: Callable[[], datetime] | None,
    ) -> None:
        self._artifact, self._digest, self._tenant = artifact, digest, artifact.tenant
        self._store, self._may_replace, self._witness, self._archives = store, may_replace, witness, archives
        self._clock = None if clock is None else lambda: to_us(clock())

    def check(self, at: Offset | None, progress: Progress | None) -> Findings:
        self._artifact.check_offset(at)
        with ExitStack() as stack:
            self._open_replaced(stack)
            self._open_witness(stack)
        return self._artifact.verify(progress)

    def run(self, findings: Findings, at: Offset | None, progress: Progress | None) -> Restored:
        with stores.stage(self._store, self._tenant, self._artifact.identity, self._clock) as staging:
            lost = Lost()
            kept = self._artifact.load(staging.store.log, at, lost.read, progress)
            parts = opening.assemble(staging.store, may_write=True, archives=self._archives)
            with ExitStack() as stack:
                replaced, (witness, charter) = self._open_replaced(stack), self._open_witness(stack)
                histories = [(findings.custody, kept.seq), *_history_of(replaced.log, parts.reader, lost)]
                record = self._record(
                    parts, kept, replaced, lost, witness, charter, knows_erasures=len(histories) > 1 or bool(charter)
                )
                erasures = _inherit(parts, findings, histories, witness if charter else None, progress)
                parts.eraser.fence(sorted(lost.fenced))
                erasures += bool(parts.eraser.learn_from_archives(progress))
            staging.swap_in(replaced.head)
        head, pending = self._finish(progress)
        return Restored(
            tenant=self._tenant,
            offset=kept.seq,
            head=head.seq,
            epoch=head.epoch,
            backup_time=record.backup_time,
            restore_point=record.restore_point,
            lost_seq=record.lost_seq,
            erasures=erasures,
            knows_erasures=record.knows_erasures,
            is_witnessed=record.witness is not None,
            pending=pending,
            warnings=[f"The witness {witness.label} is missing, empty or retired, and was not used."]
            if witness and not charter
            else [],
        )

    def _record(
        self,
        parts: Parts,
        kept: Head,
        replaced: _Replaced,
        lost: Lost,
        witness: Witness | None,
        charter: Charter | None,
        *,
        knows_erasures: bool,
    ) -> StoreRestored:
        newest, reader = self._artifact.newest, parts.reader
        others = [
            Head(newest.head, newest.epoch, bytes.fromhex(newest.link)),
            *filter(None, [replaced.head if replaced.log else None, witness.head() if witness else None]),
        ]
        point = next((each for each in reversed(self._artifact.contents.points) if each.head == kept.seq), None)
        last = reader.envelope(kept.seq)
        # A log that names a witness performs no effect without it, so that one has seen them all.
        attached = voucher = parts.vigil.recovery().witness
        if witness and charter and attached in (None, charter.id):
            voucher = charter.id if charter.is_complete and lost.was_seen_by(witness) else None
        record = StoreRestored(
            source=str(self._artifact.folder),
            manifest=self._digest,
            backup_time=(point or newest).time,
            restore_point=point.restore_point if point else None,
            lost_seq=max((each.seq for each in others if not reader.has_link(each.seq, each.link)), default=None),
            lost_after=point.time if point else from_us(last.time_us) if last else None,
            witness=None if lost.has_retired_a_witness else voucher,
            lost_attempts=tuple(sorted(stream.hex() for stream in lost.begun)),
            knows_erasures=knows_erasures,
        )
        reader.log.begin_epoch(parts.writer.prepare([record], None, None), max(each.epoch for each in others) + 1)
        if attached and lost.has_retired_a_witness:
            parts.writer.append([WitnessRetired(by="restore", reason="It was retired in the part that was lost.")])
        return record

    def _finish(self, progress: Progress | None) -> tuple[Head, list[str]]:
        """The witness is only read, so that trying out a backup in a scratch place cannot disturb the live store."""
        with closing(stores.open_store(self._store, self._tenant, "write", self._clock)) as store:
            parts, pending = opening.assemble(store, may_write=True, archives=self._archives), list[str]()
            try:
                parts.eraser.finish(progress, tells_witness=False)
            except ErasureUnfinished as error:
                pending = error.receipt.pending
            return parts.reader.head(), pending

    def _open_replaced(self, stack: ExitStack) -> _Replaced:
        try:
            store = stack.enter_context(closing(stores.open_store(self._store, self._tenant, "read")))
            found = _Replaced(store.log.head(), store.log)
        except StoreNotFound:
            return _Replaced(Head(0, FIRST_EPOCH, b""))
        except (CorruptLog, NotAStore):
            if self._tenant not in stores.tenants(self._store):
                raise
            found = _Replaced(None)
        if not self._may_replace and (found.head is None or found.head.seq):
            what = "a damaged log" if found.head is None else f"{found.head.seq:,} events"
            raise InvalidInput(
                f"The store already holds {what} of {self._tenant!r}. Nothing was written; restore to a new place, "
                "or say --replace."
            )
        return (
            found
            if found.log and found.log.identity.log_id == self._artifact.identity.log_id
            else _Replaced(found.head)
        )

    def _open_witness(self, stack: ExitStack) -> tuple[Witness | None, Charter | None]:
        if (witness := opening.open_witness(self._witness, self._tenant, self._store)) is None:
            return None, None
        charter = stack.enter_context(closing(witness)).charter()
        if charter and charter.log_id != self._artifact.identity.log_id:
            raise InvalidInput(f"The witness {witness.label} is not of the log in this backup. Nothing was written.")
        return witness, None if charter and charter.is_retired else charter


def _history_of(log: Log | None, restored: Reader, lost: Lost) -> list[tuple[Custody, int]]:
    """Its account of erasures and archives, with the last event that it shares. Nothing, if it cannot say."""
    try:
        if log is None or (end := log.head().seq) < 1:
            return []
        other, low, high = Reader(log), 0, min(end, restored.head().seq)
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if restored.has_link(middle, other.head_at(middle).link) else (low, middle - 1)
        for page in carrying.pages(log, low, end):
            lost.read(page)
        return [(Ledger(log).read().custody, low)]
    except CorruptLog:
        return []


def _inherit(
    parts: Parts,
    findings: Findings,
    histories: list[tuple[Custody, int]],
    witness: Witness | None,
    progress: Progress | None,
) -> int:
    lessons, kept = [], histories[0][1]
    for other, shared in histories:
        if learnt := list(inheriting.archives(parts.ledger.read().custody, other, shared)):
            parts.writer.append(learnt)
        lessons += inheriting.from_custody(other, shared)
    own = parts.ledger.read().custody
    # The backup lacks bodies that were purged after the offset.
    if purged := findings.absent.between(1, kept) - findings.custody.erased - own.purged:
        parts.writer.append([BodiesPurged(ranges=purged.pairs)])
    lessons += inheriting.from_witness(witness, parts.reader, own) if witness else ()
    return inheriting.learn(parts.eraser, parts.ledger, lessons, progress)
