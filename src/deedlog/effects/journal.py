"""Writing to a run: starting it on first use, and keeping to its lease and its end."""

import os
import socket
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from deedlog.decisions import run as rules
from deedlog.events import bodies
from deedlog.events.bodies import Body
from deedlog.events.clock import later
from deedlog.events.errors import DeedlogError
from deedlog.events.limits import MAX_NAME_BYTES, check_name
from deedlog.projections.run import RunState
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.writer.writer import Appended, Writer, retrying


class Standing(Struct, frozen=True):
    """The run as just read. Appending on the strength of it needs `opening` first, and `expected` to hold."""

    state: RunState | None
    conversation: str | None
    user: str | None
    opening: list[Body]
    expected: dict[bytes, int]
    refusal: DeedlogError | None


class Journal:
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

    def standing(self) -> Standing:
        state, version = self.folded.read()
        expected = {self.folded.stream: version}
        if state is None:
            user = self._user_of_conversation()
            start = bodies.RunStarted(run=self.name, conversation=self._conversation, user=user)
            return Standing(None, self._conversation, user, [start], expected, None)
        rules.check_identity(state, self._conversation, self._user)
        refusal = None
        try:
            rules.check_running(state)
            if state.lease is not None or self.token is not None:
                rules.check_lease(state, self.token, self.reader.now())
        except DeedlogError as error:
            refusal = error
        return Standing(state, state.conversation, state.user, [], expected, refusal)

    def write(self, kind: type[bodies.RunBody], **fields: Any) -> Appended:
        return retrying(lambda: self.append(self.standing(), kind, **fields))

    def append(self, standing: Standing, kind: type[bodies.RunBody], **fields: Any) -> Appended:
        if standing.refusal:
            raise standing.refusal
        body = kind(run=self.name, user=standing.user, **fields)
        return self.writer.append([*standing.opening, body], expected=standing.expected)

    def start(self) -> None:
        def once() -> None:
            if (standing := self.standing()).opening:
                self.writer.append(standing.opening, expected=standing.expected)

        retrying(once)

    def checkpoint(self, state: Any, key: str | None) -> Appended:
        if key is None:
            return self.write(bodies.RunCheckpointed, state=state)
        # The run's keys are its steps' names, and no name is this long.
        digest = self.reader.log.identity.key_digest(self.folded.stream, " " * MAX_NAME_BYTES + check_name(key, "key"))

        def once() -> Appended:
            if (standing := self.standing()).refusal and not self.reader.log.find_key(self.folded.stream, digest):
                raise standing.refusal
            saved = bodies.RunCheckpointed(run=self.name, user=standing.user, state=state)
            batch = self.writer.prepare([saved], None, standing.expected)
            return self.writer.commit(replace(batch, key_digest=digest), key)

        self.start()
        return retrying(once)

    def end(self, status: str, result: Any = None, reason: str | None = None) -> None:
        def once() -> None:
            standing = self.standing()
            if standing.state is None or standing.state.status != status:
                self.append(standing, bodies.RunEnded, status=status, result=result, reason=reason)
            else:
                self.writer.confirm()

        retrying(once)

    def lease(self, owner: str | None, duration: timedelta) -> None:
        token = self.token or os.urandom(8).hex()
        name = owner or f"{socket.gethostname()}:{os.getpid()}:{token[:6]}"

        def once() -> None:
            standing = self.standing()
            state = standing.state
            # An owner that has restarted need not wait for its own lease. The new token fences its old self.
            restarted = self.token is None and state and state.lease and state.lease.owner == name
            if standing.refusal and not restarted:
                raise standing.refusal
            until = later(self.reader.now(), duration)
            leased = bodies.RunLeased(run=self.name, user=standing.user, owner=name, token=token, until=until)
            self.writer.append([*standing.opening, leased], expected=standing.expected)

        retrying(once)
        self.token = token

    def release(self) -> None:
        def once() -> None:
            standing = self.standing()
            if self.token is not None and not standing.refusal:
                self.append(standing, bodies.RunReleased)

        retrying(once)
        self.token = None
