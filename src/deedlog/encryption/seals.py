"""Sealing: keeping, encrypted, the secrets that masking took out of a program's own state.

A sealed event holds its masked fields as any other does, and in `sealed` the patches that turn them back into what was
given. So whoever does not unseal it sees only masks, and an erasure takes both at once.
"""

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from deedlog.encryption import keys
from deedlog.encryption.keys import Altered, Key
from deedlog.events import values
from deedlog.events.bodies import Body
from deedlog.events.errors import CorruptLog, EncryptionKeyError, InvalidInput
from deedlog.events.ports import KeyStore

B = TypeVar("B", bound=Body)
Path = list[str | int]

# In place of a seal, where something had already happened and had to be recorded though no key could be had.
LOST = "lost"
_ADVICE = (
    " `deedlog export-key` prints it from the store that made it. If it is gone for good, "
    'open the store with secrets="destroy" to go on with masks.'
)


class Sealer:
    """Seals and unseals the events of one log, with DEEDLOG_KEY or else the key that is kept with the store."""

    def __init__(self, stored: KeyStore, log_id: bytes) -> None:
        self._stored, self._log_id = stored, log_id
        self._found: dict[str, Key] = {}

    def seal(self, given: B, masked: B) -> B:
        """`masked`, with all that is needed to get the fields of `given` back."""
        patches = [
            each for name in given.SEALED for each in _patches(getattr(given, name), getattr(masked, name), [name])
        ]
        if not patches:
            return masked
        encrypted = self._newest_key().encrypt(values.encode(patches), self._purpose(given))
        return replace(masked, sealed=base64.b64encode(encrypted).decode())

    def unseal(self, body: B) -> B:
        """As it was given. Raises EncryptionKeyError rather than give a mask."""
        if body.sealed is None:
            return body
        what = f"A secret in this {body.TYPE} event"
        if body.sealed == LOST:
            raise EncryptionKeyError(
                f"{what} was destroyed, because there was no key to seal it with. Open the store with "
                'secrets="destroy" to go on with its mask.'
            )
        try:
            encrypted = base64.b64decode(body.sealed)
            if (key := self._found.get(key_id := keys.id_in(encrypted))) is None:
                key = self._found[key_id] = keys.find(key_id, what, self._stored.read(), _ADVICE)
            patches = values.decode(key.decrypt(encrypted, self._purpose(body)))
        except InvalidInput:
            raise
        except (Altered, ValueError) as error:
            raise CorruptLog(f"{what} cannot be unsealed: {error}. Run `deedlog verify`.") from None
        fields = values.decode(values.encode(body))  # A copy, since the patches change it in place.
        for path, value in patches:
            _parent(fields, path)[path[-1]] = value
        return msgspec.convert(fields | {"sealed": None, "masked": []}, type(body))

    def unseal_if_possible(self, body: B) -> B:
        with suppress(EncryptionKeyError):
            return self.unseal(body)
        return replace(body, sealed=None)

    def rotate(self) -> str:
        """Makes a new stored key, and gives its id. The earlier ones stay, to open what they have sealed."""
        if keys.given() is not None:
            raise InvalidInput(
                "This store's key is DEEDLOG_KEY. Nothing was changed; to rotate it, add it to DEEDLOG_OLD_KEYS and "
                "put a new one in DEEDLOG_KEY."
            )
        self._stored.add(text := keys.new_text())
        return keys.key_from(text).id

    def _newest_key(self) -> Key:
        """Read each time, since another process may have rotated it, or a rollback have taken it."""
        if key := keys.given():
            return key
        if not (texts := self._stored.read()):
            self._stored.add(text := keys.new_text())  # Two who do so at once add one each, and both are kept.
            texts = [text]
        return keys.key_from(texts[-1])

    def _purpose(self, body: Body) -> bytes:
        return b"seal\0%b\0%b" % (self._log_id, body.TYPE.encode())


def _patches(given: Any, masked: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """The smallest parts of `given` that differ, so that one secret does not double a large state."""
    if given is masked:
        return
    if isinstance(given, dict) and isinstance(masked, dict) and list(given) == list(masked):
        for name in given:
            yield from _patches(given[name], masked[name], [*path, name])
    elif isinstance(given, list | tuple) and isinstance(masked, list | tuple) and len(given) == len(masked):
        for index, pair in enumerate(zip(given, masked, strict=True)):
            yield from _patches(*pair, [*path, index])
    elif type(given) is not type(masked) or given != masked or isinstance(given, dict):
        yield path, given


def _parent(fields: Any, path: Path) -> Any:
    for step in path[:-1]:
        fields = fields[step]
    return fields
