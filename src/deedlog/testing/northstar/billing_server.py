"""The mock billing system: an HTTP server in its own process, which records every request before it answers."""

import json
import math
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from deedlog.testing.processes import Child

HOST = "127.0.0.1"


class Books:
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
def serving(books: Books, *, honours_keys: bool, stalls_once: bool) -> Iterator[int]:
    """Gives the port. With `stalls_once`, the first payment is made and its answer never finishes."""
    lock, parent = threading.Lock(), os.getpid()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            keys = parse_qs(urlsplit(self.path).query).get("key")
            with lock:
                books.note({"method": "GET", "path": self.path})
                found = [each for each in books.payments() if keys is None or each["key"] in keys]
            self._answer(found)

        def do_POST(self) -> None:
            key, body = (
                self.headers["Idempotency-Key"],
                json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            )
            with lock:
                payments = books.payments()
                earlier = next((each for each in payments if honours_keys and each["key"] == key), None)
                paid = None if earlier else {"id": f"re_{len(payments) + 1}", "key": key, **body}
                stalls = stalls_once and not payments
                books.note({"method": "POST", "path": self.path, "key": key, "paid": paid, "stalled": stalls, **body})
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
        child, port = Child(serve, math.inf), server.server_address[1]
    try:
        yield port
    finally:
        child.kill()
