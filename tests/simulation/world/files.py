"""Fault points at renames and syncs, and the rule that a dead worker changes no file."""

import errno
import fcntl
import os
from contextlib import suppress

from tests.simulation.world.faults import DISK_FULL


def install(patch, faults, root):
    backups, archives, opened = f"{root}/backups/", f"{root}/archives/", {}
    open_file = os.open

    def point_of_rename(source, _):
        source = str(source)
        if source.startswith((backups, archives)):
            return "backup.rename" if source.startswith(backups) else "archive.rename"
        if "/witnesses/" in source:
            return None
        return "log.create" if source.endswith(".new") else "staging.swap"

    def point_of_sync(descriptor):
        return "backup.sync" if opened.get(descriptor, "").startswith(backups) else None

    def opening(path, flags, *arguments, **options):
        if flags & os.O_CREAT:
            faults.stop_if_dead()
        descriptor = open_file(path, flags, *arguments, **options)
        opened[descriptor] = os.fsdecode(path)
        if flags & os.O_WRONLY and faults.step:
            faults.step.worker.files[descriptor] = os.fstat(descriptor).st_ino
        return descriptor

    patch.setattr(os, "open", opening)
    points = {"rename": point_of_rename, "replace": point_of_rename, "fsync": point_of_sync}
    for name in ("unlink", "rmdir", "mkdir", *points):
        patch.setattr(os, name, _guarded(getattr(os, name), faults, points.get(name)))


def _guarded(work, faults, point_of):
    def guarded(*arguments, **options):
        faults.stop_if_dead()
        if (point := point_of and point_of(*arguments)) is None:
            return work(*arguments, **options)
        if fault := faults.at(point, "before"):
            number = errno.ENOSPC if fault == DISK_FULL else errno.EIO
            raise OSError(number, os.strerror(number))
        work(*arguments, **options)
        return faults.at(point, "after")

    return guarded


def lose_buffers(files):
    """What a killed process has not flushed goes nowhere, though Python will flush it as it unwinds."""
    with open(os.devnull, "wb") as nowhere:
        for descriptor, inode in files.items():
            with suppress(OSError):
                if os.fstat(descriptor).st_ino == inode and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_WRONLY:
                    os.dup2(nowhere.fileno(), descriptor)
