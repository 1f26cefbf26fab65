"""Making an archive target from its location, probing that it works, and encrypting what is sent to it."""

import os
import re
import secrets
import shlex
import shutil
from contextlib import suppress

from deedlog.archives.targets.folder import FolderTarget
from deedlog.archives.targets.program import SCHEME, ProgramTarget
from deedlog.archives.targets.s3 import S3Target
from deedlog.events.errors import ArchiveError, EncryptionKeyError, InvalidInput
from deedlog.events.ports import ArchiveTarget
from deedlog.storage import encryption

_HEADER = b'{"deedlog_archive":2}\n'

PROBE_PREFIX = "probe-"

_FORMS = "An archive is a folder, s3://BUCKET/PREFIX or exec:COMMAND."
_S3 = re.compile(r"s3://([A-Za-z0-9][\w.-]{1,254})((?:/(?!\.\.?(?:/|$))[\w.=+,-]+)*)/?", re.ASCII)


def open_target(location: str | os.PathLike[str], *, recorded: bool = False) -> ArchiveTarget:
    """The target for a location, without touching the archive.

    A `recorded` command comes from the log, and is taken word for word, whatever is in the working directory.
    """
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else None
    if not isinstance(text, str) or not text.strip() or re.search("[\0\ud800-\udfff]", text):
        raise InvalidInput(f"The archive's location is empty, or not usable text. {_FORMS}")
    # From here on a location is never repeated in an error, as it may hold a password.
    if re.search(r"://[^\s/@]*:[^\s@]*@|^s3:.*@", text):
        raise InvalidInput("An archive's location is recorded in the log, so give credentials in the environment.")
    if isinstance(location, str) and text.startswith(SCHEME):
        words = _split(text.removeprefix(SCHEME))
        return ProgramTarget(words if recorded else _with_absolute_paths(words))
    if isinstance(location, str) and (found := _S3.fullmatch(text)):
        return S3Target(found[1], found[2].lstrip("/"))
    if scheme := re.match(r"\s*(s3:|exec:|[a-z][a-z0-9+.-]{0,30}:/)", text, re.IGNORECASE):
        raise InvalidInput(
            f"The location that starts with {scheme[0]!r} cannot be used. {_FORMS} "
            "A bucket's name has at least 2 characters. A prefix is made of letters, digits and '/._=+,-'."
        )
    return FolderTarget(os.path.expanduser(text))


def _split(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InvalidInput(f"The command after exec: cannot be split into words: {error}.") from None
    if not words or not words[0]:
        raise InvalidInput("The command after exec: is empty.")
    return words


def _with_absolute_paths(words: list[str]) -> list[str]:
    """The same command, as it must be written to work from any directory."""
    program, *arguments = (os.path.expanduser(word) if word.startswith("~/") else word for word in words)
    if "/" in program or (os.path.isfile(program) and not shutil.which(program)):
        program = _absolute(program)
    return [program] + [
        # What follows -m is a module, even if a folder here has its name.
        _absolute(word) if before != "-m" and (word.startswith(("./", "../")) or os.path.exists(word)) else word
        for before, word in zip(words, arguments, strict=False)
    ]


def _absolute(path: str) -> str:
    return path if os.path.isabs(path) else os.path.abspath(path) + "/" * path.endswith("/")


def probe_target(target: ArchiveTarget) -> None:
    """Raises unless the target stores, replaces and deletes an object. Archiving and erasure need all three."""
    name = PROBE_PREFIX + secrets.token_hex(16)
    try:
        # Every byte value is there, to catch a target that treats objects as text.
        first, second = (os.urandom(size) + bytes(range(256)) for size in (1024, 512))
        target.put(name, first)
        if (found := target.get(name)) != first:
            raise ArchiveError(_mismatch(first, found))
        target.put(name, second)
        if (found := target.get(name)) != second:
            raise ArchiveError("The archive did not replace an object." if found == first else _mismatch(second, found))
        target.delete(name)
        if target.get(name) is not None:
            raise ArchiveError("The archive still has an object that it reported as deleted.")
    except BaseException as error:
        with suppress(Exception):
            target.delete(name)
        if isinstance(error, ArchiveError):
            raise ArchiveError(f"The archive {target.location} failed its probe. {error}") from None
        raise


def _mismatch(written: bytes, found: bytes | None) -> str:
    if found is None:
        return "It reported success, but stored nothing."
    if len(found) < len(written):
        return f"It gave back a partial copy: {len(found):,} of {len(written):,} bytes."
    return "It gave back an altered copy."


class EncryptedTarget:
    """Wraps any target, and encrypts objects if DEEDLOG_KEY is set. Unencrypted objects are read as they are."""

    def __init__(self, target: ArchiveTarget) -> None:
        self._target = target
        self._key_in_use: encryption.Key | None = None
        self.location, self.delete, self.beyond_reach = target.location, target.delete, target.beyond_reach

    def put(self, name: str, data: bytes) -> None:
        # An erasure that could read an object with an old key must not write the rest of it back in the clear.
        key = encryption.environment_key() or self._key_in_use
        self._target.put(name, data if key is None else _HEADER + key.encrypt(data, _purpose(name)))

    def get(self, name: str) -> bytes | None:
        if (data := self._target.get(name)) is None or not data.startswith(_HEADER):
            return data
        encrypted = data.removeprefix(_HEADER)
        try:
            key = encryption.find_key(encryption.key_id_in(encrypted), f"The object {name} at {self.location}")
            self._key_in_use = key
            return key.decrypt(encrypted, _purpose(name))
        except EncryptionKeyError as error:
            raise ArchiveError(str(error)) from error
        except encryption.DecryptionError:
            return b"?"  # A line that cannot be read, as in any object that has rotted.


def _purpose(name: str) -> bytes:
    return b"archive\0" + name.encode()
