"""A topic's address: its brokers, its name, and the settings for connecting."""

import os
import re
from collections.abc import Mapping
from typing import Any

from deedlog.events.errors import InvalidInput

_BROKER = r"(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?"
_URL = re.compile(rf"kafka://({_BROKER}(?:,{_BROKER})*)/([A-Za-z0-9][A-Za-z0-9._-]{{0,199}})")
_PREFIX = "DEEDLOG_KAFKA_"
_POSITIONS = ".positions"

_FILES = ("ssl_cafile", "ssl_certfile", "ssl_keyfile", "ssl_crlfile")
_SECRETS = ("ssl_password", "sasl_plain_password")
_OBJECTS = ("ssl_context", "sasl_oauth_token_provider")
_NUMBERS = ("timeout_ms", "session_timeout_ms", "partitions", "replication_factor")
_CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "compression_type": ("gzip", "snappy", "lz4", "zstd"),
    "ssl_check_hostname": ("true", "false"),
}
_WORDS = ("sasl_mechanism", "sasl_plain_username", "sasl_kerberos_service_name", "sasl_kerberos_domain_name")
# Nothing else passes, since acks, idempotence and the isolation level are what the promises rest on.
_KNOWN = (*_CHOICES, *_FILES, *_SECRETS, *_WORDS, *_NUMBERS, *_OBJECTS)


class Address:
    """A checked kafka:// URL, with settings from the caller and from DEEDLOG_KAFKA_* variables."""

    def __init__(self, url: str, settings: Mapping[str, Any]) -> None:
        found = _URL.fullmatch(url) if isinstance(url, str) else None
        if not found or any(not 0 < int(port) < 65536 for port in re.findall(r":([0-9]+)(?:,|$)", found[1])):
            # What is refused is not shown, because it may hold a password.
            raise InvalidInput(
                "A topic is written kafka://HOST:PORT/NAME, with commas between several brokers. A user and a "
                f"password go in {_PREFIX}SASL_PLAIN_USERNAME and _PASSWORD. Nothing was written."
            )
        self.url, self.brokers, self.name = url, found[1].split(","), found[2]
        if self.name.endswith(_POSITIONS):
            raise InvalidInput(f"Topics that end in {_POSITIONS} are the relay's own. Nothing was written.")
        self.positions = f"{self.name}{_POSITIONS}"
        inherited = {k.removeprefix(_PREFIX).lower(): v for k, v in os.environ.items() if k.startswith(_PREFIX) and v}
        self.settings = {name: _checked(name, value) for name, value in (inherited | dict(settings)).items()}
        self.timeout_s: float = self.settings.get("timeout_ms", 30_000) / 1000
        self._check_login()

    def without_secrets(self, text: str) -> str:
        for name in _SECRETS:
            text = text.replace(self.settings[name], "***") if self.settings.get(name) else text
        return text

    def _check_login(self) -> None:
        given = self.settings
        protocol, mechanism = given.get("security_protocol", "PLAINTEXT"), given.get("sasl_mechanism", "")
        wanted = ["sasl_mechanism"] * protocol.startswith("SASL")
        wanted += ["sasl_plain_username", "sasl_plain_password"] * mechanism.startswith(("PLAIN", "SCRAM"))
        if missing := [name for name in wanted if name not in given]:
            raise _refused(missing[0], f"is needed for {protocol}")
        for layer in ("SASL", "SSL"):
            if layer not in protocol and any(name.startswith(layer.lower()) for name in given):
                raise _refused("security_protocol", f"is {protocol}, which would ignore the {layer} settings")


def _checked(name: str, value: Any) -> Any:
    if name not in _KNOWN:
        raise _refused(name, f"is not known. The settings are: {', '.join(_KNOWN)}")
    if name in _OBJECTS:
        if isinstance(value, str):
            raise _refused(name, "takes an object, and can only be given in Python")
        return value
    text = str(value)
    if name in _NUMBERS:
        if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
            raise _refused(name, "must be a whole number, 1 or more")
        return int(text)
    if name in _FILES and not (os.path.isfile(text) and os.access(text, os.R_OK)):
        raise _refused(name, "does not name a file that can be read")
    if name in _CHOICES:
        if (choice := next((each for each in _CHOICES[name] if each.lower() == text.lower()), None)) is None:
            raise _refused(name, f"must be one of {', '.join(_CHOICES[name])}")
        return {"true": True, "false": False}.get(choice, choice)
    return text.upper() if name == "sasl_mechanism" else text


def _refused(name: str, problem: str) -> InvalidInput:
    return InvalidInput(f"The Kafka setting {name:.60} ({_PREFIX}{name.upper():.60}) {problem}. Nothing was written.")
