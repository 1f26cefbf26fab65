"""What the manifest of a backup says of a tenant. A backup has a manifest only once it has been verified."""

from datetime import datetime

from msgspec import Struct

from deedlog.events.errors import DeedlogError
from deedlog.recovery import backup_format
from deedlog.service.tenants import Tenant


class BackupState(Struct, frozen=True):
    """`behind` counts the events that it lacks."""

    time: datetime | None = None
    head: int = 0
    behind: int = 0
    problem: str | None = None


def state(tenant: Tenant) -> BackupState | None:
    """None if the server has not been told where the backups are."""
    if (folder := tenant.settings.backups) is None:
        return None
    reader = tenant.mem._runtime.reader
    try:
        contents = backup_format.read_manifest(folder).tenants.get(tenant.name)
    except DeedlogError as error:
        return BackupState(problem=str(error))
    if contents is None:
        return BackupState(problem="The backup does not hold this tenant.")
    newest = contents.points[-1]
    if not reader.has_link(newest.head, bytes.fromhex(newest.link)):
        return BackupState(problem="The backup is of another history than this log's. Make a new one.")
    return BackupState(newest.time, newest.head, reader.head().seq - newest.head)
