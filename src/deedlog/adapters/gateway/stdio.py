"""MCP over standard input and output, one message a line: with a server's process, and with the host."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO

from deedlog.adapters.gateway import jsonrpc
from deedlog.adapters.gateway.jsonrpc import MAX_MESSAGE_BYTES, Json
from deedlog.events import values
from deedlog.events.errors import InvalidInput

_EXIT_S = 2.0
_TOO_LONG = f"it is longer than {MAX_MESSAGE_BYTES >> 20} MiB"
_logger = logging.getLogger("deedlog.gateway")


class _LineWriter:
    """Writes whole messages to a pipe, from any thread."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe, self._lock = pipe, threading.Lock()

    def write(self, message: Json) -> bool:
        """False if the pipe is closed."""
        line = values.encode(message) + b"\n"
        with self._lock, suppress(OSError, ValueError):
            self._pipe.write(line)
            self._pipe.flush()
            return True
        return False

    def close(self) -> None:
        """Does nothing while a write is stuck, since closing would wait for it."""
        if self._lock.acquire(timeout=_EXIT_S):
            with suppress(OSError):
                self._pipe.close()
            self._lock.release()


def _lines(pipe: IO[bytes]) -> Iterator[bytes | None]:
    """The lines that are not blank, with None for one that is too long."""
    while line := pipe.readline(MAX_MESSAGE_BYTES + 1):
        if len(line) > MAX_MESSAGE_BYTES:
            yield None
            while line and not line.endswith(b"\n"):
                line = pipe.readline(MAX_MESSAGE_BYTES)
        elif not line.isspace():
            yield line


class ServerProcess:
    """A server that the gateway has started. It shares the gateway's standard error."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        on_message: Callable[[Json], None],
        on_end: Callable[[str], None],
    ) -> None:
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        except OSError as error:
            raise InvalidInput(f"The server {command[0]!r:.200} cannot be started: {error.strerror}.") from None
        if self._process.stdin is None or self._process.stdout is None:
            raise TypeError("The server's process has no pipes")
        self._writer = _LineWriter(self._process.stdin)
        self._reader = threading.Thread(target=self._read, args=(self._process.stdout, on_message, on_end), daemon=True)
        self._reader.start()

    def send(self, message: Json) -> None:
        if not self._writer.write(message):
            self._process.terminate()  # It no longer listens. Its end answers what is open.

    def close(self) -> None:
        """Close its input, and then insist, as the protocol says."""
        self._writer.close()
        for insist in (self._process.terminate, self._process.kill):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_S)
            insist()
        self._process.wait()
        self._writer.close()
        self._reader.join(_EXIT_S)

    def _read(self, pipe: IO[bytes], on_message: Callable[[Json], None], on_end: Callable[[str], None]) -> None:
        reason = "The server's connection has ended."
        try:
            for line in _lines(pipe):
                if line is None:
                    reason = f"The server sent a message that cannot be relayed: {_TOO_LONG}."
                    return
                try:
                    messages = jsonrpc.parse(line)
                except ValueError:
                    _logger.warning("The server printed: %s", line[:1000].decode(errors="replace").rstrip())
                    continue
                for message in messages:
                    on_message(message)
            with suppress(subprocess.TimeoutExpired):
                reason = f"The server has exited with status {self._process.wait(0.2)}."
        finally:
            pipe.close()
            on_end(reason)


class StdioHost:
    """The host at the other end of this process's standard input and output.

    It takes both for itself. From then on, whatever else is printed, by any library, goes to standard error.
    """

    def __init__(self) -> None:
        sys.stdout.flush()
        self._input, self._writer = os.fdopen(os.dup(0), "rb"), _LineWriter(os.fdopen(os.dup(1), "wb"))
        os.dup2(2, 1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)

    def send(self, message: Json, about: object = None) -> bool:
        return self._writer.write(message)

    def read(self, on_message: Callable[[Json], None]) -> None:
        """Pass on each message, until the host closes its end."""
        for line in _lines(self._input):
            try:
                if line is None:
                    raise ValueError(_TOO_LONG)
                messages = jsonrpc.parse(line)
            except ValueError as error:
                self.send(jsonrpc.response(None, jsonrpc.failure(jsonrpc.PARSE_ERROR, f"Not a message: {error}.")))
                continue
            for message in messages:
                on_message(message)
