"""The KeyStore port in a file of the store's folder, and in memory."""

import os
from pathlib import Path

from deedlog.events.errors import EncryptionKeyError
from deedlog.storage.files import sync_folder
from deedlog.storage.sqlite import tenant_files


class KeyFile:
    """One key on each line, readable by the store's owner alone."""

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
        aside = self._path.with_name(f"{self._path.name}.new")
        try:
            with tenant_files.creating_in(self._path.parent):
                earlier = self._path.read_bytes().split() if self._path.exists() else []
                with open(os.open(aside, os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600), "wb") as file:
                    file.write(b"\n".join([*earlier, text.encode(), b""]))
                    if os.geteuid() == 0:  # Or root would lock the store's owner out of their own key.
                        os.fchown(file.fileno(), (folder := self._path.parent.stat()).st_uid, folder.st_gid)
                    file.flush()
                    os.fsync(file.fileno())
                aside.rename(self._path)
                sync_folder(self._path.parent)
        except OSError as error:
            raise EncryptionKeyError(
                f"The key file {self._path} cannot be written ({error.strerror}). Nothing was written; mend that, or "
                "set DEEDLOG_KEY."
            ) from error


class KeysInMemory:
    """For a store that ends with its process."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self.add = self._texts.append

    def read(self) -> list[str]:
        return list(self._texts)
