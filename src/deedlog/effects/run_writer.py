"""Writing to a run: its start, lease, steps, checkpoints and end."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from deedlog.decisions import run_rules
from deedlog.events import codec, run_events, values
from deedlog.events.bodies import Body
from deedlog.events.callbacks import resolve
from deedlog.events.clock import later
from deedlog.events.errors import ApprovalRequired, DeedlogError, Erased, KeyConflict
from deedlog.events.guards import Guard
from deedlog.events.limits import MAX_NAME_BYTES, check_name
from deedlog.events.run_events import StepCompleted, StepFailed
from deedlog.events.values import describe
from deedlog.projections.run_state import RunState, Wait
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.encryption import LOST
from deedlog.storage.writer import Appended, Transaction, Writer

T = TypeVar("T")


class RunSnapshot(Struct, frozen=True):
    """A run as it was just read, with what an append to it needs.

    `opening` holds the event that starts the run, if it has none yet. `expected` is the version to append at. `refusal`
    is the error to raise instead of writing, if the run has ended or another worker holds its lease.
    """

    state: RunState | None
    conversation: str | None
    user: str | None
    opening: list[Body]
    expected: dict[bytes, int]
    refusal: DeedlogError | None


class RunWriter:
    """Writes to one run. It starts the run on first use, and keeps to its lease and its end.

    `token` is the lease that this writer holds, if any.
    """

    def __init__(
        self,
        reader: Reader,
        writer: Writer,
        name: str,
        conversation: str | None,
        user: str | None,
        user_of_conversation: Callable[[], str | None],
    ) -> None:
        self.reader = reader
        self.writer = writer
        self.name = name
        self.folded = streams.run(reader, name)
        self.conversation = conversation
        self._user = user
        self._user_of_conversation = user_of_conversation
        self.token: str | None = None

    def snapshot(self, *, is_forward: bool = True) -> RunSnapshot:
        """`is_forward` is False for a write that a run may still make while it is being undone."""
        state, version = self.folded.read()
        expected = {self.folded.stream: version}
        if state is None:
            user = self._user_of_conversation()
            start = run_events.RunStarted(run=self.name, conversation=self.conversation, user=user)
            return RunSnapshot(None, self.conversation, user, [start], expected, None)
        run_rules.check_identity(state, self.conversation, self._user)
        refusal = None
        try:
            run_rules.check_running(state, is_forward=is_forward)
            if state.lease is not None or self.token is not None:
                run_rules.check_lease(state, self.token, self.reader.now())
        except DeedlogError as error:
            refusal = error
        return RunSnapshot(state, state.conversation, state.user, [], expected, refusal)

    def write(self, kind: type[run_events.RunBody], **fields: Any) -> Appended:
        """Append one event of that type to the run. Raises if the run has ended or another worker holds it."""
        return self.transact(lambda transaction, snapshot: self._append(transaction, snapshot, kind, **fields))

    def start(self) -> None:
        """Record that the run exists, if nothing has been written to it yet."""
        if self.snapshot().opening:
            self.transact(lambda transaction, snapshot: snapshot.opening and transaction.append(snapshot.opening))

    def checkpoint(self, state: Any, key: str | None) -> Appended:
        if key is None:
            return self.write(run_events.RunCheckpointed, state=state)
        # Steps use their names as keys in this stream, and no name is as long as this key.
        digest = self.reader.log.identity.key_digest(self.folded.stream, " " * MAX_NAME_BYTES + check_name(key, "key"))

        def save(transaction: Transaction, snapshot: RunSnapshot) -> Appended:
            if snapshot.refusal and not self.reader.log.find_key(self.folded.stream, digest):
                raise snapshot.refusal
            saved = run_events.RunCheckpointed(run=self.name, user=snapshot.user, state=state)
            batch = self.writer.prepare([saved], None, transaction.expected)
            return transaction.commit(replace(batch, key_digest=digest), key)

        self.start()
        return self.transact(save)

    def complete_step(self, name: str, digest: str, result: Any) -> None:
        """Record a step's result. Raises KeyConflict if another worker has recorded a different one."""

        def record(transaction: Transaction, snapshot: RunSnapshot) -> None:
            if snapshot.refusal:
                raise snapshot.refusal
            body = StepCompleted(run=self.name, user=snapshot.user, step=name, digest=digest, result=result)
            transaction.append([body], key=name)

        self.transact(record)

    def submit(self, workflow: str, arguments: dict[str, Any], by: str | None = None) -> None:
        """Record that a worker is to carry the run out. Sending the same again changes nothing."""
        digest = self.reader.log.identity.value_digest([workflow, arguments])

        def record(transaction: Transaction, snapshot: RunSnapshot) -> None:
            if snapshot.state is None:
                fields = {"workflow": workflow, "arguments": arguments, "digest": digest, "by": by}
                self._append(transaction, snapshot, run_events.RunSubmitted, **fields)
            elif getattr(submission(self.reader, snapshot.state), "digest", None) != digest:
                raise KeyConflict(
                    f"The run {self.name!r} was started with another workflow or other arguments. "
                    "Nothing was written; give the new run an id of its own.",
                    key=self.name,
                    seq=snapshot.state.first_seq,
                )

        self.transact(record)

    def suspend(self, wait: Wait, *, is_failure: bool) -> None:
        """Put the run aside for a worker to take up later, and give up the lease."""

        def record(transaction: Transaction, snapshot: RunSnapshot) -> None:
            self._append(transaction, snapshot, run_events.RunSuspended, **asdict(wait), is_failure=is_failure)

        self.transact(record, is_forward=False)
        self.token = None

    def end(self, status: str, result: Any = None, reason: str | None = None) -> None:
        def record(transaction: Transaction, snapshot: RunSnapshot) -> None:
            if snapshot.state is None or snapshot.state.status != status:
                self._append(transaction, snapshot, run_events.RunEnded, status=status, result=result, reason=reason)

        self.transact(record)

    def take(self, seen: RunState, owner: str, duration: timedelta, presence: str | None) -> bool:
        """Take the lease for a worker that has found the run due. False if the run has changed since it was `seen`."""
        token = os.urandom(8).hex()

        def record(transaction: Transaction) -> bool:
            if is_same := transaction.require(self.folded).last_seq == seen.last_seq:
                fields: dict[str, Any] = {"owner": owner, "token": token, "presence": presence}
                until = later(self.reader.now(), duration)
                transaction.append([run_events.RunLeased(run=self.name, user=seen.user, until=until, **fields)])
            return is_same

        if is_taken := self.writer.transact(record):
            self.token = token
        return is_taken

    def lease(self, owner: str | None, duration: timedelta, presence: str | None = None) -> None:
        token = self.token or os.urandom(8).hex()
        name = owner or f"{socket.gethostname()}:{os.getpid()}:{token[:6]}"

        def take(transaction: Transaction, snapshot: RunSnapshot) -> None:
            state = snapshot.state
            # An owner that has restarted need not wait for its own lease. The new token shuts its old self out.
            restarted = self.token is None and state and state.lease and state.lease.owner == name
            if snapshot.refusal and not restarted:
                raise snapshot.refusal
            until = later(self.reader.now(), duration)
            leased = run_events.RunLeased(run=self.name, user=snapshot.user, owner=name, token=token, until=until)
            transaction.append([*snapshot.opening, replace(leased, presence=presence)])

        self.transact(take, is_forward=False)
        self.token = token

    def release(self) -> None:
        def give_up(transaction: Transaction, snapshot: RunSnapshot) -> None:
            if self.token is not None and not snapshot.refusal:
                self._append(transaction, snapshot, run_events.RunReleased)

        self.transact(give_up, is_forward=False)
        self.token = None

    def transact(self, decide: Callable[[Transaction, RunSnapshot], T], *, is_forward: bool = True) -> T:
        """As `Writer.transact`, with the run as it was read. Its append fails if the run has changed since."""

        def with_snapshot(transaction: Transaction) -> T:
            transaction.expect((snapshot := self.snapshot(is_forward=is_forward)).expected)
            return decide(transaction, snapshot)

        return self.writer.transact(with_snapshot)

    def _append(
        self, transaction: Transaction, snapshot: RunSnapshot, kind: type[run_events.RunBody], **fields: Any
    ) -> Appended:
        if snapshot.refusal:
            raise snapshot.refusal
        return transaction.append([*snapshot.opening, kind(run=self.name, user=snapshot.user, **fields)])


def submission(reader: Reader, run: RunState) -> run_events.RunSubmitted | None:
    """The event that started a run for a worker, with its secrets masked."""
    entry = reader.entry(run.submitted_seq or 0)
    return body if entry and isinstance(body := codec.decode(entry).body, run_events.RunSubmitted) else None


def run_step(
    run_writer: RunWriter, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Give a step's recorded result, or call the function and record what it returns.

    A step is work that is safe to repeat but not worth repeating, such as a search or a model call.
    """
    values.check(inputs := {"args": args, "kwargs": kwargs}, "step")
    digest = run_writer.reader.log.identity.value_digest(inputs)
    run_writer.start()
    # A result whose secret was destroyed cannot be gone on from, so the step is run again, and the first record stands.
    if (recorded := _recorded(run_writer, name, digest)) and not recorded.masked:
        return recorded.result
    if refusal := run_writer.snapshot().refusal:
        raise refusal
    try:
        result = values.snapshot(resolve(function(*args, **kwargs)), f"The result of step {name!r}")
    except ApprovalRequired:
        raise
    except Exception as error:
        with suppress(DeedlogError):  # The step's own error is the one that the caller needs.
            run_writer.write(StepFailed, step=name, error=describe(error))
        raise

    try:
        if not recorded:
            run_writer.complete_step(name, digest, result)
        return result
    except KeyConflict:
        # Another worker finished the step first. Both must go on from the same result.
        if recorded := _recorded(run_writer, name, digest):
            return result if recorded.masked else recorded.result
        raise


def _recorded(run_writer: RunWriter, name: str, digest: str) -> StepCompleted | None:
    log, stream = run_writer.reader.log, run_writer.folded.stream
    if (entry := log.find_key(stream, log.identity.key_digest(stream, name))) is None:
        return None
    if not isinstance(body := codec.decode(entry).body, StepCompleted):
        raise Erased(f"The step {name!r} was done, and its result is gone. Nothing was run.")
    if body.digest != digest:
        raise KeyConflict(
            f"The step {name!r} of the run {run_writer.name!r} was done with other arguments. "
            "Nothing was run; give each step a name of its own.",
            key=name,
            seq=entry.seq,
        )
    if not (body := run_writer.reader.unseal(body) if body.sealed != LOST else body).masked:
        run_writer.writer.count(Guard.STEP_REUSED, entry.seq)
    return body
