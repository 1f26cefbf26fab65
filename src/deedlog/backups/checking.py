"""Verifying a backup by itself, as a monitor does."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec import Struct

from deedlog.backups import manifest
from deedlog.backups.artifact import Artifact
from deedlog.backups.manifest import Point
from deedlog.events.errors import BackupDamaged
from deedlog.replay.reader import Progress


class BackupVerification(Struct, frozen=True):
    """`tenants` gives the runs of the backup, oldest first, for each tenant that is sound."""

    ok: bool
    tenants: dict[str, list[Point]]
    problems: list[str]


def check(folder: Path, max_age: timedelta | None, progress: Progress | None) -> BackupVerification:
    try:
        tenants = manifest.read(folder).tenants
    except BackupDamaged as error:
        return BackupVerification(False, {}, [str(error)])
    sound, problems = {}, []
    for name, contents in tenants.items():
        try:
            Artifact(folder, name, contents).verify(progress)
        except BackupDamaged as error:
            problems.append(str(error))
            continue
        sound[name], made = contents.points, contents.points[-1].time
        if max_age is not None and datetime.now(UTC) - made > max_age:
            problems.append(f"The backup of {name!r} is from {made:%Y-%m-%d %H:%M:%S} UTC, which is too long ago.")
    return BackupVerification(not problems, sound, problems)
