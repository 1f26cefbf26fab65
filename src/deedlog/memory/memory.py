"""The memory that users open: one tenant's log and views."""

import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from typing import Any

from deedlog.archives.archive_reader import TargetLocation
from deedlog.erasure.recovered_erasures import ErasureRecovery
from deedlog.events.clock import to_us
from deedlog.events.errors import (
    InvalidInput,
    ReadOnly,
)
from deedlog.events.guards import Guard, GuardCount, is_mark
from deedlog.events.limits import (
    DEFAULT_TENANT,
    check_choices,
    check_name,
    check_note,
    check_optional_note,
    check_tenant,
)
from deedlog.events.ports import Relayed
from deedlog.memory.effect_methods import EffectMethods
from deedlog.memory.health import Diagnosis, diagnose
from deedlog.memory.recall_methods import RecallMethods
from deedlog.memory.reconcile_methods import ReconcileMethods
from deedlog.memory.retention_methods import RetentionMethods
from deedlog.memory.runtime import Runtime, projections_of
from deedlog.projections.projection import View
from deedlog.projections.rollback_state import Rollback
from deedlog.recall.configuration import Recall
from deedlog.recovery import backups, restore_job
from deedlog.recovery.backups import Folder
from deedlog.recovery.restore_job import Restored, RestoreJob
from deedlog.recovery.witness_locations import open_default_witness, open_named_witness, refuse_undone_erasures
from deedlog.replay import streams
from deedlog.replay.reader import Progress
from deedlog.replay.rebuild import Rebuilt, rebuild
from deedlog.replay.stored_views import BUILT_IN
from deedlog.storage import encryption, locations
from deedlog.storage.encryption import Sealer
from deedlog.storage.locations import Location
from deedlog.storage.masking.masker import Masker
from deedlog.storage.masking.policy import Action, Secrets
from deedlog.storage.store import Mode, Store


class Memory(RetentionMethods, RecallMethods, ReconcileMethods, EffectMethods):
    """One tenant's log and views. Share it freely between threads; it also survives `fork`."""

    def __repr__(self) -> str:
        return f"<deedlog memory {self._runtime.store.label!r}, tenant {self.tenant!r}>"

    def rollbacks(self) -> list[Rollback]:
        """The restores that this log has been through, and the rollbacks that were noticed, oldest first.

        Each begins a new epoch. Cursors and subscribers from the lost part get InvalidCursor, and views are rebuilt.
        """
        recovery = streams.recovery(self._runtime.reader).read()[0]
        return list(recovery.rollbacks) if recovery else []

    def retire_witness(self, *, by: str, reason: str) -> bool:
        """Let effects run without the named witness, because it is lost or is to be replaced.

        False if the witness itself could not be told. If it then turns up again, destroy it.
        """
        runtime = self._runtime
        return runtime.detector.retire(runtime.writer, check_name(by, "person's name"), check_note(reason, "reason"))

    def rotate_key(self) -> str:
        """Seal secrets with a new key from now on, and give its id. Earlier keys stay, to open what they sealed.

        A restore over the store keeps its keys, and `deedlog.copy` takes them along. On PostgreSQL, the owner must have
        opened the store once before another role can make a key.
        """
        if not self._runtime.may_write:
            raise ReadOnly("This memory may not write. No key was made.")
        return Sealer(self._runtime.store.keys, self._runtime.reader.log.identity.log_id).rotate()

    def backup(
        self,
        destination: backups.Folder,
        *,
        full: bool = False,
        restore_point: str | None = None,
        progress: Progress | None = None,
    ) -> backups.BackedUp:
        """As `deedlog.backup`, for this tenant."""
        store, point = self._runtime.store, check_optional_note(restore_point, "restore point")
        if not self._runtime.reader.is_live:
            raise InvalidInput("A backup is of the whole log. Give the offset when you restore it.")
        folder = backups.backup_folder(destination, store.label)
        if not self._runtime.may_write:  # A writer has applied them on opening.
            refuse_undone_erasures(store.log, self._runtime.detector.witness)
        source = partial(backups.registered_source, store, self._runtime.detector.witness, folder)
        return backups.write_backup(folder, [source], full=full, restore_point=point, progress=progress)[0]

    def rebuild(
        self, views: str | Iterable[str] | None = None, *, restart: bool = False, progress: Progress | None = None
    ) -> list[Rebuilt]:
        """Fold the named views, or all, anew from the log, in bounded memory, beside the live ones.

        It goes on from where an earlier rebuild was cut off, unless told to `restart`. Do that if you have since
        changed a view's functions but not its `version`. Each result has the view's digest, and says whether it
        `matches_live`.
        """
        if self._runtime.store.views_access != "write":
            raise ReadOnly("This user or role may not write the stored views. Nothing was rebuilt.")
        self._runtime.notice_rollback()
        live = self._runtime.stored_views
        chosen = [live.named(name) for name in check_choices(views, "view's name")] or live.projections
        # A user's view may raise, so each has a pass of its own, after the built-in ones.
        passes = [[each for each in chosen if each in BUILT_IN], *([each] for each in chosen if each not in BUILT_IN)]
        results = []
        for result in (result for each in passes if each for result in rebuild(live, each, progress, restart=restart)):
            results.append(result)
            if result.matches_live is False:
                live.on_repair(result.seq)
        return results

    def guards(self) -> dict[str, GuardCount]:
        """How often each guard has fired. One at 0 has never been put to the test in this store."""
        fired = {each.guard: each for each in self._runtime.store.log.guard_counts() if not is_mark(each.guard)}
        return {guard.value: GuardCount(guard.value, 0) for guard in Guard} | fired

    def doctor(self, *, probe: bool = False) -> Diagnosis:
        """Report the store's health, with warnings. `probe` also calls each outside dependency, with nothing from the
        log.
        """
        return diagnose(self._runtime, lambda: len(self.approvals()), list(self.guards().values()), probe)


def open(
    store: Location,
    tenant: str = DEFAULT_TENANT,
    *,
    views: Iterable[View] = (),
    read_only: bool = False,
    create: bool = True,
    clock: Callable[[], datetime] | None = None,
    witness: Location | None = None,
    archives: Iterable[TargetLocation] = (),
    secrets: Secrets | Action | None = None,
    recall: Recall | None = None,
) -> Memory:
    """Open one tenant of a store: a folder, ":memory:" or a postgresql:// URL.

    What is missing is created, unless `read_only` is set or `create` is not. `witness` is a file or another
    database, outside the store's folder and cluster; its first use takes one pass over the attempts so far. Without it
    or DEEDLOG_WITNESS, one is kept in the user's state folder.
    `archives` names archives that have moved, and commands that may be run.
    `secrets` is the policy for credentials in content: by default DEEDLOG_SECRETS, or else "mask".

    A folder must be on a local disk. `clock` returns the time to record. Where the stored views cannot be written,
    reads compute them in a temporary file.

    DEEDLOG_KEY is an encryption key of at least 16 characters, or the path of a file that holds one. A value with a "/"
    counts as a path, unless it is base64.
    """
    projections = projections_of(views)
    if not isinstance(recall, Recall | None):
        raise InvalidInput(f"recall takes a deedlog.Recall, not {type(recall).__name__}.")
    mode: Mode = "read" if read_only else "create" if create else "write"
    masker = Masker(_policy(secrets))
    encryption.check_environment_key()
    watcher = open_named_witness(witness, check_tenant(tenant), store)
    with ExitStack() as on_failure:
        if watcher:
            on_failure.callback(watcher.close)
        opened = locations.open_store(store, tenant, mode, None if clock is None else lambda: to_us(clock()))
        on_failure.callback(opened.close)
        if default := open_default_witness(store, opened.address, tenant, opened.log.identity):
            on_failure.callback(default.close)
        runtime = Runtime(
            opened,
            may_write=not read_only,
            projections=projections,
            witness=watcher,
            default_witness=default,
            archives=archives,
            masker=masker,
            recall=recall,
        )
        if opened.address is not None:
            runtime.start_witness()
            runtime.start_upkeep()
        runtime.start_extraction()  # Only now, when what a rollback brought back has been erased again.
        on_failure.pop_all()
    return Memory(runtime)


def tenants(store: Location) -> list[str]:
    """The tenants that a store holds."""
    return locations.tenants(store)


def _policy(given: Secrets | Action | None) -> Secrets:
    chosen: Any = (os.environ.get("DEEDLOG_SECRETS") or "mask") if given is None else given
    return chosen if isinstance(chosen, Secrets) else Secrets(chosen)


def restore(
    source: Folder | Relayed,
    store: Location,
    tenant: str | None = None,
    *,
    topic: Relayed | None = None,
    keyring: Folder | None = None,
    at: int | datetime | None = None,
    replace: bool = False,
    witness: Location | None = None,
    archives: Iterable[TargetLocation] = (),
    clock: Callable[[], datetime] | None = None,
    progress: Progress | None = None,
) -> list[Restored]:
    """Restore one tenant of a backup, or all, whole or up to the last batch that ends by `at`.

    With a `deedlog.relay.Topic` it goes on to the last event that was relayed; one can also be the `source`. Tenants
    that are in no backup need their secret from a `keyring`, and lose their guards' counts.

    The source is verified first. Each log is then built aside and swapped in whole, so a kill leaves the old log or the
    new one. The next restore, erasure or purge removes the partial copy that a kill leaves. A folder that someone has
    open is refused. On PostgreSQL a restore takes the owner's role, and workers that have the old tenant open get
    StoreNotFound.

    A log that holds events is replaced only with `replace`. It is first saved under SOURCE-replaced/, or failing that
    under replaced/ in the store's folder or the state folder. If it cannot be read, its files or its rows as CSV are
    saved instead, and the result's `was_damaged` is set. Its denials, revoked tokens, removed guests and legal holds
    are carried over.

    Later erasures are learnt from the backup, the witnesses, the replaced log and their marks in the archives, and are
    applied before the swap. Without the replaced log or a named witness, some may be missed. One that only a witness
    knows, and that was cut off before it took anything, takes the events up to the time of its request.
    """
    named = list(archives)

    def open_log(opened: Store) -> ErasureRecovery:
        return ErasureRecovery(Runtime(opened, may_write=True, archives=named).eraser)

    sources, digest = restore_job.prepare_restore(source, store, tenant, topic, keyring, at)
    jobs = [RestoreJob(each, digest, store, replace, witness, open_log, clock) for each in sources]
    checked = [(job, job.check(at, progress)) for job in jobs]
    return [job.run(findings, at, progress) for job, findings in checked]
