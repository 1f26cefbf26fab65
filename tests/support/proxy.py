"""A loopback relay to the test server that can cut a connection at the worst moment."""

import select
import socket
import threading
from contextlib import suppress


class Proxy:
    """Set `fault` and the next packet that holds `marker` meets it.

    "reply": the server gets the request, and its answer is lost. "request": the request is held back
    until `deliver` is set, while the client sees its connection drop.
    """

    def __init__(self, server_port, marker):
        self.server_port, self.marker, self.fault = server_port, marker, None
        self.deliver, self.answered = threading.Event(), threading.Event()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        self.deliver.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=(self.listener.accept()[0],), daemon=True).start()

    def relay(self, client):
        with client, socket.create_connection(("127.0.0.1", self.server_port)) as server, suppress(OSError):
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    if source is client and self.fault and self.marker in data:
                        self.break_at(data, client, server)
                        return
                    (server if source is client else client).sendall(data)

    def break_at(self, request, client, server):
        fault, self.fault = self.fault, None
        if fault == "request":
            client.shutdown(socket.SHUT_RDWR)
            self.deliver.wait(60)
        server.sendall(request)
        answer = b""
        while not answer.endswith(b"Z\0\0\0\5I"):  # ReadyForQuery: the transaction has ended.
            answer += server.recv(65536)
        self.answered.set()
