"""Requests and their retries. Every write carries one key through all of its tries, so a retry is always safe."""

import copy
import http.client
import os
import random
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from datetime import datetime, timedelta
from functools import cache
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from deedlog.events import values
from deedlog.events.clock import in_utc
from deedlog.events.errors import CommitUnknown, DeedlogError, InvalidInput, NotFound, ReadOnly, StoreUnavailable
from deedlog.events.limits import check_name
from deedlog.service.problems import Problem, ServiceError, error_of

T = TypeVar("T")
Query = Mapping[str, object]

_PASSING = (408, 429, 502, 503, 504)
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2.0
_SILENCE_S = 30.0  # A feed sends something every 10 s.
_CUT_OFF = (OSError, http.client.HTTPException)
_decoder: Callable[[Any], Callable[[bytes], Any]] = cache(values.decoder)


def path(*parts: str | int) -> str:
    return "".join(f"/{quote(check_name(str(part), 'name'), safe='')}" for part in parts)


class Transport:
    def __init__(self, url: str, token: str, timeout: timedelta, retry_for: timedelta) -> None:
        try:
            address = urlsplit(url)
            self._host, self._port = address.hostname or "", address.port
        except (ValueError, AttributeError):
            address, self._host = urlsplit(""), ""
        if address.scheme not in ("http", "https") or not self._host or address.username or address.query:
            raise InvalidInput("The service's address must be like http://127.0.0.1:8470.")
        if not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise InvalidInput("The token must be the text that `deedlog token create` printed.")
        self._kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        self._prefix, self._token = f"{address.path.rstrip('/')}/v1", token
        self._timeout_s, self._retry_for_s = timeout.total_seconds(), retry_for.total_seconds()
        self._idle: list[http.client.HTTPConnection] = []
        self._process, self._lock = os.getpid(), threading.Lock()
        self.offset: int | None = None
        self._user: str | None = None

    def at(self, offset: int) -> Self:
        """It shares the connections, reads as it was then, and writes nothing."""
        (past := self._twin()).offset = offset
        return past

    def of_user(self, user: str | None) -> Self:
        """For the routes of one conversation or run, which then refuse another user's."""
        (own := self._twin())._user = user
        return own

    def get(self, kind: type[T], route: str, query: Query | None = None) -> T:
        """Of the present, whatever the offset."""
        return self._ask(kind, "GET", self._address(route, query), None, {})

    def read(self, kind: type[T], route: str, query: Query | None = None) -> T:
        return self.get(kind, route, {"at": self.offset, **(query or {})})

    def find(self, kind: type[T], route: str, query: Query | None = None) -> T | None:
        try:
            return self.read(kind, route, query)
        except NotFound:
            return None

    def query(self, kind: type[T], route: str, body: object) -> T:
        return self._ask(kind, "POST", route, values.encode(body), {})

    def write(
        self, kind: type[T], method: str, route: str, body: object, key: str | None = None, query: Query | None = None
    ) -> T:
        if self.offset is not None:
            raise ReadOnly(f"This is the memory as it was at {self.offset}. Nothing was written.")
        named = os.urandom(16).hex() if key is None else quote(check_name(key, "key"), safe="")
        data = None if body is None else values.encode(body)
        return self._ask(kind, method, self._address(route, query), data, {"Idempotency-Key": named})

    def events(self, route: str, query: Query) -> Iterator[tuple[str, bytes]]:
        """The kind and data of each server-sent event. After a break it resumes from the last id."""
        if self.offset is not None:
            raise InvalidInput(f"This is the memory as it was at {self.offset}, so there is nothing to follow.")
        address = self._prefix + self._address(route, query)
        place: dict[str, str] = {}
        while True:
            for pause in self._pauses():
                try:
                    with closing(connection := self._kind(self._host, self._port, timeout=_SILENCE_S)):
                        connection.request("GET", address, None, self._headers(place))
                        with connection.getresponse() as answer:
                            if answer.status != 200:
                                failure = _error(answer.status, answer.read())
                                if answer.status not in _PASSING:
                                    raise failure
                            elif (yield from _events(answer, place)):
                                break
                            else:
                                failure = StoreUnavailable("The feed keeps breaking off.")
                except _CUT_OFF as error:
                    failure = self._unreachable(error, may_have_written=False)
                pause(failure)

    def close(self) -> None:
        self._notice_fork()
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _twin(self) -> Self:
        self._notice_fork()  # Or each twin in a child would start a pool of its own.
        return copy.copy(self)

    def _address(self, route: str, query: Query | None) -> str:
        return route + _encoded({"user": self._user, **(query or {})})

    def _ask(self, kind: type[T], method: str, route: str, body: bytes | None, headers: dict[str, str]) -> T:
        may_have_written, pauses = False, self._pauses()
        while True:
            connection, pause = self._connection(), next(pauses)
            try:
                if connection.sock is None:
                    connection.connect()
                was_in_doubt, may_have_written = may_have_written, bool(headers)
                status, data = _exchange(connection, method, self._prefix + route, body, self._headers(headers))
            except BaseException as error:
                connection.close()
                if not isinstance(error, _CUT_OFF):
                    raise
                pause(self._unreachable(error, may_have_written=may_have_written))
                continue
            with self._lock:
                self._idle.append(connection)
            if status == 200:
                return _decoded(kind, data)
            failure = _error(status, data)
            if status not in _PASSING:
                raise failure
            may_have_written &= was_in_doubt or isinstance(failure, CommitUnknown | ServiceError)
            pause(self._unreachable(failure, may_have_written=True) if may_have_written else failure)

    def _pauses(self) -> Iterator[Callable[[DeedlogError], None]]:
        """Each waits a little longer than the last, or raises the failure once the time for retries is up."""
        deadline, longest = None, _FIRST_PAUSE_S

        def pause(failure: DeedlogError) -> None:
            nonlocal deadline, longest
            deadline = deadline or time.monotonic() + self._retry_for_s
            asked = getattr(failure, "retry_after", None) or timedelta(0)
            seconds = max(asked.total_seconds(), random.uniform(longest / 2, longest))
            if time.monotonic() + seconds > deadline:
                raise failure
            time.sleep(seconds)
            longest = min(longest * 2, _LONGEST_PAUSE_S)

        while True:
            yield pause

    def _notice_fork(self) -> None:
        """A child must not talk over its parent's connections."""
        if self._process != os.getpid():
            self._process, self._lock, self._idle = os.getpid(), threading.Lock(), []

    def _connection(self) -> http.client.HTTPConnection:
        self._notice_fork()
        with self._lock:
            return self._idle.pop() if self._idle else self._kind(self._host, self._port, timeout=self._timeout_s)

    def _headers(self, more: dict[str, str]) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json", **more}

    def _unreachable(self, cause: BaseException, *, may_have_written: bool) -> DeedlogError:
        words = f"The service at {self._host} gave no answer ({str(cause) or type(cause).__name__})."
        if may_have_written:
            return CommitUnknown(f"{words} It may or may not have been written; retry it under the same key.")
        return StoreUnavailable(f"{words} Nothing was written.")


def _exchange(
    connection: http.client.HTTPConnection, method: str, route: str, body: bytes | None, headers: dict[str, str]
) -> tuple[int, bytes]:
    connection.request(method, route, body, headers)
    answer = connection.getresponse()
    return answer.status, answer.read()


def _events(answer: http.client.HTTPResponse, place: dict[str, str]) -> Generator[tuple[str, bytes], None, bool]:
    """True if the server said anything at all. An event counts only once its closing blank line has arrived."""
    fields, has_spoken = dict[bytes, bytes](), False
    with suppress(*_CUT_OFF):
        while (line := answer.readline()).endswith(b"\n"):
            if line != b"\n":
                name, _, value = line[:-1].partition(b": ")
                fields[name] = value
                continue
            if fields.get(b"event") == b"problem":
                if (problem := _decoded(Problem, fields[b"data"])).status not in _PASSING:
                    raise error_of(problem)
                return False
            if b"id" in fields:
                place["Last-Event-ID"] = fields[b"id"].decode()
            if b"data" in fields:
                yield fields.get(b"event", b"").decode(), fields[b"data"]
            has_spoken, fields = has_spoken or b"retry" not in fields, {}
    return has_spoken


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


def _encoded(query: Query | None) -> str:
    def text(value: object) -> object:
        if isinstance(value, Iterator):
            return list(value)
        return in_utc(value).isoformat() if isinstance(value, datetime) else value

    given = {name: text(value) for name, value in (query or {}).items() if value is not None and value is not False}
    return f"?{urlencode(given, doseq=True)}" if given else ""
