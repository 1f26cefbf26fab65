"""The state of what protects a tenant against loss, which is its backup and its witness, for the console and metrics.

Either may be on a slow disk or another host, so each is read by a background job, and a request waits only briefly.
"""

from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct

from deedlog.events.errors import DeedlogError
from deedlog.memory import health
from deedlog.memory.effect_methods import detector_with_witness
from deedlog.memory.runtime import Runtime
from deedlog.recovery import backup_format
from deedlog.recovery.backup_format import BackupPart
from deedlog.replay.reader import Progress
from deedlog.service.tenants import Tenant

_WAIT_S = 2.0
_READ_AGAIN_AFTER = timedelta(days=1)  # A disk can spoil a file without changing its size or its times.


class BackupState(Struct, frozen=True, kw_only=True):
    """What is known of a tenant's backup. `behind` counts the events that it lacks.

    `read_at` is when its files, as they are now, were last read whole. It is None while they are being read.
    """

    time: datetime | None = None
    head: int = 0
    behind: int = 0
    problem: str | None = None
    read_at: datetime | None = None
    is_too_old: bool = False

    @property
    def is_sound(self) -> bool:
        return self.problem is None and self.read_at is not None


def backup_state(tenant: Tenant, *, read_again: bool = False) -> BackupState | None:
    """None if the server has not been told where the backups are. Files that have changed are read again."""
    if (folder := tenant.settings.backups) is None:
        return None
    reader, job = tenant.runtime.reader, tenant.backup_job
    try:
        if (contents := backup_format.read_manifest(folder).tenants.get(tenant.name)) is None:
            return BackupState(problem="The backup does not hold this tenant.")
        stamps = [_stamp(folder / part.file) for part in contents.parts]
    except DeedlogError as error:
        return BackupState(problem=str(error))
    except OSError as error:
        return BackupState(problem=f"The backup is partial: {error.filename} cannot be read ({error.strerror}).")
    newest = contents.points[-1]
    if not reader.has_link(newest.head, bytes.fromhex(newest.link)):
        return BackupState(problem="The backup is of another history than this log's. Make a new one.")

    def has_been_read() -> bool:
        last = job.last()
        return bool(last and last.value and last.value[0] == stamps and reader.now() - last.time < _READ_AGAIN_AFTER)

    if read_again or not (has_been_read() or job.is_running):
        job.start(lambda progress: (stamps, _damage(folder, contents.parts, progress)), _WAIT_S, queue="read")
    last = job.last() if has_been_read() else None
    return BackupState(
        time=newest.time,
        head=newest.head,
        behind=reader.head().seq - newest.head,
        problem=last.value[1] if last and last.value else None,
        read_at=last.time if last and not job.is_running else None,
        is_too_old=reader.now() - newest.time > tenant.settings.backup_max_age,
    )


def witness_problem(tenant: Tenant) -> str | None:
    """Why a rollback of this tenant's log might now go unnoticed, if it might."""
    job = tenant.witness_job
    if not job.start(lambda _: _ask_witness(tenant.runtime), _WAIT_S) or (last := job.last()) is None:
        return "The witness does not answer."
    return last.error or last.value


def _ask_witness(runtime: Runtime) -> str | None:
    try:
        with detector_with_witness(runtime) as detector:
            is_named = detector.metadata() is not None
            if lost := detector.lost_head():
                return f"The witness has seen an event {lost.seq} that this log does not hold."
    except DeedlogError as error:
        return str(error)
    return None if is_named or runtime.store.address is None else health.problem_of_default_witness(runtime)


def _stamp(path: Path) -> str:
    found = path.stat()
    return f"{path.name} {found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def _damage(folder: Path, parts: list[BackupPart], progress: Progress) -> str | None:
    """A backup's events were verified when it was made, so files that match their digests are still sound."""
    try:
        for done, part in enumerate(parts):
            progress(done, len(parts))
            with closing(backup_format.read_part(folder, part)) as pages:  # type: ignore[type-var]
                next(pages, None)  # Before its first page, a part is checked against its digest, and its key is found.
    except DeedlogError as error:
        return str(error)
    return None
