"""Reads and writes the LangGraph threads of one memory, and checks whose they are."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

from langchain_core.runnables import RunnableConfig
from msgspec.structs import asdict, replace

from deedlog.adapters.langgraph import tree_masking
from deedlog.adapters.langgraph.thread_state import CheckpointKey, ThreadState
from deedlog.events.bodies import Body
from deedlog.events.conversation_events import MessageAdded, StateMessageAdded, owner_of
from deedlog.events.errors import Erased, InvalidInput, KeyConflict, VersionConflict, WrongUser
from deedlog.events.framework_events import OF_GRAPH, GraphBody, GraphCheckpointed, GraphPruned
from deedlog.events.limits import check_name, check_optional_name
from deedlog.events.log_events import WHOLE_LOG
from deedlog.events.ports import PAGE_EVENTS
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.built_in_listings import THREAD_LIST
from deedlog.projections.listing import NOBODY, term_of
from deedlog.replay.event_index import GRAPH_RUN, UNREADABLE_RUN
from deedlog.replay.list_queries import Query
from deedlog.replay.paging import Period
from deedlog.storage import fork_safety
from deedlog.storage.writer import retrying

_MAX_CACHED_THREADS = 256
User = str | Callable[[RunnableConfig], str | None] | None


class ThreadStore:
    """The threads of one memory. The states of those used most recently are cached."""

    def __init__(self, mem: Memory) -> None:
        self._mem, self._runtime = mem, runtime_of(mem)
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._cache: dict[str, ThreadState] = {}
        self._lock = threading.Lock()

    @contextmanager
    def reading(self, name: object, user: str | None) -> Iterator[ThreadState]:
        """Lock a thread and bring its state up to date. Raises WrongUser."""
        thread = self._thread(check_name(str(name), "thread's id"))
        with thread.lock:
            thread.catch_up()
            if user is not None and thread.owner not in (None, user):
                raise WrongUser(f"The thread {thread.name!r} belongs to another user. Nothing was read or written.")
            yield thread

    def write(
        self,
        name: object,
        user: str | None,
        draft: Callable[[ThreadState, str | None], list[Body]],
        also_read: dict[bytes, int] | None = None,
    ) -> None:
        """Append the events that `draft` makes from the thread's state and owner. It runs again after a conflict.

        In `also_read`, `draft` can note the versions of other streams that must not change either.
        """

        def once() -> None:
            with self.reading(name, user) as thread:
                owner = thread.owner or (user if thread.checkpoints else runtime.conversation(thread.name, user).user())
                known = thread.heed_requests()
                if bodies := draft(thread, owner):
                    writer, bodies = runtime.writer, self._marked_if_shared(thread.name, bodies)
                    masked = [tree_masking.mask_event(writer.secret_filter, each) for each in bodies]
                    expected = {requests: known.versions[requests]} | thread.expected | (also_read or {})
                    try:
                        writer.append(masked, expected=expected)
                    except VersionConflict:
                        runtime.retention_index.read()
                        raise
                    if isinstance(bodies[-1], GraphCheckpointed):
                        thread.catch_up()  # So the state can tell what an erasure removes while the run goes on.

        runtime, requests = self._runtime, self._runtime.reader.stream_id("erasure", WHOLE_LOG)
        # Not `Writer.transact`: it reads the count of erasures, which the thread's state already has. On PostgreSQL
        # that would add five round trips to each turn of a graph.
        retrying(once)

    def _marked_if_shared(self, name: str, bodies: list[Body]) -> list[Body]:
        """A user's thread can write into a conversation that began without a user."""
        if any(isinstance(each, MessageAdded) and each.user for each in bodies):
            first = self._runtime.conversation(name).lineage.first_own_event()
            if first and owner_of(first.body) is None:
                return [replace(each, shared=True) if isinstance(each, MessageAdded) else each for each in bodies]
        return bodies

    def names(self, user: str | None, runs: Collection[str] | None = None) -> Iterator[str]:
        """The names of the threads that `user` may read. With `runs`, those that may have a checkpoint of one."""
        if runs is None:
            query = Query(lookups={} if user is None else {"user": [user, NOBODY]})
            names: Iterable[str] = (each.id for _, each in self._runtime.lists.walk(THREAD_LIST, query, first_page=8))
        else:
            reader, terms = self._runtime.reader, [term_of(GRAPH_RUN, run) for run in (*runs, UNREADABLE_RUN)]
            whole = range(1, reader.head().seq + 1)
            events = self._runtime.event_queries.candidates(reader, [terms], Period(None, None), whole, PAGE_EVENTS)
            names = dict.fromkeys(each.body.conversation for each in events if isinstance(each.body, GraphCheckpointed))
        for name in names:
            with self.reading(name, None) as thread:
                is_own = user is None or thread.owner in (None, user)
            if is_own:
                yield name

    def hide(self, name: object, user: str | None, is_unwanted: Callable[[ThreadState, CheckpointKey], bool]) -> None:
        def draft(thread: ThreadState, owner: str | None) -> list[Body]:
            keys = [key for key in thread.visible() if is_unwanted(thread, key)]
            return [GraphPruned(conversation=thread.name, user=owner, checkpoints=keys)] if keys else []

        self.write(name, user, draft)

    def erase(self, name: object, user: str | None) -> None:
        """Erase a thread. Its state is not unsealed, so this needs no key."""
        reader, name = self._runtime.reader, check_name(str(name), "thread's id")
        state = [each.body for each in reader.stream(reader.stream_id("graph", name)) if not each.is_erased]
        if user is not None and next(filter(None, (body.user for body in state)), user) != user:
            raise WrongUser(f"The thread {name!r} belongs to another user. Nothing was read or written.")
        if self._mem.conversation(name, user=user).state() is not None or state:
            self._mem.forget(conversation=name)

    def copy(self, source: str, target: str, user: str | None) -> None:
        """Copy a thread's events in one commit, so the copy is whole and outlasts an erasure of its source.

        The copy belongs to the source's user, so forgetting that user takes it too.
        """
        runtime, reader, also_read = self._runtime, self._runtime.reader, dict[bytes, int]()

        def draft(thread: ThreadState, owner: str | None) -> list[Body]:
            also_read.update((snapshot := runtime.retention_index.read()).versions)
            runtime.conversation(source, user).user()  # Raises WrongUser.
            # A conversation can get its user after the thread's first checkpoints, which then do not name one.
            if (of_source := runtime.conversation(source).lineage.owner()) is not None:
                owner = runtime.conversation(thread.name, of_source).user()
            events = list(reader.stream(reader.stream_id("graph", source)))
            messages = [event.body for event in reader.stream(reader.stream_id("conversation", source))]
            ours = [
                StateMessageAdded(**asdict(body))
                for body in messages
                if isinstance(body, MessageAdded) and OF_GRAPH in (body.metadata or {})
            ]
            bodies = [*ours, *(event.body for event in events if isinstance(event.body, GraphBody))]
            if bodies and thread.checkpoints:
                raise KeyConflict(
                    f"The thread {target!r} exists. Nothing was copied; choose a new id.", key=target, seq=0
                )
            copies = [replace(body, conversation=thread.name, user=body.user or owner) for body in bodies]
            users = {reader.stream_id("user", name).hex() for name in {each.user for each in copies} if name}
            # What is written after a request to forget counts as new, so the copy would stay.
            for erasure in snapshot.retention.unfinished():
                if erasure.subject in users and any(e.seq < erasure.seq and not e.is_erased for e in events):
                    raise Erased(f"The user of the thread {source!r} is being forgotten. Nothing was copied.")
            return copies

        with self.reading(source, user):
            pass  # Raises if the source belongs to another user.
        self.write(target, user, draft, also_read)

    def _thread(self, name: str) -> ThreadState:
        with self._lock:
            self._cache[name] = thread = self._cache.pop(name, None) or ThreadState(self._runtime, name)
            if len(self._cache) > _MAX_CACHED_THREADS:
                del self._cache[next(iter(self._cache))]
        return thread


def user_of(user: User, config: RunnableConfig) -> str | None:
    """The user that a call is for. None means the thread's owner, who is the user of its first checkpoint."""
    try:
        return check_optional_name(user(config) if callable(user) else user, "user")
    except KeyError as missing:
        given = config.get("configurable", {})
        # The configs that LangGraph makes for a checkpoint or a subgraph have none of the run's own keys.
        if "checkpoint_id" in given or given.get("checkpoint_ns"):
            return None
        raise InvalidInput(
            f"The function that names the user needs {missing} in the config. Nothing was read or written."
        ) from missing
