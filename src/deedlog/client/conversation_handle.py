import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, Self, Unpack

from deedlog.client.transport import Transport, path
from deedlog.conversations.contexts import Context
from deedlog.conversations.message_pages import StoredMessage
from deedlog.conversations.reply_writer import Dictated
from deedlog.events import message_input, values
from deedlog.events.clock import in_utc
from deedlog.events.errors import DeedlogError, InvalidInput, ReplyClosed
from deedlog.events.message_input import AnyMessage
from deedlog.events.messages import Message
from deedlog.projections.conversation_state import ConversationState, ReplyState
from deedlog.replay.paging import Page, Paging
from deedlog.replay.subscriptions import Chunk
from deedlog.service import requests
from deedlog.service.responses import ConversationDetail, Done
from deedlog.storage.writer import Appended

_PAGE = 1000
_FLUSH_EVERY_S = 0.1


class Conversation:
    """As `deedlog.Conversation`, through the service."""

    def __init__(self, transport: Transport, id: str, user: str | None) -> None:
        self.id = id
        self._transport, self._user, self._route = transport.of_user(user), user, path("conversations", id)

    def append(
        self,
        message: AnyMessage,
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        return self.extend([message], key=key, time=time, expected_version=expected_version)

    def extend(
        self,
        messages: Iterable[AnyMessage],
        *,
        key: str | None = None,
        time: datetime | None = None,
        expected_version: int | None = None,
    ) -> Appended:
        """All of the messages, or none. They are checked here, since JSON would turn a NaN into null."""
        checked = [message_input.check_message(each, f"messages[{index}]") for index, each in enumerate(messages)]
        said_at = None if time is None else in_utc(time)
        asked = requests.Append(messages=checked, user=self._user, time=said_at, expected_version=expected_version)
        return self._transport.write(Appended, "POST", f"{self._route}/messages", asked, key)

    def page(
        self,
        *,
        role: str | Iterable[str] | None = None,
        kind: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        **where: Unpack[Paging],
    ) -> Page[StoredMessage]:
        query = {"role": role, "kind": kind, "since": since, "until": until, **where}
        page = self._transport.find(Page[StoredMessage], f"{self._route}/messages", query)
        return Page([], None, None, None) if page is None else page

    def messages(self, *, last: int | None = None) -> list[Message]:
        """Oldest first."""
        found: list[StoredMessage] = []
        before = None
        while limit := _PAGE if last is None else min(_PAGE, last - len(found)):
            page = self.page(limit=limit, before=before, from_end=True)
            found[:0], before = page.items, page.previous
            if before is None:
                break
        return [item.message for item in found]

    def state(self) -> ConversationState | None:
        return found.state if (found := self._detail()) else None

    def version(self) -> int:
        return found.version if (found := self._detail()) else 0

    def metadata(self) -> dict[str, Any]:
        return found.metadata if (found := self._detail()) else {}

    def describe(self, metadata: dict[str, Any]) -> None:
        asked = requests.Describe(metadata=message_input.check_object(metadata, "metadata"))
        self._transport.write(Done, "PUT", f"{self._route}/metadata", asked)

    def context(self, budget: int, *, record: bool = True, key: str | None = None) -> Context:
        if not record or self._transport.offset is not None:
            return self._transport.read(Context, f"{self._route}/context", {"budget": budget})
        return self._transport.write(
            Context, "POST", f"{self._route}/contexts", requests.BuildContext(budget=budget), key
        )

    def pin(self, seq: int, *, place: Literal["start", "end"] = "start") -> None:
        self._transport.write(Done, "PUT", self._route + path("pins", seq), requests.Pin(place=place))

    def unpin(self, seq: int) -> None:
        self._transport.write(Done, "DELETE", self._route + path("pins", seq), None)

    def fork(self, id: str, *, at: int | None = None) -> "Conversation":
        self._transport.write(ConversationDetail, "POST", f"{self._route}/forks", requests.Fork(id=id, at=at))
        return Conversation(self._transport, id, self._user)

    def share(self, user: str, access: Literal["read", "write"] = "read") -> None:
        self._transport.write(Done, "PUT", self._route + path("guests", user), requests.Share(access=access))

    def unshare(self, user: str) -> None:
        self._transport.write(Done, "DELETE", self._route + path("guests", user), None)

    def close(self) -> None:
        self._transport.write(Done, "POST", f"{self._route}/close", None)

    def stream(self, id: str, *, role: str | None = None) -> "ReplyWriter":
        """Start a reply that is saved as it arrives, or resume one."""
        route = self._route + path("replies", id)
        started = self._transport.write(Dictated, "PUT", route, requests.StartReply(role=role, user=self._user))
        return ReplyWriter(self._transport, route, started)

    def reply(self, id: str) -> ReplyState | None:
        return self._transport.find(ReplyState, self._route + path("replies", id))

    def follow(self, id: str, *, after: int = 0) -> Iterator[Chunk]:
        """The reply's chunks after the number `after`, each once, live, until it ends."""
        for kind, data in self._transport.events(self._route + path("replies", id, "feed"), {"after": after}):
            if kind == "end":
                return
            yield Chunk(**values.decode(data))

    def _detail(self) -> ConversationDetail | None:
        return self._transport.find(ConversationDetail, self._route)


class ReplyWriter:
    """As a context manager it finishes the reply. After an exception it saves what it has, to be resumed."""

    def __init__(self, transport: Transport, route: str, started: Dictated) -> None:
        self._transport, self._route, self._at = transport, route, started
        self._saved, self._unsaved = [started.text or ""], list[str]()
        self._in_doubt, self._flushed_at, self._has_ended = "", time.monotonic(), False

    @property
    def text(self) -> str:
        """Everything written so far, an earlier writer's included."""
        return "".join((*self._saved, self._in_doubt, *self._unsaved))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            with suppress(DeedlogError):
                self.flush()
        elif not self._has_ended:
            self.finish()

    def write(self, text: str) -> None:
        """It is sent with the first write that comes 100 ms after the last sending, or by `flush`."""
        if not isinstance(text, str):
            raise InvalidInput(f"A reply is written as text, not {type(text).__name__}. Nothing was written.")
        if self._has_ended:
            raise ReplyClosed("The reply has ended. Nothing more was written to it.", status="completed")
        self._unsaved.append(text)
        if time.monotonic() - self._flushed_at >= _FLUSH_EVERY_S:
            self.flush()

    def flush(self) -> int:
        """Returns the number of chunks."""
        # A piece that may have arrived is sent again as it was, so that the service knows it for a retry.
        while piece := self._in_doubt or "".join(self._unsaved):
            if not self._in_doubt:
                self._in_doubt, self._unsaved = piece, []
            asked = requests.AddText(position=self._at.position, text=piece)
            self._at = self._transport.write(Dictated, "POST", f"{self._route}/chunks", asked)
            self._saved.append(piece)
            self._in_doubt, self._flushed_at = "", time.monotonic()
        return self._at.chunks

    def finish(self, message: AnyMessage | None = None) -> Appended:
        self.flush()
        whole = None if message is None else message_input.check_message(message, "message")
        asked = requests.FinishReply(position=self._at.position, message=whole)
        appended, self._has_ended = self._transport.write(Appended, "POST", f"{self._route}/finish", asked), True
        return appended

    def cancel(self, reason: str | None = None) -> None:
        self.flush()
        self._transport.write(Done, "POST", f"{self._route}/cancel", requests.Remark(reason=reason))
        self._has_ended = True
