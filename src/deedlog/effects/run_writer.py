"""Writing to a run: its start, lease, steps, checkpoints and end."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.decisions import run_rules
from deedlog.events import bodies, codec, values
from deedlog.events.bodies import Body, StepCompleted, StepFailed
from deedlog.events.callbacks import resolve
from deedlog.events.clock import later
from deedlog.events.errors import ApprovalRequired, DeedlogError, Erased, KeyConflict
from deedlog.events.guards import Guard
from deedlog.events.limits import MAX_NAME_BYTES, check_name
from deedlog.events.values import describe
from deedlog.projections.run_state import RunState
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.encryption import LOST
from deedlog.storage.writer import Appended, Writer, retrying

# --- Writing to a run: starting it on first use, and keeping to its lease and its end.


class RunSnapshot(Struct, frozen=True):
    """The run as just read. Appending on the strength of it needs `opening` first, and `expected` to hold."""

    state: RunState | None
    conversation: str | None
    user: str | None
    opening: list[Body]
    expected: dict[bytes, int]
    refusal: DeedlogError | None


class RunWriter:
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
        self._conversation = conversation
        self._user = user
        self._user_of_conversation = user_of_conversation
        self.token: str | None = None

    def snapshot(self) -> RunSnapshot:
        state, version = self.folded.read()
        expected = {self.folded.stream: version}
        if state is None:
            user = self._user_of_conversation()
            start = bodies.RunStarted(run=self.name, conversation=self._conversation, user=user)
            return RunSnapshot(None, self._conversation, user, [start], expected, None)
        run_rules.check_identity(state, self._conversation, self._user)
        refusal = None
        try:
            run_rules.check_running(state)
            if state.lease is not None or self.token is not None:
                run_rules.check_lease(state, self.token, self.reader.now())
        except DeedlogError as error:
            refusal = error
        return RunSnapshot(state, state.conversation, state.user, [], expected, refusal)

    def write(self, kind: type[bodies.RunBody], **fields: Any) -> Appended:
        return retrying(lambda: self.append(self.snapshot(), kind, **fields))

    def append(self, snapshot: RunSnapshot, kind: type[bodies.RunBody], **fields: Any) -> Appended:
        if snapshot.refusal:
            raise snapshot.refusal
        body = kind(run=self.name, user=snapshot.user, **fields)
        return self.writer.append([*snapshot.opening, body], expected=snapshot.expected)

    def start(self) -> None:
        def once() -> None:
            if (snapshot := self.snapshot()).opening:
                self.writer.append(snapshot.opening, expected=snapshot.expected)

        retrying(once)

    def checkpoint(self, state: Any, key: str | None) -> Appended:
        if key is None:
            return self.write(bodies.RunCheckpointed, state=state)
        # The run's keys are its steps' names, and no name is this long.
        digest = self.reader.log.identity.key_digest(self.folded.stream, " " * MAX_NAME_BYTES + check_name(key, "key"))

        def once() -> Appended:
            if (snapshot := self.snapshot()).refusal and not self.reader.log.find_key(self.folded.stream, digest):
                raise snapshot.refusal
            saved = bodies.RunCheckpointed(run=self.name, user=snapshot.user, state=state)
            batch = self.writer.prepare([saved], None, snapshot.expected)
            return self.writer.commit(replace(batch, key_digest=digest), key)

        self.start()
        return retrying(once)

    def end(self, status: str, result: Any = None, reason: str | None = None) -> None:
        def once() -> None:
            snapshot = self.snapshot()
            if snapshot.state is None or snapshot.state.status != status:
                self.append(snapshot, bodies.RunEnded, status=status, result=result, reason=reason)
            else:
                self.writer.confirm()

        retrying(once)

    def lease(self, owner: str | None, duration: timedelta) -> None:
        token = self.token or os.urandom(8).hex()
        name = owner or f"{socket.gethostname()}:{os.getpid()}:{token[:6]}"

        def once() -> None:
            snapshot = self.snapshot()
            state = snapshot.state
            # An owner that has restarted need not wait for its own lease. The new token fences its old self.
            restarted = self.token is None and state and state.lease and state.lease.owner == name
            if snapshot.refusal and not restarted:
                raise snapshot.refusal
            until = later(self.reader.now(), duration)
            leased = bodies.RunLeased(run=self.name, user=snapshot.user, owner=name, token=token, until=until)
            self.writer.append([*snapshot.opening, leased], expected=snapshot.expected)

        retrying(once)
        self.token = token

    def release(self) -> None:
        def once() -> None:
            snapshot = self.snapshot()
            if self.token is not None and not snapshot.refusal:
                self.append(snapshot, bodies.RunReleased)

        retrying(once)
        self.token = None


# --- Steps: work that is safe to repeat but not worth repeating, such as a search or a model call.


def run_step(
    run_writer: RunWriter, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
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

    def record() -> Any:
        snapshot = run_writer.snapshot()
        if snapshot.refusal:
            raise snapshot.refusal
        body = StepCompleted(run=run_writer.name, user=snapshot.user, step=name, digest=digest, result=result)
        run_writer.writer.append([body], key=name, expected=snapshot.expected)
        return result

    try:
        return result if recorded else retrying(record)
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
