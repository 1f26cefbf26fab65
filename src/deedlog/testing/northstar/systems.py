"""The desk's side of things: its client for billing, and its own database."""

import json
import os
from datetime import datetime
from hashlib import sha256
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from deedlog.events.provider import Receipt
from deedlog.testing.northstar.billing_server import HOST

_PATIENCE_S = 20.0
_PATIENCE_WITH_A_STALL_S = 0.2


class BillingClient:
    def __init__(self, port: int, *, is_impatient: bool) -> None:
        self._port, self._is_impatient = port, is_impatient

    def pay(self, key: str, order: int, cents: int) -> dict[str, Any]:
        return dict(self._request("POST", "/refunds", {"order": order, "cents": cents}, {"Idempotency-Key": key}))

    def lookup(self, key: str) -> list[Receipt]:
        return [receipt_of(each) for each in self._request("GET", f"/refunds?{urlencode({'key': key})}", None, {})]

    def listing(self, since: datetime) -> list[Receipt]:
        return [receipt_of(each) for each in self._request("GET", "/refunds", None, {})]

    def _request(self, method: str, path: str, body: object, headers: dict[str, str]) -> Any:
        # Not urllib, which would follow the environment's proxy settings.
        connection = HTTPConnection(HOST, self._port, timeout=_PATIENCE_S)
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            line = connection.sock
            with connection.getresponse() as response:
                # Shortened only once billing has begun to answer, so that the time-out always follows the payment.
                if self._is_impatient and method == "POST":
                    line.settimeout(_PATIENCE_WITH_A_STALL_S)
                return json.loads(response.read())
        finally:
            connection.close()


def receipt_of(payment: dict[str, Any]) -> Receipt:
    arguments = {"order": payment["order"], "cents": payment["cents"]}
    return Receipt(payment["key"], payment["id"], arguments, payment, f"ns-order-{payment['order']}")


class Tickets:
    """The application's own database: one file, replaced whole."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "tickets.json"
        self._path.write_text("{}")

    def status(self, record: str) -> str | None:
        return self._all().get(record)

    def set_status(self, record: str, status: str) -> None:
        aside = self._path.with_suffix(f".{os.getpid()}")
        aside.write_text(json.dumps(self._all() | {record: status}))
        aside.replace(self._path)

    def save(self) -> str:
        data = self._path.read_bytes()
        restore_point = f"tickets-{sha256(data).hexdigest()[:12]}"
        self._path.with_name(restore_point).write_bytes(data)
        return restore_point

    def rewind(self, restore_point: str) -> None:
        self._path.write_bytes(self._path.with_name(restore_point).read_bytes())

    def _all(self) -> dict[str, str]:
        return dict(json.loads(self._path.read_text()))


class Form:
    """The amount that the agent means to refund. An edit lasts for one reading, as if it were then put right."""

    def __init__(self, folder: Path, cents: int) -> None:
        self._edit, self._used, self._cents = folder / "edit", folder / "edit-used", cents

    @property
    def was_read_edited(self) -> bool:
        return self._used.exists()

    def edit(self, cents: int) -> None:
        self._edit.write_text(str(cents))

    def cents(self) -> int:
        return int(self._edit.replace(self._used).read_text()) if self._edit.exists() else self._cents
