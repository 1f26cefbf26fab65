"""The archive target for a folder."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deedlog.archives.targets.conventions import check_name
from deedlog.events.errors import ArchiveError
from deedlog.storage.files import make_folder, sync_folder, synced_file

# Joins an object's name to the tag of an unfinished copy. No name can hold it.
_TEMPORARY = "~"


class FolderTarget:
    """Keeps each archive object as a file, which is written under a temporary name, synced and renamed."""

    def __init__(self, root: str) -> None:
        self.location = os.path.abspath(root)
        self._root = Path(self.location)

    def put(self, name: str, data: bytes) -> None:
        path = self._root / check_name(name)
        # The tag keeps two writers of one name out of each other's file.
        temporary = path.with_name(f"{path.name}{_TEMPORARY}{secrets.token_hex(8)}")
        with self._failing_to("write", name):
            make_folder(path.parent)
            try:
                with synced_file(temporary, "xb") as file:
                    file.write(data)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
            _remove_leftovers(path)
            # Every level, since a killed `put` may have made a folder and not synced its parent.
            for folder in path.parents[: name.count("/") + 2]:
                sync_folder(folder)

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
            sync_folder(path.parent)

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
    """Deletes an object's temporary files. A `put` that is still writing one of them then fails, which is safe."""
    for other in os.listdir(path.parent):
        if other.startswith(path.name + _TEMPORARY):
            path.with_name(other).unlink(missing_ok=True)
