"""Crash points: hooks on both sides of every commit and of every effect's call, where a worker can be killed."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from deedlog.effects.attempt_runner import AttemptRunner
from deedlog.events import codec, messages
from deedlog.events.bodies import Body
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.envelope import Batch, Committed, Outcome
from deedlog.events.framework_events import GraphCheckpointed
from deedlog.events.ports import BodyChanges
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.storage.writer import Appended, Writer
from deedlog.testing.scenario import Boundary
from deedlog.testing.trial_record import BoundaryMark

T = TypeVar("T")


class CrashPoints:
    """Calls `on_boundary` at each state boundary. `install` patches classes, so use it only in a forked worker.

    `earlier` holds the boundaries of the trial's earlier starts, from which the numbering goes on. `refuse` ends the
    worker.
    """

    def __init__(
        self,
        mem: Memory,
        earlier: Sequence[BoundaryMark],
        on_boundary: Callable[[BoundaryMark], None],
        refuse: Callable[[str], NoReturn],
    ) -> None:
        self._mem, self._on_boundary, self._refuse = mem, on_boundary, refuse
        self._counts = Counter(mark.boundary.what for mark in earlier if mark.boundary.side == "before")
        self._lock = threading.RLock()

    def install(self) -> None:
        # AttemptRunner's private names are used here so that the code that performs effects needs no test hooks.
        submit, amend, invoke = Writer.submit, Writer.amend, AttemptRunner._invoke  # noqa: SLF001

        def submitting(writer: Writer, batches: Sequence[Batch]) -> Sequence[Outcome]:
            self._check_owner(writer)
            # One at a time, so that the boundaries do not depend on how async appends happen to be grouped.
            return [self._submit(batch, lambda one: submit(writer, [one])[0]) for batch in batches]

        def amending(
            writer: Writer, bodies: Sequence[Body], changes: BodyChanges, expected: dict[bytes, int]
        ) -> Appended:
            self._check_owner(writer)
            return self._commit(bodies, lambda: amend(writer, bodies, changes, expected), lambda _: True)

        def invoking(attempt: AttemptRunner, edits: dict[str, Any]) -> tuple[Any, bool]:
            return self._call(attempt, lambda: invoke(attempt, edits))

        for owner, name, hook in (
            (Writer, "submit", submitting),
            (Writer, "amend", amending),
            (AttemptRunner, "_invoke", invoking),
        ):
            setattr(owner, name, hook)

    def _check_owner(self, writer: Writer) -> None:
        if writer is not runtime_of(self._mem).writer:
            self._refuse(
                "The workflow tried to write to another store than the memory that it was given. Use only that one."
            )

    def _submit(self, batch: Batch, submit: Callable[[Batch], Outcome]) -> Outcome:
        bodies = [codec.decode_body(draft.type, draft.schema, draft.body) for draft in batch.drafts]
        return self._commit(bodies, lambda: submit(batch), lambda outcome: isinstance(outcome, Committed))

    def _commit(self, bodies: Sequence[Body], commit: Callable[[], T], has_written: Callable[[T], bool]) -> T:
        types, last = tuple(body.TYPE for body in bodies), bodies[-1]
        if isinstance(last, GraphCheckpointed):  # Its message says more about where the workflow is.
            last = next((body for body in reversed(bodies) if isinstance(body, MessageAdded)), last)
        # The name leaves out the key and the run's id, which may differ from one run to the next.
        name = getattr(last, "tool", None) or getattr(last, "step", None) or _role(last)
        with self._lock:
            what = f"commit {last.TYPE}{f' ({name})' if name else ''}"
            number = self._enter(what, types=types)
            outcome = commit()
            after = Boundary("after", what, number)
            self._on_boundary(
                BoundaryMark(
                    boundary=after, types=types, took_effect=has_written(outcome), position=self._mem.position()
                )
            )
        return outcome

    def _call(self, attempt: AttemptRunner, invoke: Callable[[], tuple[Any, bool]]) -> tuple[Any, bool]:
        effect, key = attempt._effect, attempt._bound.key  # noqa: SLF001 (see `install`)
        what, provider = f"call {effect.name}", effect.provider.name
        with self._lock:
            after = Boundary("after", what, self._enter(what, provider=provider, key=key))
        result, has_returned = None, False
        try:
            (result, is_pending), has_returned = invoke(), True
            return result, is_pending
        finally:
            with self._lock:
                self._on_boundary(
                    BoundaryMark(boundary=after, provider=provider, key=key, took_effect=has_returned, result=result)
                )

    def _enter(self, what: str, **details: Any) -> int:
        self._counts[what] += 1
        self._on_boundary(BoundaryMark(boundary=Boundary("before", what, self._counts[what]), **details))
        return self._counts[what]


def _role(body: Body) -> str | None:
    return messages.role(message) if (message := getattr(body, "message", None)) else None
