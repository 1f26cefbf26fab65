"""The history that a model will be shown before a run's new input, wherever the application keeps it."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, cast

from agents import ItemHelpers, RunContextWrapper
from agents.memory import SessionABC

from deedlog.adapters.openai_agents import history, sdk_internals
from deedlog.adapters.openai_agents.conversation_copy import ConversationCopy
from deedlog.adapters.openai_agents.run_origin import field_of
from deedlog.adapters.openai_agents.run_scope import ModelCall
from deedlog.adapters.openai_agents.session_writes import write
from deedlog.events import messages
from deedlog.events.messages import Message

SERVER_HISTORY_OPTIONS = ("previous_response_id", "auto_previous_response_id", "conversation_id")


class RunHistory:
    """One run's history, which is in a session, on the model's server, or at the start of the input.

    `new` is the rest of the input.
    """

    def __init__(
        self, given: Any, options: Mapping[str, Any], context: RunContextWrapper[Any], copy: ConversationCopy | None
    ) -> None:
        self.given = cast("list[Message]", ItemHelpers.input_to_new_input_list(given))
        self.session: Any = options.get("session")
        self.is_on_server = any(options.get(name) for name in SERVER_HISTORY_OPTIONS)
        self._context, self._copy, self._options = context, copy, options
        split = 0
        if self.session is None and not self.is_on_server:
            own = (at + 1 for at, each in enumerate(self.given) if messages.role(each) in ("assistant", "tool"))
            split = max(own, default=0)
        self._earlier: list[Message] = self.given[:split]
        self.new: list[Message] = self.given[split:]
        self.uncopied = self.new  # The part of it that deedlog does not have yet.
        self._added: list[Message] = []

    async def read(self, *, with_new: bool = False) -> list[Message]:
        """`with_new` is for a message that was sent again, which only a session has already."""
        if self.session is not None:
            return list(await sdk_internals.call_session(self.session, self.session.get_items, self._context))
        if (copy := self._copy) and (self.is_on_server or not self.given):
            found = await asyncio.to_thread(copy.chat_writer.read, history.newest)
            return [each.message for each in found]
        return [*self._earlier, *(self.new if with_new else ())]

    async def add(self, items: Sequence[Message]) -> None:
        if not items:
            return
        if self.session is not None:
            await sdk_internals.call_session(self.session, self.session.add_items, self._context, list(items))
        elif not self.is_on_server or self._options.get("conversation_id"):
            self._added += items  # A response that is named by its id may or may not be the one with these calls.
        if self._copy:
            await write(self._copy.add, items)

    def input(self, *, with_new: bool) -> list[Message]:
        """The run's input. Without `with_new`, the message has been sent before, and what was added follows it."""
        if with_new:
            return [*self._earlier, *self._added, *self.new]
        return [] if self.session is not None else [*self.given, *self._added]

    def open_calls(self) -> list[ModelCall]:
        """The calls in the input that have no output."""
        answered = {each.get("call_id") for each in self._earlier if each.get("type") == "function_call_output"}
        calls = (each for each in self._earlier if each.get("type") == "function_call")
        return [ModelCall.of(each) for each in calls if each.get("call_id") not in answered]

    def can_go_on(self, shown: Sequence[Message]) -> bool:
        """Whether a run can do without a message that was sent again. Its session may have been cleared since."""
        if self.session is None or not self.new:
            return not self.is_on_server
        said = next((each for each in reversed(shown) if messages.role(each) == "user"), None)
        return said is not None and messages.text(said) == messages.text(self.new[-1])

    async def ends_with_input(self) -> bool:
        """Whether the session has the input already, from a run that ended before its model had answered."""
        if self.session is None or field_of(self._options.get("run_config"), "session_input_callback"):
            return False
        last = await sdk_internals.call_session(self.session, self.session.get_items, self._context, len(self.new))
        return bool(last == self.new)


class ListSession(SessionABC):
    """A session that lasts for one run."""

    def __init__(self, session_id: str, items: list[Any]) -> None:
        self.session_id, self.items = session_id, list(items)

    async def get_items(self, limit: int | None = None) -> list[Any]:
        return self.items[0 if limit is None else max(len(self.items) - limit, 0) :]

    async def add_items(self, items: list[Any]) -> None:
        self.items += items

    async def pop_item(self) -> Any:
        return self.items.pop() if self.items else None

    async def clear_session(self) -> None:
        self.items.clear()
