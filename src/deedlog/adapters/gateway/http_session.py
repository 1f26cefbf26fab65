"""A session as hosts reach it over HTTP: which open response each of the server's messages belongs to."""

import asyncio
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.gateway import Gateway
from deedlog.adapters.gateway.host_session import HostSession
from deedlog.adapters.gateway.jsonrpc import Json, RequestId, at

_SUBSCRIPTION = f"{jsonrpc.META_PREFIX}subscriptionId"
_MOST_UNREAD = 10_000


class Stream:
    """One open HTTP response. Its `queue` gets messages from any thread, and then None."""

    def __init__(self) -> None:
        self.queue, self._loop = asyncio.Queue[Json | None](), asyncio.get_running_loop()

    def put(self, message: Json | None) -> bool:
        if message is not None and "method" in message and self.queue.qsize() > _MOST_UNREAD:
            return False
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self.queue.put_nowait, message)
            return True
        return False


class _OpenRequest(Struct, frozen=True):
    """A request that has no response yet, with the id and the progress token that its host gave it."""

    stream: Stream
    id: RequestId
    token: RequestId | None
    takes_others: bool


class HttpSession:
    """The requests of one host that made a handshake or, if `is_shared`, all of one user's that carry an envelope.

    Those come from any number of hosts, which choose their ids alone, so a shared session gives each another.
    """

    def __init__(self, gateway: Gateway, user: str | None, on_end: Callable[[], None], *, is_shared: bool) -> None:
        self.user, self.is_shared = user, is_shared
        self._used_at, self._numbers, self._lock = time.monotonic(), itertools.count(1), threading.Lock()
        self._open: dict[RequestId, _OpenRequest] = {}
        self._listener: Stream | None = None
        self._unsent: deque[Json] = deque(maxlen=100)
        self._session = HostSession(gateway, user, self._send, lambda _: on_end())

    @property
    def idle_seconds(self) -> float:
        return 0 if self._open or self._listener else time.monotonic() - self._used_at

    def post(self, messages: list[Json], stream: Stream) -> None:
        """Pass on the messages of one POST. `stream` ends once each request among them has its response."""
        with self._lock:
            self._used_at = time.monotonic()
            messages = [self._opened(each, stream) if jsonrpc.is_request(each) else each for each in messages]
        for message in messages:
            self._session.receive(message)
            if message.get("method") == jsonrpc.CANCELLED:
                with self._lock:
                    self._close_request(jsonrpc.id_in(at(message, "params"), "requestId"), None)

    def listen(self, stream: Stream) -> None:
        """Take a GET's stream, for the messages that belong to no request."""
        with self._lock:
            if self._listener:
                self._listener.put(None)
            self._listener = stream
            while self._unsent:
                stream.put(self._unsent.popleft())

    def disconnect(self, stream: Stream) -> list[Json]:
        """Forget a stream that has closed. Gives the cancellations to post: with an envelope, closing is one."""
        with self._lock:
            self._used_at = time.monotonic()
            self._listener = None if self._listener is stream else self._listener
            left = [id for id, request in self._open.items() if request.stream is stream]
            for id in left:
                del self._open[id]
        return [jsonrpc.notification(jsonrpc.CANCELLED, {"requestId": id}) for id in left if self.is_shared]

    def close(self) -> None:
        self._session.close()
        ended = jsonrpc.failure(jsonrpc.CONNECTION_CLOSED, "The connection to the server has ended.")
        with self._lock:
            for id in list(self._open):
                self._close_request(id, jsonrpc.response(id, ended))
            if self._listener:
                self._listener.put(None)

    def _opened(self, message: Json, stream: Stream) -> Json:
        params, meta = at(message, "params"), at(message, "params", "_meta")
        id, token = next(self._numbers) if self.is_shared else message["id"], jsonrpc.id_in(meta, "progressToken")
        takes_others = f"{jsonrpc.META_PREFIX}logLevel" in meta if self.is_shared else True
        self._close_request(id, None)  # A host that uses an id again has given up on the first.
        self._open[id] = _OpenRequest(
            stream, message["id"], token, takes_others and message["method"] != "subscriptions/listen"
        )
        if self.is_shared and token is not None:
            message = message | {"params": params | {"_meta": meta | {"progressToken": id}}}
        return message | {"id": id}

    def _send(self, message: Json, about: RequestId | None) -> bool:
        with self._lock:
            if "method" not in message:
                return self._close_request(jsonrpc.id_in(message, "id"), message)
            if request := self._request_for(message, about):
                return request.stream.put(_in_terms_of(request, message) if self.is_shared else message)
            if self._listener:
                return self._listener.put(message)
            if not self.is_shared:
                self._unsent.append(message)
            return False

    def _request_for(self, message: Json, about: RequestId | None) -> _OpenRequest | None:
        method, params = message["method"], at(message, "params")
        named = about if about is not None else jsonrpc.id_in(at(params, "_meta"), _SUBSCRIPTION)
        if self.is_shared and named is None:
            named = jsonrpc.id_in(params, "requestId" if method == jsonrpc.CANCELLED else "progressToken")
        if named is not None and (named in self._open or self.is_shared):
            return self._open.get(named)
        if method == "notifications/progress":
            return next((each for each in self._open.values() if each.token == params.get("progressToken")), None)
        if method.endswith(("list_changed", "resources/updated")) and (self._listener or self.is_shared):
            return None
        # A server's pipe does not say which request a log line or a question belongs to. Any of this user's will do.
        return next((each for each in reversed(self._open.values()) if each.takes_others), None)

    def _close_request(self, id: RequestId | None, response: Json | None) -> bool:
        if id is None or (request := self._open.pop(id, None)) is None:
            return False
        is_sent = response is not None and request.stream.put(_in_terms_of(request, response) | {"id": request.id})
        if not any(each.stream is request.stream for each in self._open.values()):
            request.stream.put(None)
        return is_sent


def _in_terms_of(request: _OpenRequest, message: Json) -> Json:
    """The message, with the host's own id and token wherever it refers to the request."""
    part = "params" if "method" in message else "result"
    body = dict(at(message, part))
    if _SUBSCRIPTION in (meta := at(body, "_meta")):
        body["_meta"] = meta | {_SUBSCRIPTION: request.id}
    if message.get("method") == "notifications/progress":
        body["progressToken"] = request.token
    elif message.get("method") == jsonrpc.CANCELLED:
        body["requestId"] = request.id
    return message | {part: body} if body else message
