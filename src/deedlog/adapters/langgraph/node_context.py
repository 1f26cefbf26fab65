"""What a running node can learn of its graph from its config: the thread, the user, and the checkpointer."""

import time
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.runtime import Runtime

from deedlog.adapters.langgraph import thread_messages
from deedlog.adapters.langgraph.saver import DeedlogSaver
from deedlog.adapters.langgraph.thread_messages import ENDS_TURN, Messages, is_summary
from deedlog.adapters.langgraph.thread_store import User
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events import messages
from deedlog.events.callbacks import resolve
from deedlog.events.clock import backoff
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.errors import DeedlogError, InvalidInput
from deedlog.events.framework_events import OF_GRAPH
from deedlog.events.limits import check_optional_name
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of

# A worker puts a list under this key of its config, and finds there what the graph has stopped for.
OF_WORKER = "__deedlog_waits"
OF_SUBAGENT = "subagent"  # In a recorded message's metadata.
_WRITE_WAIT_S = 2.0


class NodeContext:
    """One node's view of the run that it is part of. `runtime` is None for a tool that is called outside a graph.

    Its methods block. In an async graph, call them inside `on_own_thread`.
    LangGraph's own keys in a config are private, so its objects are found there by their types.
    """

    def __init__(self, mem: Memory, config: RunnableConfig, user: User, approver: User, *, is_async: bool) -> None:
        self.mem, self.config, self._user, self._approver, self._is_async = mem, config, user, approver, is_async
        self.given = given = config.get("configurable", {})
        self.thread = None if given.get("thread_id") is None else str(given["thread_id"])
        self.saver: BaseCheckpointSaver[Any] | None = None
        self.runtime: Runtime[Any] | None = None
        for each in given.values():
            if isinstance(each, BaseCheckpointSaver):
                self.saver = each
            elif isinstance(each, Runtime):
                self.runtime = each
        self.execution = self.runtime.execution_info if self.runtime else None
        self.worker_waits: list[DeedlogError] | None = given.get(OF_WORKER)

    @property
    def saver_keeps_messages(self) -> bool:
        return isinstance(self.saver, DeedlogSaver) and self.saver.writes_to(self.mem)

    @property
    def saver_knows_user(self) -> bool:
        return getattr(self.saver, "user", None) is not None or self.worker_waits is not None

    def user(self) -> str | None:
        """The user that the application names, or else the thread's owner. Raises WrongUser."""
        return self.conversation().known_user if self.thread else self._named_user(is_required=True)

    def conversation(self) -> ConversationWriter:
        """The thread's conversation, as that user's."""
        conversation = runtime_of(self.mem).conversation(self.thread or "", self._named_user(is_required=False))
        if conversation.user() is None:
            self._named_user(is_required=True)
        return conversation

    def _named_user(self, *, is_required: bool) -> str | None:
        user = self.saver.user if self._user is None and isinstance(self.saver, DeedlogSaver) else self._user
        try:
            return check_optional_name(user(self.config) if callable(user) else user, "user")
        except KeyError as missing:
            if not is_required:
                return None  # Whoever resumes a thread may know only its id.
            raise InvalidInput(
                f"The function that names the user needs {missing} in the config. Nothing was written or performed."
            ) from missing

    def approver(self) -> str | None:
        """Who is resuming the graph, if the application says so or LangGraph's server has authenticated them."""
        if self._approver is None:
            signed_in = self.runtime.server_info.user if self.runtime and self.runtime.server_info else None
            return signed_in.identity or None if signed_in and signed_in.is_authenticated else None
        try:
            return self._approver(self.config) if callable(self._approver) else self._approver
        except KeyError:
            return None

    @property
    def is_nested(self) -> bool:
        return self.execution is not None and "|" in self.execution.checkpoint_ns

    def turn(self, history: Messages) -> str:
        """The name of the user's turn. A subagent's own messages are its task, so it goes by its outermost graph's."""
        if self.is_nested and self.saver and (outermost := self.given.get("checkpoint_map", {}).get("")):
            found = self.wait_for_write(bool, self._config_of("", outermost))
            history = (found and thread_messages.messages_in(found.checkpoint["channel_values"])) or history
        return self.own_turn(history)

    def own_turn(self, history: Messages) -> str:
        def last_reply() -> str | None:
            if self.saver is None:
                return self.last_reply()
            first = next((each.id for each in history if not is_summary(each)), None)
            is_whole = self.saver_keeps_messages and not any(map(is_summary, history[:1]))
            # Another checkpointer may have lost the thread, or deleted it. Its next message then opens a later turn.
            return None if is_whole else self.last_reply(before=first)

        return thread_messages.turn_name(history, has_ids=self.saver is not None, last_reply=last_reply)

    def last_reply(self, *, before: str | None = None) -> str | None:
        """The id of the conversation's newest reply, or the newest before the message `before` if it has that one."""
        newest = None
        for event in runtime_of(self.mem).conversation(self.thread).lineage.newest_first(8) if self.thread else ():
            if not isinstance(body := event.body, MessageAdded):
                continue
            about = body.metadata or {}
            saved = about[OF_GRAPH].get("object") if OF_GRAPH in about else None
            name = str((saved[2] if saved else about).get("id") or event.seq)
            marks = (saved[2].get("response_metadata") or {}) if saved else about
            is_text = messages.role(body.message) == "assistant" and not messages.calls(body.message)
            # A subagent's reply ends no turn of the user's. Without a checkpointer, its own turns are all it knows.
            counts = OF_SUBAGENT not in about or (self.is_nested and self.saver is None)
            if name == before:
                newest = before = None
            elif counts and (is_text or ENDS_TURN in marks):
                newest = newest or name
                if before is None:
                    break
        return newest

    def has_user_written_since(self, seq: int) -> bool:
        events = runtime_of(self.mem).conversation(self.thread).lineage.newest_first(8) if self.thread else ()
        later = (event.body for event in takewhile(lambda event: event.seq > seq, events))
        return any(isinstance(body, MessageAdded) and messages.role(body.message) == "user" for body in later)

    @property
    def step_config(self) -> RunnableConfig | None:
        """The config of the checkpoint that this node's step began from."""
        if self.saver is None or (execution := self.execution) is None:
            return None
        return self._config_of(execution.checkpoint_ns.rpartition("|")[0], execution.checkpoint_id)

    def read(self, config: RunnableConfig | None) -> CheckpointTuple | None:
        return self.ask_saver("get_tuple", config) if self.saver and config else None

    def wait_for_write(
        self, is_there: Callable[[CheckpointTuple], bool], config: RunnableConfig | None
    ) -> CheckpointTuple | None:
        """A checkpoint, once it holds what is wanted. LangGraph writes in the background, or only when the run ends."""
        deadline, pauses = time.monotonic() + _WRITE_WAIT_S, backoff(0.002, 0.2)
        while not ((found := self.read(config)) and is_there(found)):
            if time.monotonic() > deadline:
                return None
            time.sleep(next(pauses))
        return found

    def ask_saver(self, method: str, *arguments: object) -> Any:
        """Call the checkpointer as the graph does. Many have only their sync methods, or only their async ones."""
        return resolve(getattr(self.saver, f"a{method}" if self._is_async else method)(*arguments))

    def _config_of(self, namespace: str, checkpoint: str) -> RunnableConfig:
        where = {"thread_id": self.given.get("thread_id"), "checkpoint_ns": namespace, "checkpoint_id": checkpoint}
        return {"configurable": where}
