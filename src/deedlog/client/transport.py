"""Sends operations to the service over HTTP, and retries them.

A write carries one Idempotency-Key through all of its tries, so that a retry does not write twice.
"""

import copy
import os
import random
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from deedlog.events import values
from deedlog.events.clock import backoff, in_utc
from deedlog.events.errors import CommitUnknown, DeedlogError, InvalidInput, NotFound, ReadOnly, StoreUnavailable
from deedlog.events.limits import check_count, check_name
from deedlog.projections.conversation_state import ReplyState
from deedlog.replay import subscriptions
from deedlog.replay.paging import Page
from deedlog.service import operations
from deedlog.service.operations import Operation
from deedlog.service.problems import Problem, ServiceError, error_of
from deedlog.service.requests import RequestBody

if TYPE_CHECKING:
    import httpx

T = TypeVar("T")
Query = Mapping[str, object]

PAGE_ITEMS = 1000
_RETRIED_STATUSES = (408, 429, 502, 503, 504)
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2.0
_FEED_TIMEOUT_S = 30.0  # A feed sends something every 10 s.
_decoder: Callable[[Any], Callable[[bytes], Any]] = cache(values.decoder)


class _Unreachable(Exception):
    """A request got no whole response. `was_sent` is false if it is certain that the service never saw it."""

    def __init__(self, cause: Exception, *, was_sent: bool) -> None:
        super().__init__(str(cause) or type(cause).__name__)
        self.was_sent = was_sent


class _Pool:
    """The connections to one service.

    It uses httpx's transport and not its client, so no redirect is followed and no proxy is taken from the
    environment, either of which would hand the token to another host. Nor is an address, with its names, logged.
    """

    def __init__(self, url: str, token: str) -> None:
        try:
            address = urlsplit(url)
            self.host, _ = address.hostname or "", address.port
        except (ValueError, AttributeError):
            address, self.host = urlsplit(""), ""
        if address.scheme not in ("http", "https") or not self.host or address.username or address.query:
            raise InvalidInput("The service's address must be like http://127.0.0.1:8470.")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise InvalidInput("The token must be the text that `deedlog token create` printed.")
        self._base = f"{address.scheme}://{address.netloc}{address.path.rstrip('/')}/v1"
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._by_process: dict[int, httpx.HTTPTransport] = {}  # A forked child must not use its parent's connections.

    def open(
        self, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout_s: float
    ) -> "httpx.Response":
        """Send a request. The response's body is not read yet."""
        import httpx  # Slow to import.

        try:
            request = httpx.Request(method, self._base + target, content=body, headers=self._headers | headers)
        except httpx.InvalidURL as error:
            raise InvalidInput(f"The request's address cannot be used ({error}). Nothing was sent.") from None
        request.extensions["timeout"] = httpx.Timeout(timeout_s).as_dict()
        if (connections := self._by_process.get(os.getpid())) is None:
            # The system's certificates, which are slow to load. Without TLS, a context that trusts none will do.
            is_tls = request.url.scheme == "https"
            trusted = ssl.create_default_context() if is_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            made = httpx.HTTPTransport(trusted, limits=httpx.Limits(max_connections=None, keepalive_expiry=4))
            connections = self._by_process.setdefault(os.getpid(), made)
        try:
            return connections.handle_request(request)
        except httpx.TransportError as error:
            raise _Unreachable(
                error, was_sent=not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            ) from None

    def close(self) -> None:
        if connections := self._by_process.get(os.getpid()):
            connections.close()


class _Retries:
    """The pauses between the tries of one request."""

    def __init__(self, retry_for_s: float) -> None:
        self._retry_for_s, self._pauses = retry_for_s, backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S)
        self._deadline: float | None = None

    def pause_or_raise(self, failure: DeedlogError) -> None:
        """Wait a little longer than last time, or raise the failure once the time for retries is up."""
        self._deadline = self._deadline or time.monotonic() + self._retry_for_s
        asked = getattr(failure, "retry_after", None) or timedelta(0)
        seconds = max(asked.total_seconds(), next(self._pauses) * random.uniform(0.5, 1))
        if time.monotonic() + seconds > self._deadline:
            raise failure
        time.sleep(seconds)


class Transport:
    """Sends operations for a client or for one of its handles. The copies from `at` and `within` share connections."""

    def __init__(self, url: str, token: str, timeout: timedelta, retry_for: timedelta) -> None:
        self._pool = _Pool(url, token)
        self._timeout_s, self._retry_for_s = timeout.total_seconds(), retry_for.total_seconds()
        self._offset: Callable[[], int] | None = None
        self._names: tuple[str, ...] = ()
        self._user: str | None = None

    @property
    def offset(self) -> int | None:
        return None if self._offset is None else self._offset()

    def at(self, offset: int | datetime) -> Self:
        """A copy that reads as it was then, and writes nothing. A time is looked up by the first read."""
        return self._copy(_offset=cache(lambda: self.seq_of(offset)))

    def seq_of(self, offset: int | datetime) -> int:
        if isinstance(offset, datetime):
            return self.call(operations.GET_POSITION, query={"time": offset}).seq
        return check_count(offset, "An offset")

    def within(self, *names: str, user: str | None = None) -> Self:
        """A copy whose paths begin with these names. With a `user`, the service refuses what is another user's."""
        return self._copy(_names=tuple(check_name(each, "name") for each in names), _user=user)

    def call(
        self,
        operation: Operation[T],
        *names: str | int,
        body: RequestBody | None = None,
        query: Query | None = None,
        key: str | None = None,
    ) -> T:
        """Carry an operation out. `names` fill its path in order, and `key` is a write's Idempotency-Key."""
        headers = {}
        if operation.is_write:
            if self.offset is not None:
                raise ReadOnly(f"This client only reads, at offset {self.offset}. Nothing was written.")
            headers["Idempotency-Key"] = os.urandom(16).hex() if key is None else quote(check_name(key, "key"), safe="")
        target, data = self._target(operation, names, query), None if body is None else values.encode(body)
        may_have_written, retries = False, _Retries(self._retry_for_s)
        while True:
            try:
                status, content = _exchange(self._pool, operation.method, target, data, headers, self._timeout_s)
            except _Unreachable as error:
                may_have_written |= operation.is_write and error.was_sent
                retries.pause_or_raise(self._no_answer(error, may_have_written))
                continue
            if status == 200:
                return _decoded(operation.result, content)
            failure = _error(status, content)
            if status not in _RETRIED_STATUSES:
                raise failure
            may_have_written |= operation.is_write and isinstance(failure, CommitUnknown | ServiceError)
            retries.pause_or_raise(self._no_answer(failure, True) if may_have_written else failure)

    def find(self, operation: Operation[T], *names: str | int, query: Query | None = None) -> T | None:
        """Like `call`, but gives None for what is not there."""
        try:
            return self.call(operation, *names, query=query)
        except NotFound:
            return None

    def collect(self, operation: Operation[Page[T]], query: Query, limit: int | None) -> list[T]:
        """The items of one page after another, up to `limit`."""
        found, after = list[T](), None
        while size := PAGE_ITEMS if limit is None else min(PAGE_ITEMS, check_count(limit, "limit") - len(found)):
            page = self.call(operation, query={**query, "limit": size, "after": after})
            found += page.items
            if (after := page.next) is None:
                break
        return found

    def follow(self, operation: Operation[T], *names: str, query: Query) -> "Feed[T]":
        if self._offset is not None:
            raise InvalidInput("This client reads at an earlier offset, so there is nothing to follow.")
        sockets: list[socket.socket] = []
        return Feed(operation.result, self._events(self._target(operation, names, query), sockets), sockets)

    def close(self) -> None:
        self._pool.close()

    def _copy(self, **changed: object) -> Self:
        vars(made := copy.copy(self)).update(changed)
        return made

    def _events(self, target: str, sockets: list[socket.socket]) -> Generator[dict[bytes, bytes], None, None]:
        """The fields of each server-sent event, and none after a break. It then resumes from the last id."""
        resume_from, retries = dict[str, str](), _Retries(self._retry_for_s)
        while True:
            failure: DeedlogError | None = StoreUnavailable("The feed keeps breaking off.")
            try:
                with closing(response := self._pool.open("GET", target, None, resume_from, _FEED_TIMEOUT_S)):
                    if response.status_code != 200:
                        failure = _error(response.status_code, b"".join(_chunks(response)))
                        if response.status_code not in _RETRIED_STATUSES:
                            raise failure
                    else:
                        sockets.append(response.extensions["network_stream"].get_extra_info("socket"))
                        for fields in _server_sent_events(response):
                            if fields.get(b"event") == b"problem":
                                failure = error_of(problem := _decoded(Problem, fields[b"data"]))
                                if problem.status not in _RETRIED_STATUSES:
                                    raise failure
                                break
                            if b"id" in fields:
                                resume_from["Last-Event-ID"] = fields[b"id"].decode()
                            if b"retry" not in fields:  # That is only the greeting, which proves nothing.
                                failure, retries = None, _Retries(self._retry_for_s)
                            yield fields
            except _Unreachable as error:
                failure = failure and self._no_answer(error, False)
            finally:
                sockets.clear()
            yield {}
            if failure:
                retries.pause_or_raise(failure)

    def _target(self, operation: Operation[Any], names: tuple[str | int, ...], query: Query | None) -> str:
        # httpx would take the names "." and ".." for steps in the path.
        quoted = (quote(check_name(str(each), "name"), safe="") for each in (*self._names, *names))
        parts = [each.replace(".", "%2E") if each in (".", "..") else each for each in quoted]
        path = re.sub(r"{\w+:\w+}", "%s", operation.path) % tuple(parts)
        given = {"user": self._user, "at": self.offset if operation.takes_offset else None, **(query or {})}
        sent = {name: _query_value(value) for name, value in given.items() if value is not None and value is not False}
        return f"{path}?{urlencode(sent, doseq=True)}" if sent else path

    def _no_answer(self, cause: Exception, may_have_written: bool) -> DeedlogError:
        words = f"The service at {self._pool.host} gave no answer ({cause})."
        if may_have_written:
            return CommitUnknown(f"{words} It may or may not have been written; retry it under the same key.")
        return StoreUnavailable(f"{words} Nothing was written.")


class Feed(subscriptions.Feed[T]):
    """The items of one of the service's feeds, each once and in order. It reconnects by itself until it is stopped."""

    state: Any = None  # Of a reply, once it has ended.

    def __init__(
        self, kind: type[T], events: Generator[dict[bytes, bytes], None, None], sockets: list[socket.socket]
    ) -> None:
        super().__init__(None)  # type: ignore[arg-type]  # It reads from the service, so it has no reader.
        self._kind, self._events, self._sockets = kind, events, sockets
        self._is_reading = threading.Lock()

    def stop(self) -> None:
        super().stop()
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)  # Wakes a thread that waits for the next event.
        if self._is_reading.acquire(blocking=False):  # Otherwise the thread that is reading closes it.
            self._events.close()
            self._is_reading.release()

    close = stop

    def _refill(self) -> None:
        with self._is_reading:
            fields = next(self._events, None)
        if fields is None or self.is_stopped:
            self.stop()
        elif fields.get(b"event") == b"end":
            self.state = _decoded(ReplyState, fields[b"data"])
            self.stop()
        elif b"data" in fields:
            self._ready.append(_decoded(self._kind, fields[b"data"]))


def _exchange(
    pool: _Pool, method: str, target: str, body: bytes | None, headers: dict[str, str], timeout_s: float
) -> tuple[int, bytes]:
    with closing(response := pool.open(method, target, body, headers, timeout_s)):
        return response.status_code, b"".join(_chunks(response))


def _chunks(response: "httpx.Response") -> Iterator[bytes]:
    import httpx

    try:
        yield from response.iter_bytes()
    except httpx.RequestError as error:
        raise _Unreachable(error, was_sent=True) from None


def _server_sent_events(response: "httpx.Response") -> Iterator[dict[bytes, bytes]]:
    """An event counts only once its closing blank line has arrived.

    httpx's own `iter_lines` would also split at U+2028, which JSON leaves as it is.
    """
    fields, unfinished = dict[bytes, bytes](), list[bytes]()
    for chunk in _chunks(response):
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, unfinished = b"".join([*unfinished, end]), []
            if line:
                name, _, value = line.partition(b": ")
                fields[name] = value
            else:
                yield fields
                fields = {}
        unfinished.append(rest)


def _decoded(kind: type[T], data: bytes) -> T:
    try:
        result: T = _decoder(kind)(data)
    except ValueError as error:
        raise ServiceError(f"The service's answer cannot be understood ({error}).") from None
    return result


def _error(status: int, data: bytes) -> DeedlogError:
    try:
        return error_of(_decoded(Problem, data))
    except ServiceError:
        return ServiceError(f"The service, or a proxy before it, answered with the status {status}.")


def _query_value(value: object) -> object:
    if isinstance(value, Iterator):
        return list(value)
    return in_utc(value).isoformat() if isinstance(value, datetime) else value
