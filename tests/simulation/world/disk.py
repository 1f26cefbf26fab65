"""A disk under SQLite that fails in the middle of a commit, and forgets at a power cut what was not synced."""

import os
from contextlib import suppress

import apsw

from deedlog.storage.sqlite.database import LazyConnection
from tests.simulation.world.faults import DISK_FULL
from tests.simulation.world.sites import VFS

_NAME = "simulated"
_KEPT = apsw.SQLITE_OPEN_MAIN_DB | apsw.SQLITE_OPEN_WAL | apsw.SQLITE_OPEN_MAIN_JOURNAL


class Disk(apsw.VFS):
    def __init__(self, patch, faults):
        super().__init__(_NAME, VFS, makedefault=True)
        patch.setattr(LazyConnection, "disconnect", _ignoring_the_disk(LazyConnection.disconnect))
        self.faults = faults
        # By path and inode: the size at the last sync, and what each write since has covered.
        self.unsynced = {}

    def xOpen(self, name, flags):
        return _File(self, name, flags) if name and flags[0] & _KEPT else apsw.VFSFile(VFS, name, flags)

    def xDelete(self, name, sync_folder):
        self.faults.stop_if_dead()
        super().xDelete(name, sync_folder)

    def flush(self):
        """The kernel does so by itself, given time."""
        self.unsynced.clear()

    def cut_power(self):
        for (path, inode), (size, covered) in self.unsynced.items():
            with suppress(FileNotFoundError), open(path, "r+b") as file:
                if os.fstat(file.fileno()).st_ino == inode:
                    for offset, data in reversed(covered):
                        file.seek(offset)
                        file.write(data)
                    file.truncate(size)
        self.flush()


def _ignoring_the_disk(disconnect):
    """SQLite ignores a checkpoint that fails on closing. apsw raises it only because this disk is Python code."""

    def quietly(slot):
        with suppress(apsw.IOError, apsw.FullError):
            disconnect(slot)
        slot._connection = None

    return quietly


class _File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        super().__init__(VFS, name, flags)
        path = name if isinstance(name, str) else name.filename()
        self._disk, self._faults, self._id = disk, disk.faults, (path, os.stat(path).st_ino)

    def xWrite(self, data, offset):
        if fault := self._faults.at("disk.write", "before"):
            raise apsw.exception_for(apsw.SQLITE_FULL if fault == DISK_FULL else apsw.SQLITE_IOERR_WRITE)
        self._keep(offset, len(data))
        super().xWrite(data, offset)

    def xTruncate(self, size):
        self._faults.stop_if_dead()
        super().xTruncate(size)
        self._disk.unsynced.pop(self._id, None)

    def xSync(self, flags):
        if self._faults.at("disk.sync", "before"):
            self._disk.unsynced.pop(self._id, None)  # It did reach the disk, which nobody can know.
            raise apsw.exception_for(apsw.SQLITE_IOERR_FSYNC)
        super().xSync(flags)
        self._disk.unsynced.pop(self._id, None)
        self._faults.at("disk.sync", "after")

    def _keep(self, offset, length):
        if self._id not in self._disk.unsynced:
            self._disk.unsynced[self._id] = (self.xFileSize(), [])
        size, covered = self._disk.unsynced[self._id]
        if offset < size:
            covered.append((offset, self.xRead(length, offset)))
