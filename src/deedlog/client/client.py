import copy
import os
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal, Self, Unpack

from deedlog.client.conversation_handle import Conversation
from deedlog.client.run_handle import Run
from deedlog.client.transport import Transport, path
from deedlog.erasure.eraser import ErasureReceipt
from deedlog.events import values
from deedlog.events.clock import check_span, in_utc
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_count
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.projections.fact_state import Fact
from deedlog.recall.fact_writer import Remembered
from deedlog.recall.results import Recalled
from deedlog.replay.event_filters import Filters
from deedlog.replay.paging import Page
from deedlog.service import requests
from deedlog.service.responses import Done, Findings, Identity, LoggedEvent, Position

_logged_event: Callable[[bytes], LoggedEvent] = values.decoder(LoggedEvent)


class Client:
    """Its methods work as those of `deedlog.Memory`, and the token says `by` whom. Share it freely between threads.

    `token` is DEEDLOG_TOKEN by default. A request that is cut off, or told to come back, is retried for `retry_for`.
    """

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        timeout: timedelta = timedelta(seconds=60),
        retry_for: timedelta = timedelta(seconds=30),
    ) -> None:
        if not (secret := token or os.environ.get("DEEDLOG_TOKEN")):
            raise InvalidInput("The service takes no request without a token. Give one, or set DEEDLOG_TOKEN.")
        self._transport = Transport(url, secret, check_span(timeout, "timeout"), check_span(retry_for, "retry_for"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def identity(self) -> Identity:
        return self._transport.get(Identity, "/me")

    @cached_property
    def tenant(self) -> str:
        return self.identity().tenant

    @property
    def head(self) -> int:
        return self.identity().head if self._transport.offset is None else self._transport.offset

    def at(self, offset: int | datetime) -> Self:
        """Read-only, as it was at that sequence number or time."""
        if isinstance(offset, datetime):
            offset = min(self._transport.get(Position, "/position", {"time": offset}).seq, self.head)
        (past := copy.copy(self))._transport = self._transport.at(check_count(offset, "An offset"))
        return past

    def conversation(self, id: str, *, user: str | None = None) -> Conversation:
        return Conversation(self._transport, id, user)

    def run(self, id: str, *, conversation: str | None = None, user: str | None = None) -> Run:
        return Run(self._transport, lambda: self.tenant, id, requests.InRun(conversation=conversation, user=user))

    def effect(self, key: str) -> EffectState | None:
        return self._transport.find(EffectState, path("effects", key))

    def approval(self, approval_id: str) -> Approval:
        return self._transport.read(Approval, path("approvals", approval_id))

    def approvals(self) -> list[Approval]:
        """Those that wait for a decision."""
        found: list[Approval] = []
        after = None
        while True:
            page = self._transport.read(Page[Approval], "/approvals", {"limit": 1000, "after": after})
            found += page.items
            if (after := page.next) is None:
                return found

    def approve(self, approval_id: str, *, reason: str | None = None) -> Approval:
        """It is recorded under the token's name."""
        return self._decide(approval_id, "approve", reason)

    def deny(self, approval_id: str, *, reason: str | None = None) -> Approval:
        return self._decide(approval_id, "deny", reason)

    def revoke(self, approval_id: str, *, reason: str | None = None) -> Approval:
        return self._decide(approval_id, "revoke", reason)

    def settle(
        self, key: str, *, performed: bool, reason: str, result: Any = None, attempt: int | None = None
    ) -> EffectState:
        values.check(result, "result")
        asked = requests.Settle(performed=performed, reason=reason, result=result, attempt=attempt)
        return self._transport.write(EffectState, "POST", path("effects", key, "settle"), asked)

    def release(self, key: str, *, reason: str) -> None:
        """After a rollback, let a held effect go ahead."""
        self._transport.write(EffectState, "POST", path("effects", key, "release"), requests.Justify(reason=reason))

    def remember(
        self,
        text: str,
        *,
        user: str | None = None,
        topic: str | None = None,
        kind: Literal["fact", "preference", "ruled_out"] = "fact",
        importance: float | None = None,
        sources: int | Iterable[int] = (),
        conversation: str | None = None,
        since: datetime | None = None,
        expires: datetime | None = None,
        replaces: int | Iterable[int] = (),
        key: str | None = None,
    ) -> Remembered:
        values.check(importance, "importance")
        asked = requests.Remember(
            text=text,
            user=user,
            topic=topic,
            kind=kind,
            importance=importance,
            sources=_several(sources),
            conversation=conversation,
            since=since and in_utc(since),
            expires=expires and in_utc(expires),
            replaces=_several(replaces),
        )
        return self._transport.write(Remembered, "POST", "/facts", asked, key)

    def retract(self, seq: int, *, user: str | None = None) -> Fact:
        return self._transport.write(Fact, "DELETE", path("facts", seq), None, query={"user": user})

    def facts(
        self, *, user: str | None = None, topic: str | None = None, on: datetime | None = None, history: bool = False
    ) -> list[Fact]:
        return self._transport.read(list[Fact], "/facts", {"user": user, "topic": topic, "on": on, "history": history})

    def recall(
        self,
        query: str,
        *,
        user: str | None = None,
        conversation: str | None = None,
        all_users: bool = False,
        limit: int = 10,
        on: datetime | None = None,
        history: bool = False,
    ) -> Recalled:
        asked = requests.Search(
            query=query,
            user=user,
            conversation=conversation,
            all_users=all_users,
            limit=limit,
            on=on and in_utc(on),
            history=history,
            at=self._transport.offset,
        )
        return self._transport.query(Recalled, "/recall", asked)

    def forget(
        self,
        *,
        user: str | None = None,
        conversation: str | None = None,
        seq: int | None = None,
        reason: str | None = None,
        key: str | None = None,
        dry_run: bool = False,
        override_hold: bool = False,
    ) -> ErasureReceipt:
        asked = requests.Forget(
            user=user, conversation=conversation, seq=seq, reason=reason, dry_run=dry_run, override_hold=override_hold
        )
        return self._transport.write(ErasureReceipt, "POST", "/erasures", asked, key)

    def findings(self) -> Findings:
        return self._transport.get(Findings, "/findings")

    def acknowledge(self, finding_id: str, *, reason: str) -> None:
        self._transport.write(
            Done, "POST", path("findings", finding_id, "acknowledge"), requests.Justify(reason=reason)
        )

    def subscribe(
        self, *, after: int = 0, epoch: int | None = None, **filters: Unpack[Filters]
    ) -> Iterator[LoggedEvent]:
        """Every event after a sequence number, once and in order, live, also across restarts of the service.

        When resuming, give the `epoch` of the event `after`. If a restore has lost that event, it raises InvalidCursor.
        """
        for _, data in self._transport.events("/feed", {"after": after, "epoch": epoch, **filters}):
            yield _logged_event(data)

    def _decide(self, approval_id: str, action: str, reason: str | None) -> Approval:
        return self._transport.write(
            Approval, "POST", path("approvals", approval_id, action), requests.Remark(reason=reason)
        )


def _several(given: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(given) if isinstance(given, Iterable) else (given,)
