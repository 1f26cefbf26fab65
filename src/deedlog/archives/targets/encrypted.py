"""The step between deedlog and any archive target at which objects are encrypted, if DEEDLOG_KEY is set."""

from deedlog.encryption import keys
from deedlog.events.errors import ArchiveError, EncryptionKeyError
from deedlog.events.ports import ArchiveTarget

_HEADER = b'{"deedlog_archive":2}\n'


class EncryptedTarget:
    """Objects that were written without a key are read as they are."""

    def __init__(self, target: ArchiveTarget) -> None:
        self._target = target
        self.location, self.delete, self.beyond_reach = target.location, target.delete, target.beyond_reach

    def put(self, name: str, data: bytes) -> None:
        key = keys.given()
        self._target.put(name, data if key is None else _HEADER + key.encrypt(data, _purpose(name)))

    def get(self, name: str) -> bytes | None:
        if (data := self._target.get(name)) is None or not data.startswith(_HEADER):
            return data
        encrypted = data.removeprefix(_HEADER)
        try:
            key = keys.find(keys.id_in(encrypted), f"The object {name} at {self.location}")
            return key.decrypt(encrypted, _purpose(name))
        except EncryptionKeyError as error:
            raise ArchiveError(str(error)) from error
        except keys.Altered:
            return b"?"  # A line that cannot be read, as in any object that has rotted.


def _purpose(name: str) -> bytes:
    return b"archive\0" + name.encode()
