"""Makes open stores safe across `fork`.

A child inherits SQLite's belief that the process holds its file locks, but not the locks. Its
writes can then go to a WAL that the parent has deleted. So no connection may be open at a fork:
each is closed just before, and reopens on its next use.
"""

import atexit
import os
import threading
import weakref
from typing import Protocol


class Closes(Protocol):
    lock: "threading.RLock"

    def release_for_fork(self) -> None: ...


class Resets(Protocol):
    def reset_in_child(self) -> None: ...


_registry_lock = threading.RLock()
_closing: weakref.WeakSet[Closes] = weakref.WeakSet()
_resetting: weakref.WeakSet[Resets] = weakref.WeakSet()
_held: list[Closes] = []


def close_before_fork(resource: Closes) -> None:
    with _registry_lock:
        _closing.add(resource)


def reset_after_fork(resource: Resets) -> None:
    with _registry_lock:
        _resetting.add(resource)


def _hold_everything() -> bool:
    _registry_lock.acquire()
    for resource in list(_closing):
        if not resource.lock.acquire(timeout=0.25):
            # Its holder may be waiting for a lock that we have taken. Let it finish.
            _release_everything()
            with resource.lock:
                return False
        _held.append(resource)
    return True


def _release_everything() -> None:
    while _held:
        _held.pop().lock.release()
    _registry_lock.release()


def _before() -> None:
    while not _hold_everything():
        pass
    for resource in _held:
        resource.release_for_fork()


def _in_child() -> None:
    for resource in list(_resetting):
        resource.reset_in_child()
    _release_everything()


@atexit.register
def _close_idle_connections() -> None:
    """For programs that never close their store: the last connection to close folds the WAL into the log."""
    with _registry_lock:
        resources = list(_closing)
    for resource in resources:
        if resource.lock.acquire(blocking=False):
            try:
                resource.release_for_fork()
            finally:
                resource.lock.release()


os.register_at_fork(before=_before, after_in_parent=_release_everything, after_in_child=_in_child)
