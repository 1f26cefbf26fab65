"""State that a remote caller carries from one request to the next, so that any server can take the next one."""

import base64
import hmac
from typing import Any

from deedlog.events import values
from deedlog.replay.reader import Reader


def seal(reader: Reader, purpose: list[Any], fields: list[Any]) -> str:
    text = base64.urlsafe_b64encode(values.encode(fields)).decode()
    return f"{text}.{_seal_of(reader, purpose, text)}"


def unseal(reader: Reader, purpose: list[Any], ticket: str) -> list[Any] | None:
    """None unless it was sealed in this log for the same purpose."""
    text, _, given = ticket.partition(".")
    if not ticket.isascii() or not hmac.compare_digest(given, _seal_of(reader, purpose, text)):
        return None
    return list(values.decode(base64.urlsafe_b64decode(text)))


def _seal_of(reader: Reader, purpose: list[Any], text: str) -> str:
    return reader.log.identity.value_digest(["ticket", purpose, text])[:32]
