"""Running a program once, within bounds of time and output, whatever it does."""

import fcntl
import os
import selectors
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import FileIO
from typing import Literal

Trouble = Literal["hung", "too much", "pipe held"]

_CHUNK_BYTES = 1 << 16
_KEPT_STDERR_BYTES = 4096
_POLL_S = 0.05
# How long the output may stay open once the program has ended, for a filter such as `tee` to finish.
_GRACE_S = 2.0


@dataclass
class Ending:
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytes = b""  # Only its end, where programs say what went wrong.
    status: int | None = None
    trouble: Trouble | None = None
    left_input: bool = False


def run(command: Sequence[str], request: bytes, timeout_s: float, most_bytes: int) -> Ending:
    """Raises OSError if it cannot be started."""
    ending, (read_end, write_end) = Ending(), os.pipe()
    # Holding the program's end of its input too spares us SIGPIPE, and shows what it left unread.
    with FileIO(read_end) as its_input, FileIO(write_end, "w") as feed:
        process = subprocess.Popen(
            command, stdin=its_input, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
        )
        is_done = False
        try:
            ending.trouble = _converse(process, feed, memoryview(request), ending, timeout_s, most_bytes)
            is_done = ending.trouble is None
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
        ending.status, ending.left_input = process.returncode, unread > 1 or not feed.closed
    return ending


def _converse(
    process: "subprocess.Popen[bytes]", feed: FileIO, rest: memoryview, ending: Ending, timeout_s: float, most: int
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
                    ending.stdout += chunk
                    if len(ending.stdout) > most:
                        return "too much"
                else:
                    ending.stderr = (ending.stderr + chunk)[-_KEPT_STDERR_BYTES:]
