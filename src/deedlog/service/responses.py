"""The bodies of responses that are not simply what the same call returns in Python."""

from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from deedlog.events.codec import Event
from deedlog.projections.conversation_state import ConversationState
from deedlog.projections.effect_state import EffectState
from deedlog.projections.run_state import RunState
from deedlog.reconciler.findings import Report
from deedlog.service.problems import Problem


class Done(Struct, frozen=True):
    """The response to a write that has nothing to return."""

    ok: bool = True


class Value(Struct, frozen=True):
    """What the same call returns in Python, where that need not be an object."""

    value: Any


class ViewRow(Struct, frozen=True):
    """One row of a view, if it `exists`."""

    exists: bool
    value: Any = None


class Identity(Struct, frozen=True, kw_only=True):
    """Whose the token is, and the head of its tenant's log."""

    token_id: str
    name: str
    role: str
    tenant: str
    user: str | None
    head: int


class Position(Struct, frozen=True):
    """The head of the log."""

    seq: int
    epoch: int
    link: str


class LoggedEvent(Struct, frozen=True, kw_only=True):
    """An event, with its body as JSON. `body` is null once it has been erased."""

    seq: int
    epoch: int
    time: datetime
    type: str
    stream: str
    version: int
    body_digest: str
    link: str
    body: dict[str, Any] | None


def logged(event: Event) -> LoggedEvent:
    """An event as the API sends it."""
    return LoggedEvent(
        seq=event.seq,
        epoch=event.epoch,
        time=event.time,
        type=event.type,
        stream=event.stream.hex(),
        version=event.version,
        body_digest=event.body_digest.hex(),
        link=event.link.hex(),
        body=None if event.is_erased else msgspec.to_builtins(event.body),
    )


class ConversationDetail(Struct, frozen=True, kw_only=True):
    """A conversation's state, version and metadata."""

    state: ConversationState
    version: int
    metadata: dict[str, Any]


class Guest(Struct, frozen=True):
    """A user that a conversation is shared with."""

    user: str
    access: str


class RunDetail(Struct, frozen=True, kw_only=True):
    """A run's state, effects, steps' results, newest checkpoint and result."""

    state: RunState
    effects: list[EffectState]
    steps: dict[str, Any]
    checkpoint: Any
    result: Any


class Leased(Struct, frozen=True):
    """The value to send as `lease` with later writes."""

    lease: str


class StepResult(Struct, frozen=True):
    """If it is not `done`, do the step and send it again with its result."""

    done: bool
    result: Any = None


class Saved(Struct, frozen=True):
    """The sequence number of a checkpoint."""

    seq: int


class Next(Struct, frozen=True, kw_only=True):
    """What to do about an effect.

    "perform": do it now, once, under `provider_key` and with any `edits`, and report the outcome of `attempt`.
    `is_corrected` says that other arguments were tried under that key, and came to nothing.
    "lookup": ask the provider about `provider_key`, and send the same call again with `ticket` and its answer.
    "wait": do nothing now, for the reason in `why`, and ask again later.
    "report": a request with this `nonce` has had the go-ahead. Report what became of `attempt`.
    "done": it has happened, and `result` is what it gave. `edits` and `status` are the effect's.
    """

    next: Literal["perform", "lookup", "wait", "report", "done"]
    provider_key: str
    attempt: int | None = None
    ticket: str | None = None
    result: Any = None
    why: Problem | None = None
    edits: dict[str, Any] = {}
    status: str | None = None
    is_corrected: bool = False


class Findings(Struct, frozen=True, kw_only=True):
    """This server's newest reconciliation. Without a `report`, there has been none, or it failed with `error`."""

    time: datetime | None
    report: Report | None
    error: str | None
