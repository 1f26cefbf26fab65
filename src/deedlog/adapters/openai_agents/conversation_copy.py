"""The copy in deedlog of a conversation that is kept elsewhere: in another session, on the server or by the program."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from deedlog.adapters.openai_agents import history
from deedlog.adapters.openai_agents.usage_log import with_usage
from deedlog.events import message_input, messages
from deedlog.events.conversation_events import StateMessageAdded
from deedlog.events.errors import VersionConflict
from deedlog.events.messages import Message
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.replay.lineage import Lineage

_BATCH = 500


class ConversationCopy:
    """One run's writer of that copy. Its calls block.

    The run's input waits in `pending` until something else is written, so an ordinary turn costs one commit.
    """

    def __init__(self, mem: Memory, conversation: str, user: str | None) -> None:
        self.chat_writer = runtime_of(mem).conversation(conversation, user)
        self.chat_writer.message_type = StateMessageAdded
        self.pending: list[Message] = []
        self._lock = threading.Lock()  # Parallel calls each store the input first.

    def begin_with(self, earlier: Sequence[Message]) -> None:
        """Copy the history from before deedlog was added, unless the conversation has ever had an event."""
        with suppress(VersionConflict):
            for start in range(0, len(earlier), _BATCH):
                self.chat_writer.add(message_input.all_checked(earlier[start : start + _BATCH], None), None, start)

    def add(self, items: Sequence[Message] = ()) -> None:
        with self._lock:
            batch, self.pending = [*self.pending, *items], []
            if checked := with_usage(self.chat_writer, message_input.all_checked(batch, None) if batch else []):
                self.chat_writer.add(checked, None, None)

    def catch_up(self, shown: Sequence[Message]) -> None:
        """Add the steps of the last turn that a session has, but that a killed run never copied."""
        lineage, own = Lineage(self.chat_writer.lineage.reader, self.chat_writer.lineage.name), []
        for each in history.newest_first(lineage, 16):
            own.append(each.message)
            if messages.role(each.message) == "user":
                break
        start = max((at for at, each in enumerate(shown) if messages.role(each) == "user"), default=None)
        # After an erasure the two no longer line up, and the erased message must not come back.
        if own and start is not None and not lineage.skipped and messages.text(own[-1]) == messages.text(shown[start]):
            self.add(shown[start + len(own) :])
