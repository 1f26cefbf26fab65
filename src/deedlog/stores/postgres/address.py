"""A server's URL, and what may be printed of it."""

import os
import re
from typing import Any

from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from deedlog.events.errors import InvalidInput

# A dead peer is noticed within about half a minute. The URL may say otherwise.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "deedlog",
}
_ADVICE = "Write it as postgresql://user:password@host:port/database, with any @ : / ? # % in a part percent-encoded."


class Address:
    def __init__(self, url: str) -> None:
        # libpq would take the tail of such a password for the host or database, and print it.
        authority, rest = [*re.split("[/?]", url.partition("://")[2], maxsplit=1), ""][:2]
        if authority.count("@") > 1 or "@" in rest:
            raise InvalidInput(f"The store's URL has an @ out of place. {_ADVICE}")
        try:
            given = conninfo_to_dict(url)
        except (ProgrammingError, UnicodeError):
            raise InvalidInput(f"The store's URL is malformed, or has an unknown option. {_ADVICE}") from None
        if not all(port.isdecimal() for port in str(given.get("port", "")).split(",") if port):
            raise InvalidInput(f"The port in the store's URL is not a number. {_ADVICE}")
        self.parameters: dict[str, Any] = _DEFAULTS | given | {"client_encoding": "UTF8"}
        self._secrets = [
            str(s) for s in (given.get("password"), given.get("sslpassword"), os.getenv("PGPASSWORD")) if s
        ]
        user = f"{given['user']}@" if "user" in given else ""
        port = f":{given['port']}" if "port" in given else ""
        self.label = f"postgresql://{user}{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def __repr__(self) -> str:
        return self.label

    def words_of(self, error: BaseException) -> str:
        """The first line of a driver's error, without any password."""
        words = str(error)
        for secret in self._secrets:
            if secret not in self.label:  # Hiding a password that equals the user would give it away.
                words = words.replace(secret, "***")
        return " ".join(words.partition("\n")[0].split()).removeprefix("connection failed: ")
