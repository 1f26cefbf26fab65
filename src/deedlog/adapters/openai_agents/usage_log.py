"""The model's name and the tokens of each model call in a run, which the SDK gives to hooks and never to a session.

They wait here for the run's next write to its conversation, so they cost no commit of their own.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from agents import Agent, ModelResponse
from agents.models import get_default_model
from msgspec.structs import replace

from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events import messages
from deedlog.events.message_input import Item, NewMessage, NewNote

current_usage: ContextVar["UsageLog | None"] = ContextVar("deedlog_usage_log", default=None)


class UsageLog:
    """The model calls of one run that have not been stored yet, those of the runs within it included."""

    def __init__(self, chat_writer: ConversationWriter, run: str | None = None) -> None:
        self.chat_writer, self._run = chat_writer, run
        self.waiting: list[dict[str, Any]] = []

    @contextmanager
    def listening(self) -> Iterator[None]:
        token = current_usage.set(self)
        try:
            yield
        finally:
            current_usage.reset(token)

    def note(self, agent: Agent[Any], model: object, response: ModelResponse) -> None:
        """`model` is the one in the run's config, which overrides the agent's."""
        usage, model = response.usage, model or agent.model or get_default_model()
        if usage.input_tokens or usage.output_tokens:
            self._run = self._run or uuid.uuid4().hex
            name = model if isinstance(model, str) else getattr(model, "model", None)
            tokens = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
            about = {"model": name if isinstance(name, str) else None, "usage": tokens, "run": self._run}
            # Messages with one id count once, and under Chat Completions the SDK gives them all the same.
            self.waiting.append(about | {"id": None})

    def added_to(self, items: list[Item]) -> list[Item]:
        """The items, with each waiting call as the metadata of one that a model wrote, or else as a note."""
        waiting, self.waiting = self.waiting, []
        items = list(items)
        for at, item in enumerate(items):
            if waiting and isinstance(item, NewMessage) and messages.role(item.message) == "assistant":
                items[at] = replace(item, metadata=(item.metadata or {}) | waiting.pop(0))
        return [*items, *map(NewNote, waiting)]

    def store_rest(self) -> None:
        """Store the calls that no write has taken along, as when the run has failed. This blocks."""
        if notes := self.added_to([]):
            self.chat_writer.add(notes, None, None)


def with_usage(chat_writer: ConversationWriter, items: list[Item]) -> list[Item]:
    """The items to write, with the waiting usage if the current run is in this conversation."""
    log = current_usage.get()
    is_ours = log is not None and log.waiting and log.chat_writer.lineage.stream == chat_writer.lineage.stream
    return log.added_to(items) if log and is_ours else items
