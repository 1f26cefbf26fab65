"""The log that a restore replaces: reading the part that the restore loses, and keeping a copy of the whole.

The lost part may record effects, denials, erasures, revoked tokens, removed guests and legal holds. Whatever can still
be read of those is carried over, so that a restore does not allow again what had been done or forbidden.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, closing, nullcontext, suppress
from pathlib import Path

from msgspec import Struct, field

from deedlog.events import bodies, codec, effect_events, log_events
from deedlog.events.bodies import Body
from deedlog.events.clock import from_us
from deedlog.events.envelope import FIRST_EPOCH, Entry, Head
from deedlog.events.errors import BackupDamaged, CorruptLog, InvalidInput, NotAStore, StoreError, StoreNotFound
from deedlog.events.log_events import ConversationShared, HoldPlaced, TokenRevoked
from deedlog.events.ports import Log
from deedlog.projections.effect_state import approval_id
from deedlog.projections.retention_state import RetentionState
from deedlog.recovery import backups
from deedlog.recovery.lost_effects import denial_id
from deedlog.recovery.witness import Witness
from deedlog.replay import streams
from deedlog.replay.entries import entry_pages
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import RetentionIndex
from deedlog.storage import encryption, locations
from deedlog.storage.files import make_folder, state_folder, sync_folder
from deedlog.storage.locations import Location
from deedlog.storage.store import Staging, Store


class LostEvents(Struct):
    """A summary of the events that a restore leaves out, as far as they can still be read.

    `attempts` has the newest attempt in each effect's stream, and `begun` every effect that may have happened.
    """

    attempts: dict[bytes, Entry] = {}
    begun: set[bytes] = field(default_factory=set)
    erased_streams: set[bytes] = field(default_factory=set)
    has_retired_a_witness: bool = False
    digests: dict[str, str] = {}  # By approval.
    denials: list[tuple[bytes, effect_events.ApprovalDenied]] = []
    restrictions: dict[object, bodies.Body] = {}  # The newest event about each token, guest and hold.
    earlier_denials: set[str] = field(default_factory=set)

    def read(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.type == effect_events.AttemptStarted.TYPE:
                self.attempts[entry.stream] = entry
            if entry.type in (
                effect_events.AttemptStarted.TYPE,
                effect_events.ReceiptFound.TYPE,
                effect_events.EffectSettled.TYPE,
            ):
                self.begun.add(entry.stream)
            elif entry.type == log_events.StreamErased.TYPE:
                self.erased_streams.add(entry.stream)
            elif entry.type == log_events.WitnessRetired.TYPE:
                self.has_retired_a_witness = True
            elif entry.type == log_events.StoreRestored.TYPE:
                if isinstance(restored := codec.decode(entry).body, log_events.StoreRestored):
                    self.begun.update(map(bytes.fromhex, restored.lost_attempts))
                    self.earlier_denials.update(restored.lost_denials)
            elif entry.type.startswith(("token.", "sharing.", "hold.")) and entry.body is not None:
                rule = codec.decode(entry).body
                about = (rule.user if entry.type.startswith("sharing.") else None, getattr(rule, "conversation", None))
                self.restrictions[entry.stream, getattr(rule, "token", about)] = rule
            elif entry.type in (effect_events.ApprovalRequested.TYPE, effect_events.ApprovalDenied.TYPE):
                if isinstance(body := (event := codec.decode(entry)).body, effect_events.ApprovalRequested):
                    self.digests[approval_id(event)] = body.digest
                elif isinstance(body, effect_events.ApprovalDenied):
                    self.denials.append((entry.stream, body))

    def denied(self, restored: Reader) -> dict[bytes, effect_events.ApprovalDenied | None]:
        """The lost denials by their ids, each with its event where that could be read."""
        found: dict[bytes, effect_events.ApprovalDenied | None] = dict.fromkeys(
            map(bytes.fromhex, self.earlier_denials)
        )
        for stream, denial in self.denials:
            requests = (
                each
                for each in Reader(restored.bare).stream(stream)
                if isinstance(each.body, effect_events.ApprovalRequested)
            )
            kept = {approval_id(each): getattr(each.body, "digest", "") for each in requests}
            if digest := kept.get(denial.approval_id) or self.digests.get(denial.approval_id):
                found[denial_id(stream, digest)] = denial
        return found

    def was_seen_by(self, witness: Witness) -> bool:
        """Whether the witness has every lost attempt. It does not if it was itself rolled back, or was retired."""
        attempt_records = ((witness.attempt_record(stream), entry) for stream, entry in self.attempts.items())
        return all(
            seen and (seen.head.epoch, seen.head.seq) >= (entry.epoch, entry.seq) for seen, entry in attempt_records
        )


class ReplacedLog(Struct, frozen=True):
    """The log that is in the store before the restore.

    `head` is None if the log cannot be read. `log` is None too if it is another log than the one that is restored.
    `store` is set whenever the store opens.
    """

    head: Head | None
    log: Log | None = None
    store: Store | None = None


def open_replaced(stack: ExitStack, location: Location, tenant: str, log_id: bytes, may_replace: bool) -> ReplacedLog:
    """Opens the log that is in the store now. Unless `may_replace`, raises if it has events or is damaged."""
    try:
        store = stack.enter_context(closing(locations.open_store(location, tenant, "read")))
        found = ReplacedLog(store.log.head(), store.log, store)
    except StoreNotFound:
        if not locations.has_orphaned_wal(location, tenant):
            return ReplacedLog(Head(0, FIRST_EPOCH, b""))
        found = ReplacedLog(None)
    except (CorruptLog, NotAStore):
        if tenant not in locations.tenants(location):
            raise
        found = ReplacedLog(None)
    if not may_replace and (found.head is None or found.head.seq):
        what = "a damaged log" if found.head is None else f"{found.head.seq:,} events"
        raise InvalidInput(
            f"The store already holds {what} of {tenant!r}. Nothing was written; restore to a new place, "
            "or say --replace."
        )
    return found if found.log and found.log.identity.log_id == log_id else ReplacedLog(found.head, None, found.store)


def read_lost_part(log: Log | None, restored: Reader, lost: LostEvents) -> list[tuple[RetentionState, int]]:
    """Reads into `lost` the events of `log` that the restored log lacks.

    Returns `log`'s retention state with the last event that the two logs share, or nothing if `log` cannot be read.
    """
    try:
        if log is None or (end := log.head().seq) < 1:
            return []
        other, low, high = Reader(log), 0, min(end, restored.head().seq)
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if restored.has_link(middle, other.head_at(middle).link) else (low, middle - 1)
        for page in entry_pages(log, low, end):
            lost.read(page)
        return [(RetentionIndex(log).read().retention, low)]
    except CorruptLog:
        return []


class ReplacedCopy(Struct, frozen=True):
    """Where the replaced log was saved. Unless `is_backup`, the folder has the damaged log's raw files or rows."""

    folder: Path
    is_backup: bool


def save_copy(
    tenant: str, old: Store | None, staging: Staging, backup: Path | None, progress: Progress | None
) -> ReplacedCopy:
    """Saves the replaced log as a backup of its own, or as it is if it cannot be read.

    `old` is None if the replaced log cannot be opened, and `backup` is the folder that is being restored.
    """
    folder = _new_folder(backup, staging.address, tenant, staging.store.log.now_us())
    try:
        if old is not None:
            with suppress(CorruptLog, NotAStore, BackupDamaged):
                backups.register_backup(old.log, None, folder)  # In case the restore is killed, and the old log stays.
                backups.write_backup(
                    folder, [lambda: nullcontext(old)], full=True, restore_point=None, progress=progress
                )
                return ReplacedCopy(folder, is_backup=True)
        if encryption.environment_key():
            # The raw copy is not encrypted, so it must not lie among backups that are.
            discard_copy(ReplacedCopy(folder, is_backup=False), old)
            folder = _new_folder(None, staging.address, tenant, staging.store.log.now_us())
        staging.copy_old_log(folder)
        sync_folder(folder)
    except (OSError, StoreError) as error:
        discard_copy(ReplacedCopy(folder, is_backup=False), old)
        raise StoreError(
            f"The log to be replaced could not be saved in {folder}, and was left as it is. {error}"
        ) from error
    return ReplacedCopy(folder, is_backup=False)


def discard_copy(copy: ReplacedCopy, old: Store | None) -> None:
    """Deletes the saved copy. Call it only when the old log has certainly stayed in place."""
    shutil.rmtree(copy.folder, ignore_errors=True)
    with suppress(OSError):
        copy.folder.parent.rmdir()
    with suppress(StoreError):
        if old is not None:
            backups.mark_backups(old.log, [copy.folder], is_removed=True)


def _new_folder(backup: Path | None, store: str, tenant: str, now_us: int) -> Path:
    """Makes a folder in the first place that can be written: beside the backup, in the store, or the state folder."""
    state = state_folder()
    parents = [Path(f"{backup}-replaced")] if backup else []
    parents += [Path(store, "replaced")] if os.path.isabs(store) else []
    parents += [state / "replaced"] if state else []
    name = f"{from_us(now_us):%Y%m%dT%H%M%SZ}-{tenant}-{os.urandom(2).hex()}"
    for parent in parents:
        with suppress(OSError):
            make_folder(parent / name)
            return parent.resolve() / name
    tried = ", ".join(map(str, parents)) or "any folder"
    raise StoreError(f"The log to be replaced cannot be saved in {tried}, so it was left as it is. Make one writable.")


def restrictions_still_needed(restored: Reader, lost: list[Body]) -> list[Body]:
    """The lost token revocations, limits on guests and legal holds that the restored log has to record again.

    `lost` has the newest lost event about each token, guest and hold.
    """
    about_tokens = [event.body for event in restored.stream(restored.stream_id("tokens", log_events.WHOLE_LOG))]
    tokens = {body.token for body in about_tokens if isinstance(body, log_events.TokenIssued)}
    tokens -= {body.token for body in about_tokens if isinstance(body, TokenRevoked)}
    held = streams.holds(Reader(restored.bare))[0]

    def is_needed(body: Body) -> bool:
        match body:
            case TokenRevoked():
                return body.token in tokens
            case ConversationShared() if body.access != "write":
                return streams.guests(restored, body.conversation).get(body.user or "") not in (None, body.access)
            case HoldPlaced():
                has_begun = restored.version(restored.stream_id("conversation", body.conversation))
                return bool(has_begun) and body.conversation not in held
        return False

    return list(filter(is_needed, lost))
