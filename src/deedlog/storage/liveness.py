"""A file lock that shows whether the caller of an effect is still in its call.

The caller locks a file of its own. The kernel keeps the lock while the caller is merely slow or stopped, and drops it
when the caller dies, whatever its container or process id. So an unlocked file proves that the caller is gone. A file
that is missing, or is a copy, proves nothing.
"""

import fcntl
import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from deedlog.events.ports import Liveness

_TOKEN = re.compile(r"([0-9a-f]{32}):(\d+):(\d+)")

# A forked child shares the locks of the descriptors that it inherits, and would keep their callers alive.
_held: dict[str, int] = {}
_no_fork = threading.RLock()


def _close_in_child() -> None:
    while _held:
        os.close(_held.popitem()[1])
    _no_fork.release()


os.register_at_fork(before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_close_in_child)


class FileLivenessLock:
    """The LivenessLock port, with one file for each call. A token is the file's name, inode and time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def hold(self) -> Iterator[str | None]:
        name = os.urandom(16).hex()
        descriptor, token = None, None
        try:
            with suppress(OSError):
                self._folder.mkdir(mode=0o700, exist_ok=True)
                if self._is_ours():
                    with _no_fork:
                        descriptor = os.open(self._folder / name, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
                        _held[name] = descriptor
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                    os.fsync(descriptor)  # The proof has to outlast a power cut.
                    token = _token(name, descriptor)
            yield token
        finally:
            with _no_fork:
                if (descriptor := _held.pop(name, None)) is not None:
                    with suppress(OSError):
                        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A library may have forked without telling Python.
                    os.close(descriptor)

    def liveness(self, token: str | None) -> Liveness:
        parts = _TOKEN.fullmatch(token or "")
        if parts is None:
            return "unknown"
        try:
            descriptor = os.open(self._folder / parts[1], os.O_RDONLY)
        except OSError:
            return "unknown"
        try:
            if _token(parts[1], descriptor) != token:
                return "unknown"
            # Shared, so that two processes that check at once do not take each other for the caller.
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            (self._folder / parts[1]).stat()  # A caller that has finished since the file was opened has removed it.
        except BlockingIOError:
            return "alive"
        except OSError:
            return "unknown"
        finally:
            os.close(descriptor)
        return "gone"

    def discard(self, token: str | None) -> None:
        if parts := _TOKEN.fullmatch(token or ""):
            with suppress(OSError):
                (self._folder / parts[1]).unlink()

    def _is_ours(self) -> bool:
        # Whoever owns the folder could swap its files.
        return os.geteuid() in (0, self._folder.lstat().st_uid) and not self._folder.is_symlink()


def _token(name: str, descriptor: int) -> str:
    status = os.fstat(descriptor)
    return f"{name}:{status.st_ino}:{status.st_mtime_ns}"


def host_liveness_lock() -> FileLivenessLock:
    """The lock for a store without a folder. Only processes that share this host's folder can check it."""
    default = Path(tempfile.gettempdir(), f"deedlog-callers-{os.geteuid()}")
    return FileLivenessLock(Path(os.environ.get("DEEDLOG_CALLERS") or default))
