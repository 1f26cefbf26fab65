"""Northstar Desk's outside systems: a mock billing server and its client, a ticket database, and a refund form."""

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
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

import httpx

from deedlog.events.provider import Receipt
from deedlog.storage.files import atomic_file
from deedlog.testing.processes import ChildProcess

_HOST = "127.0.0.1"

_TIMEOUT_S = 20.0
_STALL_TIMEOUT_S = 0.2
# Made once, before the forks, because making a client is slow. It keeps no connection that two forks could share,
# and takes no proxy from the environment.
_HTTP = httpx.Client(timeout=_TIMEOUT_S, limits=httpx.Limits(max_keepalive_connections=0), trust_env=False)


class BillingRecords:
    """The file in which the billing server records every request before it answers.

    The drill reads the file itself, so what it sees does not pass through the client under test.
    """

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
    """Run the mock billing server in a process of its own, and yield its port.

    With `stalls_once`, the first payment is made and its answer never finishes.
    """
    lock, parent = threading.Lock(), os.getpid()

    class Handler(BaseHTTPRequestHandler):
        """Lists payments on GET, and makes one on POST."""

        def do_GET(self) -> None:
            keys = parse_qs(urlsplit(self.path).query).get("key")
            with lock:
                records.note({"method": "GET", "path": self.path})
                found = [each for each in records.payments() if keys is None or each["key"] in keys]
            self._answer(found)

        def do_POST(self) -> None:
            key = self.headers["Idempotency-Key"]
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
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
        """A server with a thread for each request."""

        daemon_threads = True
        request_queue_size = socket.SOMAXCONN

    def serve() -> None:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        while os.getppid() == parent:
            time.sleep(0.2)

    with Server((_HOST, 0), Handler) as server:
        child, port = ChildProcess(serve, math.inf), server.server_address[1]
    try:
        yield port
    finally:
        child.kill()


class BillingClient:
    """The desk's client for the mock billing server. With `times_out`, it waits only briefly for a payment's answer."""

    def __init__(self, port: int, *, times_out: bool) -> None:
        self._url, self._times_out = f"http://{_HOST}:{port}/refunds", times_out

    def pay(self, key: str, order: int, cents: int) -> dict[str, Any]:
        body, headers = {"order": order, "cents": cents}, {"Idempotency-Key": key}
        with _HTTP.stream("POST", self._url, json=body, headers=headers) as response:
            # Shortened only once billing has begun to answer, so that the time-out always follows the payment.
            if self._times_out:
                response.request.extensions["timeout"]["read"] = _STALL_TIMEOUT_S
            return dict(json.loads(response.read()))

    def lookup(self, key: str) -> list[Receipt]:
        return [receipt_of(each) for each in _HTTP.get(self._url, params={"key": key}).json()]

    def listing(self, since: datetime) -> list[Receipt]:
        return [receipt_of(each) for each in _HTTP.get(self._url).json()]


def receipt_of(payment: dict[str, Any]) -> Receipt:
    arguments = {"order": payment["order"], "cents": payment["cents"]}
    return Receipt(payment["key"], payment["id"], arguments, payment, f"ns-order-{payment['order']}")


class Tickets:
    """The application's own database of ticket statuses: one file, replaced whole."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "tickets.json"
        self._path.write_text("{}")

    def status(self, record: str) -> str | None:
        return self._all().get(record)

    def set_status(self, record: str, status: str) -> None:
        with atomic_file(self._path) as file:
            file.write(json.dumps(self._all() | {record: status}).encode())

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
    """The form with the amount that the agent means to refund. An edit is read once, as if it were then corrected."""

    def __init__(self, folder: Path, cents: int) -> None:
        self._edit, self._used, self._cents = folder / "edit", folder / "edit-used", cents

    @property
    def was_read_edited(self) -> bool:
        return self._used.exists()

    def edit(self, cents: int) -> None:
        self._edit.write_text(str(cents))

    def cents(self) -> int:
        return int(self._edit.replace(self._used).read_text()) if self._edit.exists() else self._cents
