"""One sync for many threads.

A thread that finds nobody committing leads: it commits for itself and for all who are queued. Those
who arrive meanwhile queue up, and the first of them leads next. A lone writer never waits for company.
"""

import copy
from collections.abc import Callable, Sequence
from threading import Lock

from deedlog.events.envelope import Batch, Outcome
from deedlog.events.errors import CommitUnknown, DeedlogError
from deedlog.stores import forking

Commit = Callable[[Sequence[Batch]], Sequence[Outcome]]


class _Ticket:
    __slots__ = ("batches", "leads", "result", "wake")

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.batches = batches
        self.leads = False
        self.result: Sequence[Outcome] | DeedlogError = ()
        self.wake = Lock()
        self.wake.acquire()


class GroupCommit:
    def __init__(self, commit: Commit) -> None:
        self._commit = commit
        self.reset_in_child()
        forking.reset_after_fork(self)

    def reset_in_child(self) -> None:
        # The threads that were leading or queued do not exist in a child.
        self._mutex = Lock()
        self._busy = False
        self._queue: list[_Ticket] = []

    def submit(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        ticket, leads = None, False
        try:
            with self._mutex:
                if self._busy:
                    self._queue.append(ticket := _Ticket(batches))
                else:
                    self._busy = leads = True
            if ticket is None:
                return self._commit(batches)
            ticket.wake.acquire()
            if ticket.leads:
                return self._commit_for_all(batches)
            if isinstance(ticket.result, DeedlogError):
                raise ticket.result
            return ticket.result
        finally:
            # Also reached when a waiting thread is interrupted, which must not strand the others.
            with self._mutex:
                if leads or (ticket is not None and ticket.leads):
                    self._pass_lead()
                elif ticket is not None and ticket.result == () and ticket in self._queue:
                    self._queue.remove(ticket)

    def _pass_lead(self) -> None:
        if self._queue:
            successor = self._queue.pop(0)
            successor.leads = True
            successor.wake.release()
        else:
            self._busy = False

    def _commit_for_all(self, own: Sequence[Batch]) -> Sequence[Outcome]:
        followers: list[_Ticket] = []
        try:
            with self._mutex:
                followers, self._queue = self._queue, []
            outcomes = self._commit([*own, *(batch for ticket in followers for batch in ticket.batches)])
            start = len(own)
            for ticket in followers:
                ticket.result = outcomes[start : (start := start + len(ticket.batches))]
            return outcomes[: len(own)]
        except BaseException as error:
            for ticket in followers:
                ticket.result = _for_follower(error)
            raise
        finally:
            for ticket in followers:
                ticket.wake.release()


def _for_follower(error: BaseException) -> DeedlogError:
    if isinstance(error, DeedlogError):
        return copy.copy(error)
    return CommitUnknown(
        f"The thread that was committing this append was stopped by {type(error).__name__}. "
        "It may or may not have been written; retry it under the same key."
    )
