"""Receivers of notifications, on loopback: a webhook endpoint that checks signatures, and a mail server."""

import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import standardwebhooks
from aiosmtpd.controller import Controller

SECRET = "whsec_" + "c2VjcmV0" * 5


class Endpoint(ThreadingHTTPServer):
    """`answer(body)` gives the status. `accepted` holds the bodies that got a 200, with their verified "id"."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook/t0ken"
        self.requests, self.accepted, self.location = [], [], None
        self.answer = lambda body: 200

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def about(self, field="key"):
        return [(each["type"], each["data"][field]) for each in self.accepted]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        body = json.loads(data)
        if "webhook-id" in self.headers:
            body = standardwebhooks.Webhook(SECRET).verify(data, dict(self.headers)) | {
                "id": self.headers["webhook-id"]
            }
        self.server.requests.append(body)
        if (status := self.server.answer(body)) == 200:
            self.server.accepted.append(body)
        with suppress(OSError):  # The sender may have been killed.
            self.send_response(status)
            self.send_header("location", self.server.location or "/")
            self.send_header("content-length", "2")
            self.end_headers()
            self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@contextmanager
def mailbox():
    """Gives an Apprise URL, and the list of the mails that have arrived."""
    mails = []

    class Keeper:
        async def handle_DATA(self, server, session, envelope):
            mails.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (server := Controller(Keeper(), hostname="127.0.0.1", port=port, server_hostname="localhost")).start()
    try:
        yield f"mailto://127.0.0.1:{port}?from=deedlog@example.com&to=leads@example.com", mails
    finally:
        server.stop()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found
