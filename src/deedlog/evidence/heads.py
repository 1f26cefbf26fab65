"""Signed heads. Kept away from the store, they catch a log that was cut short or rewritten whole."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from deedlog.events.errors import DeedlogError, InvalidInput, NewerFormat
from deedlog.events.limits import MIB
from deedlog.events.ports import Checkpoint
from deedlog.evidence import keys
from deedlog.evidence.files import FilePath, as_path, read_ascii
from deedlog.evidence.records import FORMAT, SignedHead, head_statement
from deedlog.replay.reader import Reader

OneHead = SignedHead | Mapping[str, Any]
Heads = FilePath | OneHead | Iterable[OneHead]

_MOST_FILE_BYTES = 256 * MIB
_NOT_SPACE = re.compile(r"\S")


class BadSignature(DeedlogError):
    """A signed head was altered, or was signed with another key."""


def sign_head(reader: Reader, key: keys.PrivateKey) -> SignedHead:
    """Signs the head as it is. It does not verify the log."""
    private, head, log = keys.load_private_key(key), reader.head(), reader.log
    unsigned = SignedHead(
        FORMAT, log.tenant, log.identity.log_id.hex(), head.seq, head.epoch, head.link.hex(),
        reader.now().isoformat(), keys.public_key_of(private), signature="",
    )  # fmt: skip
    return msgspec.structs.replace(unsigned, signature=keys.sign_bytes(private, head_statement(unsigned)))


def check_head(signed: FilePath | OneHead, public_key: keys.PublicKey) -> Checkpoint:
    found = check_heads(signed, public_key)
    if len(found) > 1:
        raise InvalidInput(f"One signed head was expected, but there are {len(found):,}.")
    return found[0]


def check_heads(signed: Heads, public_key: keys.PublicKey | None) -> list[Checkpoint]:
    """Positions that the log must still hold. Raises unless there is one at least, and `public_key` signed them all."""
    if public_key is None:
        raise InvalidInput("Signed heads need the signer's public key. The one inside a head proves nothing.")
    trusted, found = keys.load_public_key(public_key), []
    for number, given in enumerate(_each(signed), 1):
        head = _as_head(given, number)
        if head.public_key != trusted:
            raise BadSignature(f"Signed head {number} names the key {head.public_key}, not the one that was given.")
        if not keys.is_signed(trusted, head.signature, head_statement(head)):
            raise BadSignature(f"The signature of signed head {number} does not hold: it was altered or forged.")
        found.append(Checkpoint(head.seq, bytes.fromhex(head.link)))
    if not found:
        raise InvalidInput("There is no signed head to check. `deedlog sign` makes one.")
    return found


def _each(signed: Heads) -> Iterable[object]:
    if isinstance(signed, str | os.PathLike):
        return _read(signed)
    return signed if isinstance(signed, Iterable) and not isinstance(signed, Mapping) else [signed]


def _read(path: FilePath) -> Iterator[object]:
    what = "file of signed heads"
    text, end = read_ascii(as_path(path, what), what, _MOST_FILE_BYTES).decode(errors="replace"), 0
    decoder = json.JSONDecoder()
    while start := _NOT_SPACE.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            line = text.count("\n", 0, start.start()) + 1
            raise InvalidInput(f"Line {line} of {path} is not a signed head: it is not whole JSON.") from None
        yield from value if isinstance(value, list) else [value]


def _as_head(given: object, number: int) -> SignedHead:
    # Through its fields, since making a struct checks none of them.
    fields = msgspec.structs.asdict(given) if isinstance(given, SignedHead) else given
    if isinstance(fields, Mapping) and isinstance(version := fields.get("format"), int) and version > FORMAT:
        raise NewerFormat(f"Signed head {number} is in a later format than {FORMAT}. Upgrade deedlog.")
    try:
        return msgspec.convert(fields, SignedHead)
    except (msgspec.MsgspecError, ValueError) as error:
        raise InvalidInput(f"Item {number} is not a signed head: {error!s:.200}.") from None
