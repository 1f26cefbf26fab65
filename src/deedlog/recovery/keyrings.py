"""Keyrings: the files in which a relay keeps its tenants' secrets, without which a topic cannot be restored from."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from deedlog.events.envelope import Identity
from deedlog.events.errors import InvalidInput
from deedlog.recovery import backup_format
from deedlog.recovery.signatures import Hex32
from deedlog.storage.files import sync_folder, synced_file

_MOST_BYTES = 64 * 1024 * 1024


class _KeyringLine(Struct):
    """One line of a keyring file."""

    tenant: str
    secret: Hex32


def read_keyring(source: str | os.PathLike[str]) -> dict[bytes, Identity]:
    """The identities in a keyring, by log id. Any backup, however old, is a keyring for the tenants that it has."""
    path = _keyring_path(source)
    if path.is_dir() or path.name == backup_format.MANIFEST_FILE:
        secrets = [
            each.secret for each in backup_format.read_manifest(path if path.is_dir() else path.parent).tenants.values()
        ]
    else:
        secrets = [line.secret for line in _keyring_lines(path)]
    return {each.log_id: each for each in (Identity(bytes.fromhex(secret)) for secret in secrets)}


class KeyringFile:
    """A file of tenants' secrets, as JSON lines. None is ever removed, since a topic may outlast its store."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = _keyring_path(path)
        self._known = {line.secret for line in _keyring_lines(self._path)} if self._path.exists() else set()

    def add(self, tenant: str, identity: Identity) -> None:
        if (secret := identity.secret.hex()) in self._known:
            return
        line = msgspec.json.encode(_KeyringLine(tenant, secret)) + b"\n"
        try:
            with synced_file(self._path, "ab") as file:
                file.write(line)
            sync_folder(self._path.parent)
        except OSError as error:
            raise InvalidInput(
                f"The keyring {self._path} cannot be written ({error.strerror}), so {tenant!r} was not relayed."
            ) from None
        self._known.add(secret)


def _keyring_path(source: object) -> Path:
    if not isinstance(source, str | os.PathLike) or not (text := os.fspath(source)) or "\0" in text:
        raise InvalidInput("A keyring is a file. Nothing was written.")
    return Path(text).expanduser().absolute()


def _keyring_lines(path: Path) -> list[_KeyringLine]:
    try:
        with path.open("rb") as file:
            return msgspec.json.Decoder(_KeyringLine).decode_lines(file.read(_MOST_BYTES))
    except OSError as error:
        raise InvalidInput(f"The keyring {path} cannot be read ({error.strerror}). Nothing was written.") from None
    except ValueError:
        raise InvalidInput(f"{path} is not a keyring, or is damaged. Nothing was written.") from None
