"""Systems."""

import json
import math
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from hashlib import sha256
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from deedlog.events.provider import Receipt
from deedlog.testing.processes import ChildProcess

# --- The mock billing system: an HTTP server in its own process, which records every request before it answers.

HOST = "127.0.0.1"


class BillingRecords:
    """Billing's own records. The drill reads the file, so they do not pass through the client under test."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch()

    def requests(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self._path.read_text().split("\n")[:-1]]

    def payments(self) -> list[dict[str, Any]]:
        return [request["paid"] for request in self.requests() if request.get("paid")]

    def note(self, request: dict[str, Any]) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(request) + "\n")


@contextmanager
def billing_server(records: BillingRecords, *, honours_keys: bool, stalls_once: bool) -> Iterator[int]:
    """Gives the port. With `stalls_once`, the first payment is made and its answer never finishes."""
    lock, parent = threading.Lock(), os.getpid()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            keys = parse_qs(urlsplit(self.path).query).get("key")
            with lock:
                records.note({"method": "GET", "path": self.path})
                found = [each for each in records.payments() if keys is None or each["key"] in keys]
            self._answer(found)

        def do_POST(self) -> None:
            key, body = (
                self.headers["Idempotency-Key"],
                json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            )
            with lock:
                payments = records.payments()
                earlier = next((each for each in payments if honours_keys and each["key"] == key), None)
                paid = None if earlier else {"id": f"re_{len(payments) + 1}", "key": key, **body}
                stalls = stalls_once and not payments
                records.note({"method": "POST", "path": self.path, "key": key, "paid": paid, "stalled": stalls, **body})
            self._answer(earlier or paid, stalls=stalls)

        def _answer(self, value: object, *, stalls: bool = False) -> None:
            data = json.dumps(value).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            if stalls:
                self.rfile.read()  # Until the client gives up.
            else:
                self.wfile.write(data)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = socket.SOMAXCONN

    def serve() -> None:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        while os.getppid() == parent:
            time.sleep(0.2)

    with Server((HOST, 0), Handler) as server:
        child, port = ChildProcess(serve, math.inf), server.server_address[1]
    try:
        yield port
    finally:
        child.kill()


# --- The desk's side of things: its client for billing, and its own database.

_TIMEOUT_S = 20.0
_STALL_TIMEOUT_S = 0.2


class BillingClient:
    def __init__(self, port: int, *, times_out: bool) -> None:
        self._port, self._times_out = port, times_out

    def pay(self, key: str, order: int, cents: int) -> dict[str, Any]:
        return dict(self._request("POST", "/refunds", {"order": order, "cents": cents}, {"Idempotency-Key": key}))

    def lookup(self, key: str) -> list[Receipt]:
        return [receipt_of(each) for each in self._request("GET", f"/refunds?{urlencode({'key': key})}", None, {})]

    def listing(self, since: datetime) -> list[Receipt]:
        return [receipt_of(each) for each in self._request("GET", "/refunds", None, {})]

    def _request(self, method: str, path: str, body: object, headers: dict[str, str]) -> Any:
        # Not urllib, which would follow the environment's proxy settings.
        connection = HTTPConnection(HOST, self._port, timeout=_TIMEOUT_S)
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            line = connection.sock
            with connection.getresponse() as response:
                # Shortened only once billing has begun to answer, so that the time-out always follows the payment.
                if self._times_out and method == "POST":
                    line.settimeout(_STALL_TIMEOUT_S)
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
