"""Limits on clients' connections: how many are open, how large a request's head is, and how long a client may take.

Uvicorn's parser does all the reading. These classes only count bytes and seconds between the steps that it reports.
"""

import asyncio
import resource
from collections import OrderedDict
from contextlib import suppress

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from deedlog.events import values
from deedlog.events.errors import DeedlogError, InvalidInput, LimitExceeded, StoreUnavailable
from deedlog.service import logs
from deedlog.service.problems import MEDIA_TYPE, problem_of
from deedlog.service.settings import Settings

_MOST_HEAD_BYTES = 32 * 1024  # Room for ten names of full length, with every byte percent-encoded.
_MOST_HEADERS = 128
_MOST_PIPELINED = 32
_LEAST_BODY_BYTES_PER_S = 1024


def most_connections(wanted: int) -> int:
    """Raises the process's limit on open files if it can. Half of the limit is kept for the stores."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= 2 * wanted:
        return wanted
    with suppress(OSError, ValueError):  # macOS has a ceiling below the hard limit that it reports.
        raised = 2 * wanted if hard == resource.RLIM_INFINITY else min(2 * wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return soft // 2


class Connections:
    """The open connections of one server, in the order in which they were opened or last sent a request.

    A new connection is always let in, and the oldest that carries no request with a good token makes room for it.
    Turning newcomers away instead would let silent connections keep out the health check.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.open: OrderedDict[Connection, None] = OrderedDict()

    def protocol(self) -> type["Connection"]:
        """The class that uvicorn makes each connection from."""
        return type("Connection", (Connection,), {"peers": self})

    def add(self, newcomer: "Connection") -> None:
        for _ in range(len(self.open)):
            if len(self.open) < self.settings.most_connections:
                break
            if (oldest := next(iter(self.open))).is_authenticated:
                self.open.move_to_end(oldest)
            else:
                oldest.drop()
        self.open[newcomer] = None

    def tick(self, seconds: float) -> None:
        for each in list(self.open):
            each.tick(seconds)


class Connection(HttpToolsProtocol):
    """Uvicorn's HTTP/1.1 connection, which by itself takes heads of any size and waits for ever."""

    peers: Connections

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._seconds_left = self.peers.settings.read_s
        self._head_bytes = 0  # Also counts trailers and the framing of chunks: all that is not a body.
        self._is_in_head = False
        self._unsent_bytes, self._stalled_s = 0, 0.0
        self.peers.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.peers.open.pop(self, None)
        super().connection_lost(exc)

    @property
    def is_authenticated(self) -> bool:
        """Whether a request with a good token is being answered."""
        return self._is_answering and "caller" in self.cycle.scope["state"]

    @property
    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def drop(self) -> None:
        """`close` would wait for the client to read what is unsent."""
        self.peers.open.pop(self, None)
        self.transport.abort()

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = _MOST_HEAD_BYTES - self._head_bytes
            piece, data = data[:room], data[room:]
            self._head_bytes += len(piece)
            super().data_received(piece)
            if self._head_bytes >= _MOST_HEAD_BYTES or len(self.headers or ()) > _MOST_HEADERS:
                self._refuse_head()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_in_head = True

    def on_headers_complete(self) -> None:
        if len(self.headers) > _MOST_HEADERS:
            self._refuse_head()
        elif len(self.pipeline) >= _MOST_PIPELINED:
            self.drop()
        if self.transport.is_closing():
            raise InvalidInput("The connection is closed.")  # Stops the parser, so that no request is started.
        self._head_bytes, self._is_in_head, self._seconds_left = 0, False, self.peers.settings.read_s
        self.peers.open.move_to_end(self)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if not self.cycle.response_complete:  # A body that has been refused earns no time.
            earned_s = len(body) / _LEAST_BODY_BYTES_PER_S
            self._seconds_left = min(self._seconds_left + earned_s, self.peers.settings.stall_s)
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._seconds_left = self.peers.settings.read_s
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, InvalidInput("The request is not well-formed HTTP/1.1. Nothing was done."))

    def tick(self, seconds: float) -> None:
        """Only time in which the server waits for the client counts, so a feed or a slow store uses up none."""
        before, self._unsent_bytes = self._unsent_bytes, self.transport.get_write_buffer_size()
        self._stalled_s = self._stalled_s + seconds if 0 < before == self._unsent_bytes else 0
        if self._stalled_s > self.peers.settings.stall_s:
            self.drop()
        elif not self._unsent_bytes and self._waits_for_client():
            self._seconds_left -= seconds
            if self._seconds_left > 0:
                return
            if self._is_in_head or self._is_answering:
                self._refuse(408, StoreUnavailable("The request came too slowly. Nothing was done; send it again."))
            else:
                self.drop()

    def _waits_for_client(self) -> bool:
        if not self._is_answering:
            return True
        is_held_up = self.pipeline or self.flow.read_paused or self.cycle.waiting_for_100_continue
        return self.cycle.more_body and not is_held_up

    def _refuse_head(self) -> None:
        limits = f"{_MOST_HEAD_BYTES:,} bytes and {_MOST_HEADERS} headers"
        self._refuse(431, LimitExceeded(f"A request's address and headers may have {limits}. Nothing was done."))

    def _refuse(self, status: int, error: DeedlogError) -> None:
        if self.transport.is_closing():
            return
        logs.line_soon("connection refused", {"status": status})
        cycle = self.cycle
        if self._is_answering and (self.pipeline or cycle.response_started or not cycle.more_body):
            self.drop()  # The client would take the refusal for the answer to a request that is being carried out.
            return
        if self._is_answering:
            cycle.disconnected = True
        body = values.encode(problem_of(error, status))
        head = f"content-type: {MEDIA_TYPE}\r\ncontent-length: {len(body)}\r\nconnection: close\r\n\r\n"
        self.transport.write(STATUS_LINE[status] + head.encode() + body)
        self.transport.close()
