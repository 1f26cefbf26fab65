"""Hooks that keep open stores safe across `fork`.

A child inherits SQLite's belief that the process holds its file locks, but not the locks. The child's writes can then
go to a WAL that the parent has deleted. So each connection is closed just before a fork, and reopens on its next use.
"""

import atexit
import os
import threading
import weakref
from typing import Protocol


class ClosedBeforeFork(Protocol):
    """A resource that must not be open at a fork. Its `lock` is held from before the fork until after it."""

    lock: "threading.RLock"

    def release_for_fork(self) -> None: ...


class ResetAfterFork(Protocol):
    """An object with locks or threads that a forked child must replace."""

    def reset_in_child(self) -> None: ...


_registry_lock = threading.RLock()
_closing: weakref.WeakSet[ClosedBeforeFork] = weakref.WeakSet()
_resetting: weakref.WeakSet[ResetAfterFork] = weakref.WeakSet()
_locked: list[ClosedBeforeFork] = []


def close_before_fork(resource: ClosedBeforeFork) -> None:
    with _registry_lock:
        _closing.add(resource)


def reset_after_fork(resource: ResetAfterFork) -> None:
    with _registry_lock:
        _resetting.add(resource)


def _lock_all() -> bool:
    _registry_lock.acquire()
    for resource in list(_closing):
        if not resource.lock.acquire(timeout=0.25):
            # Its holder may be waiting for a lock that we have taken. Let it finish.
            _unlock_all()
            with resource.lock:
                return False
        _locked.append(resource)
    return True


def _unlock_all() -> None:
    while _locked:
        _locked.pop().lock.release()
    _registry_lock.release()


def _before() -> None:
    while not _lock_all():
        pass
    for resource in _locked:
        resource.release_for_fork()


def _in_child() -> None:
    for resource in list(_resetting):
        resource.reset_in_child()
    _unlock_all()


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


os.register_at_fork(before=_before, after_in_parent=_unlock_all, after_in_child=_in_child)
