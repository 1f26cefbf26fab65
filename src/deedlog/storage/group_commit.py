"""Sharing one commit between many threads, and waking those that wait for new events."""

import copy
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Condition, Lock

from deedlog.events.envelope import Batch, Outcome
from deedlog.events.errors import CommitUnknown, DeedlogError
from deedlog.storage import fork_safety

Commit = Callable[[Sequence[Batch]], Sequence[Outcome]]

_RECHECK_S = 0.25


class GroupCommit:
    """Lets the appends of many threads share one commit, and so one disk sync.

    A thread that finds nobody committing becomes the leader: it commits for itself and for all queued threads. Threads
    that arrive meanwhile queue up, and the first of them leads next. A lone writer never waits for others.

    Ctrl-C can strike between any two lines. So the leader holds a real lock, which `with` always releases, and a waiter
    checks again now and then, in case the thread that should have woken it was interrupted.
    """

    def __init__(self, commit: Commit) -> None:
        self._commit = commit
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        # The threads that were leading or queued do not exist in a child.
        self._leader_lock = Lock()
        self._queue: deque[_PendingCommit] = deque()

    def submit(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        """Commit the batches, perhaps together with other threads', and return one outcome for each."""
        if not self._queue and not self._leader_lock.locked():
            try:
                with self._leader_lock:
                    return self._commit(batches)
            finally:
                if self._queue:
                    self._wake_successor()
        pending = _PendingCommit(batches)
        try:
            self._queue.append(pending)
            while pending.result is None:
                if self._leader_lock.locked():
                    pending.asleep.acquire(timeout=_RECHECK_S)
                else:
                    self._commit_for_all(pending)
        except BaseException:
            with suppress(ValueError, IndexError, RuntimeError):
                self._queue.remove(pending)
            raise
        if isinstance(pending.result, DeedlogError):
            raise pending.result
        return pending.result

    def _commit_for_all(self, own: "_PendingCommit") -> None:
        group: list[_PendingCommit] = []
        try:
            with self._leader_lock:
                if own.result is None:
                    with suppress(IndexError):
                        while True:
                            group.append(self._queue.popleft())
                    if own not in group:
                        own.result = _interrupted("an interrupt")
                    self._commit_group(group)
        finally:
            self._wake_successor()
            for pending in group:
                pending.wake()

    def _commit_group(self, group: list["_PendingCommit"]) -> None:
        try:
            outcomes, start = (
                self._commit([batch for pending in group for batch in pending.batches]) if group else (),
                0,
            )
        except BaseException as error:
            for pending in group:
                pending.result = (
                    copy.copy(error) if isinstance(error, DeedlogError) else _interrupted(type(error).__name__)
                )
            raise
        for pending in group:
            pending.result = outcomes[start : (start := start + len(pending.batches))]

    def _wake_successor(self) -> None:
        with suppress(IndexError):
            self._queue[0].wake()


class _PendingCommit:
    """One thread's queued batches, and their result once a leader has committed them."""

    __slots__ = ("asleep", "batches", "result")

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.batches = batches
        self.result: Sequence[Outcome] | DeedlogError | None = None
        self.asleep = Lock()
        self.asleep.acquire()

    def wake(self) -> None:
        try:  # noqa: SIM105  # On the path of every append, where `suppress` is slow.
            self.asleep.release()
        except RuntimeError:
            pass  # It has been woken already.


def _interrupted(cause: str) -> CommitUnknown:
    return CommitUnknown(
        f"The thread that was committing this append was stopped by {cause}. "
        "It may or may not have been written; retry it under the same key."
    )


class CommitNotifier:
    """Wakes this process's subscribers when the log has grown."""

    def __init__(self) -> None:
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._changed = Condition()
        self._listeners = 0
        self._seq = 0

    def notify(self, seq: int) -> None:
        self._seq = seq
        if self._listeners:
            with self._changed:
                self._changed.notify_all()

    def wait(self, after: int, timeout_s: float) -> None:
        with self._changed:
            self._listeners += 1
            try:
                if self._seq <= after:
                    self._changed.wait(timeout_s)
            finally:
                self._listeners -= 1
                # A notification ends only one round of waiting, so a restored, shorter log cannot make this spin.
                if not self._listeners:
                    self._seq = min(self._seq, after)
