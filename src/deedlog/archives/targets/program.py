"""The archive target for `exec:` locations, where any program keeps the objects. See docs/how-to/archive-targets.md.

The log records where its archives are, and reading purged history opens them. A log may come from anyone, so a command
in it runs only if this user has also given that very command: see `trust_command`.
"""

import base64
import fcntl
import json
import os
import re
import selectors
import shlex
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from io import FileIO
from pathlib import Path
from typing import Any, Literal

from deedlog.archives.targets.conventions import (
    FIRST_PAUSE_S,
    LONGEST_PAUSE_S,
    RETRIES,
    check_name,
    cut_short,
    timeout_s,
)
from deedlog.events.clock import backoff
from deedlog.events.errors import ArchiveError
from deedlog.events.limits import MIB
from deedlog.storage.files import state_folder

Trouble = Literal["hung", "too much", "pipe held"]

_CHUNK_BYTES = 1 << 16
_KEPT_STDERR_BYTES = 4096
_POLL_S = 0.05
# How long the output may stay open once the program has ended, for a filter such as `tee` to finish.
_GRACE_S = 2.0

SCHEME = "exec:"
PROTOCOL = 1

_MOST_OUTPUT_BYTES = {"get": 128 * MIB, "put": MIB, "delete": MIB}
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16,}")


@dataclass
class ProgramResult:
    """How one run of a program ended. `left_input` says that it did not read all of its request."""

    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytes = b""  # Only its end, where programs say what went wrong.
    status: int | None = None
    trouble: Trouble | None = None
    left_input: bool = False


class ProgramTarget:
    """Runs a command once for each operation, with a JSON request on its input and a JSON answer on its output."""

    def __init__(self, command: Sequence[str]) -> None:
        self.location = SCHEME + shlex.join(command)
        self._command = command

    def put(self, name: str, data: bytes) -> None:
        self._ask("put", name, data=base64.b64encode(data).decode())

    def get(self, name: str) -> bytes | None:
        answer = self._ask("get", name)
        try:
            # Only an explicit null means "no such object". A bare success is what a careless program says to anything.
            return None if answer["data"] is None else base64.b64decode(answer["data"], validate=True)
        except (KeyError, TypeError, ValueError):
            raise self._failure("get", name, "claimed success, but its `data` is neither base64 nor null") from None

    def delete(self, name: str) -> None:
        self._ask("delete", name)

    def beyond_reach(self) -> list[str]:
        return [f"The program behind {self.location} may keep copies of objects that it reports as deleted."]

    def _ask(self, op: str, name: str, **more: str) -> dict[str, Any]:
        request = json.dumps({"protocol": PROTOCOL, "op": op, "name": check_name(name), **more}).encode() + b"\n"
        seconds, tries, pauses = timeout_s(), 0, backoff(FIRST_PAUSE_S, LONGEST_PAUSE_S)
        while True:
            try:
                result = run_program(self._command, request, seconds, _MOST_OUTPUT_BYTES[op])
            except OSError as error:
                raise self._failure(op, name, f"could not be started: {error.strerror or error}") from error
            tries += 1
            answer = None if result.trouble else _parse(result.stdout)
            fault = _fault(op, result, answer, seconds)
            if answer is not None and fault is None:
                return answer
            is_passing = answer is not None and answer.get("success") is False and answer.get("retry") is True
            if not is_passing or tries > RETRIES:
                fault = f"{fault}{f', {tries} times' * is_passing}{_details(op, result, answer, more.get('data', ''))}"
                raise self._failure(op, name, fault)
            time.sleep(next(pauses))

    def _failure(self, op: str, name: str, fault: str) -> ArchiveError:
        return ArchiveError(f"Asked to {op} {name}, the archive program {cut_short(self.location)} {fault}.")


def run_program(command: Sequence[str], request: bytes, timeout_s: float, most_bytes: int) -> ProgramResult:
    """Runs a program once, within bounds of time and output, whatever it does. Raises OSError if it cannot start."""
    result, (read_end, write_end) = ProgramResult(), os.pipe()
    # Holding the program's end of its input too spares us SIGPIPE, and shows what it left unread.
    with FileIO(read_end) as its_input, FileIO(write_end, "w") as feed:
        process = subprocess.Popen(
            command, stdin=its_input, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
        )
        is_done = False
        try:
            result.trouble = _exchange(process, feed, memoryview(request), result, timeout_s, most_bytes)
            is_done = result.trouble is None
        finally:
            if not is_done:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):  # One that is stuck in the kernel must not hold us too.
                    process.wait(_GRACE_S)
            for pipe in filter(None, (process.stdout, process.stderr)):
                pipe.close()
        (unread,) = struct.unpack("i", fcntl.ioctl(its_input, termios.FIONREAD, bytes(4)))
        # A parser may stop short of the last line break.
        result.status, result.left_input = process.returncode, unread > 1 or not feed.closed
    return result


def _exchange(
    process: "subprocess.Popen[bytes]",
    feed: FileIO,
    rest: memoryview,
    result: ProgramResult,
    timeout_s: float,
    most: int,
) -> Trouble | None:
    deadline, has_ended, is_answering = time.monotonic() + timeout_s, False, True
    os.set_blocking(feed.fileno(), False)
    with selectors.PollSelector() as selector:
        selector.register(feed, selectors.EVENT_WRITE)
        for pipe in filter(None, (process.stdout, process.stderr)):
            selector.register(pipe, selectors.EVENT_READ)
        while True:
            if not has_ended and process.poll() is not None:
                has_ended, deadline = True, time.monotonic() + _GRACE_S
            ready = selector.select(_POLL_S if is_answering else 0 if has_ended else _POLL_S / 25)
            is_late = time.monotonic() > deadline
            if has_ended and not is_answering and (is_late or not ready):
                return None
            if is_late:
                return "pipe held" if has_ended else "hung"
            for key, _ in ready:
                if key.fileobj is feed:
                    if not (rest := rest[feed.write(rest[:_CHUNK_BYTES]) or 0 :]):
                        selector.unregister(feed)
                        feed.close()
                elif not (chunk := os.read(key.fd, _CHUNK_BYTES)):
                    selector.unregister(key.fileobj)
                    is_answering &= key.fileobj is not process.stdout
                elif key.fileobj is process.stdout:
                    result.stdout += chunk
                    if len(result.stdout) > most:
                        return "too much"
                else:
                    result.stderr = (result.stderr + chunk)[-_KEPT_STDERR_BYTES:]


def _parse(output: bytearray) -> dict[str, Any] | None:
    try:
        answer = json.loads(output)
    except (ValueError, RecursionError):
        return None
    return answer if isinstance(answer, dict) else None


def _fault(op: str, result: ProgramResult, answer: dict[str, Any] | None, seconds: float) -> str | None:
    """What went wrong with a run. None only if every sign agrees that it worked."""
    if result.trouble:
        return {
            "hung": f"did not finish in {seconds:g} seconds (DEEDLOG_ARCHIVE_TIMEOUT), and was killed",
            "too much": f"wrote more than {_MOST_OUTPUT_BYTES[op] // MIB} MiB of output, and was killed",
            "pipe held": "ended, but a child of it kept its output open",
        }[result.trouble]
    if answer and answer.get("code") == "unknown-operation":
        return f"does not know the operation {op!r}"
    if answer and answer.get("code") == "unknown-protocol":
        return f"does not know protocol version {PROTOCOL}"
    if status := result.status:
        return f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
    if answer is None:
        return "answered with something that is not one JSON object" if result.stdout.strip() else "gave no answer"
    if answer.get("success") is False:
        return "exited with status 0, but answered `success: false`"
    if answer.get("success") is not True:
        return "answered with a `success` that is missing or not literally true"
    if type(answer.get("protocol")) is not int or answer["protocol"] != PROTOCOL:
        return f"did not answer in protocol version {PROTOCOL}"
    return "claimed success" if result.left_input else None


def _details(op: str, result: ProgramResult, answer: dict[str, Any] | None, sent: str) -> str:
    if answer and isinstance(answer.get("error"), str):
        said = answer["error"][:2000]
    else:
        last_lines = b"\n".join(result.stderr.strip().splitlines()[-3:])
        # What comes back from a `get` may be the object itself.
        garbage = result.stdout[:2000] if answer is None and op != "get" else b""
        said = (last_lines or garbage).decode(errors="replace")
    # Errors are recorded for good, so a program that repeats its request must not get content into one.
    said = cut_short(_BASE64.sub(lambda found: "..." if found[0] in sent else found[0], said))
    return " without reading its input" * result.left_input + f'. It said: "{said}"' * bool(said)


def trust_command(location: str) -> None:
    """Remembers that this user has chosen to run a command. It does nothing if the user has no home to write to.

    `location` must be the target's own `location`, because that is what the log records.
    """
    if location.startswith(SCHEME) and (trust_file := _trust_file(location)):
        with suppress(OSError):
            trust_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Empty, so that there is nothing to be half written or to give away.
            trust_file.touch(mode=0o600)


def is_trusted(location: str) -> bool:
    return not location.startswith(SCHEME) or (
        (trust_file := _trust_file(location)) is not None and os.path.isfile(trust_file)
    )


def _trust_file(location: str) -> Path | None:
    folder = state_folder()
    return folder and folder / "trusted-archives" / sha256(location.encode(errors="surrogatepass")).hexdigest()
