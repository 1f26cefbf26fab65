"""The turn of the user's that an Agents SDK run belongs to, which the keys of its protected calls are made from.

What a run shows of its history changes with limits, handoff filters and compaction, and may be encrypted or on the
model's server. So turns are counted in the log: one begins with a protected call, and lasts until a run has replied.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from agents.memory import await_session_mutation
from msgspec.structs import replace

from deedlog.adapters.openai_agents.run_scope import ModelCall
from deedlog.adapters.openai_agents.session_writes import write
from deedlog.adapters.openai_agents.tool_arguments import decoded
from deedlog.effects.turn_lease import LEASE, NewestTurn, TurnLease, newest_turn
from deedlog.events.bodies import Body
from deedlog.events.clock import backoff
from deedlog.events.errors import DeedlogError, InvalidInput, LeaseHeld
from deedlog.events.framework_events import CallPaused, TurnRecorded
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.replay.reader import Reader

UNFINISHED = ("held", "waiting", "stopped")


class PausedCall(NamedTuple):
    """A call that a run was interrupted at, the call of the agent's tool that it was made under, and its approval."""

    made: ModelCall
    outer: ModelCall | None
    approval: str | None


class RunTurn:
    """One run's part in a turn. `record` describes the run, and gets the turn's name when the lease is taken.

    `basis` is the last word on turns from when the run began. Two runs that begin on one basis with one message are
    in the same turn, even if one has ended before the other makes its first protected call. If the history ended in a
    reply, the run need only know the head of the log at that time, `replied_at`.
    """

    def __init__(
        self, mem: Memory, record: TurnRecorded, basis: NewestTurn | None = None, *, replied_at: int | None = None
    ) -> None:
        self._runtime, self.record, self.basis, self._replied_at = runtime_of(mem), record, basis, replied_at
        self.before: NewestTurn | None = None  # The last word when the lease was taken.
        self.joins_newest = False  # Whether it is for whichever turn is the last when the lease comes free.
        self._lease: TurnLease | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._one_at_a_time = asyncio.Lock()

    async def place(self) -> dict[str, Any]:
        """The fields of a `ToolCall` that say where it is made. The first use takes the lease."""
        await self.take()
        record = self.record
        return {"turn": record.turn, "conversation": record.conversation, "user": record.user, "group": record.group}

    async def take(self) -> NewestTurn:
        """Wait for any other process to leave the conversation's turn, and take the lease."""
        async with self._one_at_a_time:
            pauses, deadline = backoff(0.01, 0.25), time.monotonic() + 2 * LEASE.total_seconds()
            while (before := self.before) is None:
                await write(self._try_to_take)
                if self.before is not None:
                    self._renewal = asyncio.create_task(self._keep_renewing())
                elif time.monotonic() < deadline:
                    await asyncio.sleep(next(pauses))
                else:
                    raise LeaseHeld(
                        "Another run is still at work in this conversation. No protected tool was called; try again.",
                        owner=self.record.agent,
                    )
            return before

    async def release(self, status: str, paused: Iterable[PausedCall] = (), context: str = "") -> None:
        """Give the lease up, if it was taken, and record the calls at which the run was interrupted."""
        if (lease := self._lease) is None or lease.held is None:
            return
        record, earlier = replace(self.record, status=status), self.before and self.before.record
        # A state from an earlier turn has been resumed, and the turn that is still open stays the last word.
        if earlier and self.basis is None and earlier.turn != record.turn and earlier.status in UNFINISHED:
            record = replace(earlier, status="stopped" if earlier.status == "held" else earlier.status)

        def pauses(version: int) -> list[Body]:
            return [body for each in paused for body in self._pauses_of(each, version, context)]

        async def release() -> None:
            async with self._one_at_a_time:
                if self._renewal is not None:
                    self._renewal.cancel()
                await asyncio.to_thread(lease.release, record, pauses)

        await await_session_mutation(release())

    async def give_back(self) -> None:
        """Give the lease up, and leave the turn as it was found."""
        if self.before and (found := self.before.record):
            self.record = found
            await self.release("stopped" if found.status == "held" else found.status)

    def _try_to_take(self) -> None:
        runtime = self._runtime
        if self.basis is None and not self.record.turn:
            then = runtime.reader if self._replied_at is None else runtime.reader.at(self._replied_at)
            self.basis = newest_turn(then, self.record.scope)
        self._lease = TurnLease(runtime.reader, runtime.writer, runtime.store.liveness_lock, self.record.scope)
        self.before = self._lease.take(self._choose)

    def _choose(self, before: NewestTurn) -> TurnRecorded:
        reader, record = self._runtime.reader, self.record
        if self.joins_newest and before.record:
            record = replace(record, turn=before.record.turn)
        elif not record.turn and self.basis is not None:
            last = self.basis.record
            is_open = last and last.status in UNFINISHED and self._replied_at is None
            # A user who sends the same message again has missed the reply of a worker, or of a run that then died.
            goes_on = is_open or (last and last.status != "ended" and last.said == record.said)
            new = reader.log.identity.value_digest([record.scope, self.basis.version, record.said])[:32]
            record = replace(record, turn=last.turn if last and goes_on else new)
        same = before.record if before.record and before.record.turn == record.turn else None
        self.record = replace(
            record, since=same.since if same else reader.head().seq, said=record.said or (same.said if same else "")
        )
        return self.record

    async def _keep_renewing(self) -> None:
        while self._lease is not None:
            await asyncio.sleep(LEASE.total_seconds() / 3)
            async with self._one_at_a_time:
                with suppress(DeedlogError):
                    await asyncio.to_thread(self._lease.renew)

    def _pauses_of(self, reached: PausedCall, version: int, context: str) -> list[CallPaused]:
        """One for the call, and one for the call of the agent's tool that it was made under, if any."""
        reader, record = self._runtime.reader, self.record
        return [
            CallPaused(
                call=_digest_of(reader, made),
                listed_as=(reached.outer or reached.made).id,
                approval_id=reached.approval,
                scope=record.scope,
                turn=record.turn,
                group=record.group,
                turn_version=version,
                context=context,
                conversation=record.conversation,
                user=record.user,
            )
            for made in (reached.made, reached.outer)
            if made is not None
        ]


def pause_of(
    reader: Reader, made: ModelCall, conversation: str | None, user: str | None, context: str | None
) -> CallPaused | None:
    """The record of a call that a run was interrupted at.

    Some models give every call the same id. Then the newest record counts, or the newest with this context.
    """
    newest = None
    for event in reader.stream_newest_first(reader.stream_id("pause", _digest_of(reader, made)), 4):
        found = event.body
        if isinstance(found, CallPaused) and conversation in (None, found.conversation):
            if user is not None and found.user not in (None, user):
                continue
            if conversation is not None or context in (None, found.context):
                return found
            newest = newest or found
    return newest


def _digest_of(reader: Reader, made: ModelCall) -> str:
    try:
        return reader.log.identity.value_digest([made.id, made.name, decoded(made.arguments)])
    except InvalidInput:
        return reader.log.identity.value_digest([made.id, made.name])
