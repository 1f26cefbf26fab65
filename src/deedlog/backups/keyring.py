"""Tenants' secrets, which are never on a topic and without which it cannot be restored."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from deedlog.backups import manifest
from deedlog.backups.manifest import Hex32
from deedlog.events.errors import InvalidInput
from deedlog.events.identity import Identity

_MOST_BYTES = 64 * 1024 * 1024


class _Line(Struct):
    tenant: str
    secret: Hex32


def read(source: str | os.PathLike[str]) -> dict[bytes, Identity]:
    """By log id. A backup's manifest, however old, serves for the tenants that it has."""
    path = _path(source)
    if path.is_dir() or path.name == manifest.FILE:
        secrets = [each.secret for each in manifest.read(path if path.is_dir() else path.parent).tenants.values()]
    else:
        secrets = [line.secret for line in _lines(path)]
    return {each.log_id: each for each in (Identity(bytes.fromhex(secret)) for secret in secrets)}


class KeyringFile:
    """A file of JSON lines. A secret is never taken out, since a topic may outlast a store that was replaced."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = _path(path)
        self._known = {line.secret for line in _lines(self._path)} if self._path.exists() else set()

    def add(self, tenant: str, identity: Identity) -> None:
        if (secret := identity.secret.hex()) in self._known:
            return
        line = msgspec.json.encode(_Line(tenant, secret)) + b"\n"
        try:
            with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
            folder = os.open(self._path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            raise InvalidInput(
                f"The keyring {self._path} cannot be written ({error.strerror}), so {tenant!r} was not relayed."
            ) from None
        self._known.add(secret)


def _path(source: object) -> Path:
    if not isinstance(source, str | os.PathLike) or not (text := os.fspath(source)) or "\0" in text:
        raise InvalidInput("A keyring is a file. Nothing was written.")
    return Path(text).expanduser().absolute()


def _lines(path: Path) -> list[_Line]:
    try:
        with path.open("rb") as file:
            return msgspec.json.Decoder(_Line).decode_lines(file.read(_MOST_BYTES))
    except OSError as error:
        raise InvalidInput(f"The keyring {path} cannot be read ({error.strerror}). Nothing was written.") from None
    except ValueError:
        raise InvalidInput(f"{path} is not a keyring, or is damaged. Nothing was written.") from None
