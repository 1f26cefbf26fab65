"""Objects as files in a folder."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from deedlog.archives.targets.conventions import check_name
from deedlog.events.errors import ArchiveError

# Joins an object's name to the tag of an unfinished copy. No name can hold it.
_TEMPORARY = "~"


class FolderTarget:
    def __init__(self, root: str) -> None:
        self.location = os.path.abspath(root)
        self._root = Path(self.location)

    def put(self, name: str, data: bytes) -> None:
        path = self._root / check_name(name)
        # The tag keeps two writers of one name out of each other's file.
        temporary = path.with_name(f"{path.name}{_TEMPORARY}{secrets.token_hex(8)}")
        with self._failing_to("write", name):
            _make_folder(path.parent)
            try:
                with open(temporary, "xb", opener=lambda file, flags: os.open(file, flags, 0o600)) as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
            _remove_leftovers(path)
            # Every level, since a killed `put` may have made a folder and not synced its parent.
            for folder in path.parents[: name.count("/") + 2]:
                _sync_folder(folder)

    def get(self, name: str) -> bytes | None:
        with self._failing_to("read", name):
            try:
                return (self._root / check_name(name)).read_bytes()
            except FileNotFoundError:
                self._require_root()
                return None

    def delete(self, name: str) -> None:
        path = self._root / check_name(name)
        with self._failing_to("delete", name):
            try:
                _remove_leftovers(path)
            except FileNotFoundError:
                self._require_root()
                return
            path.unlink(missing_ok=True)
            _sync_folder(path.parent)

    def beyond_reach(self) -> list[str]:
        return [f"Snapshots and backups of {self.location}, and its disk's free blocks, may keep deleted objects."]

    def _require_root(self) -> None:
        if not self._root.is_dir():
            raise ArchiveError(f"The archive folder {self.location} does not exist. Is its disk mounted?")

    @contextmanager
    def _failing_to(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ArchiveError(f"Cannot {verb} {name} in {self.location}: {error.strerror or error}.") from error


def _remove_leftovers(path: Path) -> None:
    """A `put` that is still writing one of these then fails, which is safe."""
    for other in os.listdir(path.parent):
        if other.startswith(path.name + _TEMPORARY):
            path.with_name(other).unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    with suppress(PermissionError):  # A parent may let us create entries but not list them.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
