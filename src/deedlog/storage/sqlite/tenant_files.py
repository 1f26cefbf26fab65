"""Creating a tenant's files: databases, key file and restore folders. Each is private, and made by one process only."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

import apsw

from deedlog.events.errors import EncryptionKeyError, NotAStore
from deedlog.storage.files import atomic_file, locked_folder, make_folder, sync_folder, try_lock
from deedlog.storage.sqlite.database import LOCK_TIMEOUT_S, connect


def make_private_file(path: Path) -> None:
    # Never open a database that exists: closing it would drop SQLite's locks for the whole process.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def create_database(
    path: Path, fill: Callable[[apsw.Connection], object], pragmas: str, *, discards_wal: bool = False
) -> None:
    """Create a database in WAL mode, unless it exists. `fill` writes its first content.

    It is built under another name and then renamed, so it is never seen half made, and an empty file means damage.
    """
    make_folder(path.parent)
    with creation_lock(path.parent):
        if path.exists():
            return
        wal, aside = Path(f"{path}-wal"), Path(f"{path}.new")
        if wal.exists() and not discards_wal:
            raise NotAStore(f"{path} is missing but {wal.name} is there. Put the log back, or remove both.")
        for leftover in (str(wal), f"{path}-shm", *(f"{aside}{end}" for end in ("", "-journal", "-wal", "-shm"))):
            Path(leftover).unlink(missing_ok=True)
        make_private_file(aside)
        with closing(connect(str(aside), pragmas)) as connection:
            fill(connection)
            connection.pragma("journal_mode", "wal")
        aside.rename(path)
        sync_folder(path.parent)


@contextmanager
def restore_folder(log: Path) -> Iterator[Path]:
    """A new folder in which to build a restored log. It is locked until the block ends, and then deleted."""
    remove_unfinished_restores(log)
    make_folder(aside := _restores(log) / os.urandom(4).hex())
    descriptor = os.open(aside.parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield aside
    finally:
        os.close(descriptor)
        shutil.rmtree(aside, ignore_errors=True)
        with suppress(OSError):
            aside.parent.rmdir()


def remove_unfinished_restores(log: Path) -> None:
    """Delete all restore folders, since they hold copies of the content. A running restore then fails harmlessly."""
    shutil.rmtree(_restores(log), ignore_errors=True)


def remove_killed_restores(log: Path) -> None:
    """Delete the restore folders if no restore is running. They may hold content that was erased since."""
    with suppress(OSError):
        descriptor = os.open(_restores(log), os.O_RDONLY)
        try:
            if try_lock(descriptor):
                remove_unfinished_restores(log)
        finally:
            os.close(descriptor)


def _restores(log: Path) -> Path:
    return log.with_name(f"{log.name}@restoring")


def creation_lock(folder: Path) -> AbstractContextManager[None]:
    """Lets one process at a time create files in a store's folder."""
    return locked_folder(folder, LOCK_TIMEOUT_S, f"Another process has kept {folder} locked. Nothing was written.")


class KeyFile:
    """The KeyStore port in a file with one key on each line, which only the store's owner can read."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> list[str]:
        try:
            return self._path.read_text(encoding="ascii").split()
        except (FileNotFoundError, PermissionError):
            return []
        except (OSError, UnicodeError) as error:
            raise EncryptionKeyError(f"The key file {self._path} cannot be read ({error}).") from error

    def add(self, text: str) -> None:
        try:
            with creation_lock(self._path.parent), atomic_file(self._path, Path(f"{self._path}.new")) as file:
                earlier = self._path.read_bytes().split() if self._path.exists() else []
                file.write(b"\n".join([*earlier, text.encode(), b""]))
                if os.geteuid() == 0:  # Otherwise root would lock the store's owner out of their own key.
                    os.fchown(file.fileno(), (folder := self._path.parent.stat()).st_uid, folder.st_gid)
        except OSError as error:
            raise EncryptionKeyError(
                f"The key file {self._path} cannot be written ({error.strerror}). Nothing was written; mend that, or "
                "set DEEDLOG_KEY."
            ) from error


class KeysInMemory:
    """The KeyStore port for a store that ends with its process."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self.add = self._texts.append

    def read(self) -> list[str]:
        return list(self._texts)
