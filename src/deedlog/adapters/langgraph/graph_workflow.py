"""A compiled graph as a workflow, so that a worker resumes the threads that the application has left unfinished.

LangGraph has no lock on a thread, and three things stand in for one. Whoever first gets past a call that had stopped
claims it (`graph_call`). A thread that has not stopped is left alone until it has been quiet for a while. And a worker
writes no checkpoint once somebody else has written a newer one.
"""

import copy
import time
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from deedlog.adapters import blocking
from deedlog.adapters.langgraph.interrupts import is_ours
from deedlog.adapters.langgraph.node_context import OF_WORKER
from deedlog.adapters.langgraph.saver import DeedlogSaver
from deedlog.effects.workflow import Workflow
from deedlog.events import errors
from deedlog.events.async_bridge import on_own_thread
from deedlog.events.callbacks import resolve
from deedlog.events.clock import check_span
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import EffectState
from deedlog.projections.run_state import OPEN, RunState
from deedlog.replay import streams

Graph = Pregel[Any, Any, Any, Any]
_RUN, _AGENT = "deedlog_run", "lc_agent_name"  # In a checkpoint's metadata.
_LANGGRAPHS_OWN = ("source", "step", "run_id", _RUN, _AGENT, "ls_integration")
_SOON = timedelta(seconds=1)
_JUST_NOW = timedelta(seconds=10)


def as_workflow(
    graph: Graph,
    *,
    name: str | None = None,
    options: Callable[[str, str | None], Mapping[str, Any]] | None = None,
    owns: Callable[[str], bool] | None = None,
    is_async: bool = False,
    patience: timedelta = timedelta(minutes=5),
) -> Workflow:
    """The workflow that resumes this graph's threads after a decision, a settlement or a crash. Give it to the worker.

    It takes a compiled graph with any checkpointer, and resumes only threads that have made a protected call. One whose
    process died in that call is resumed at once on the same host. One that died or raised later, or on another host, is
    resumed after `patience`, which has to be longer than any one step takes. A thread that waits at your own interrupt,
    or at a breakpoint that the graph was compiled with, is never resumed. If the application resumes the thread too,
    the slower one stops with a `waiting` interrupt. The worker also stops if the user writes again.

    - `options` is a function of a thread and its user. It gives what else `invoke` needs, such as `{"context": …}`. The
      plain values in `configurable` come back from the checkpoint.
    - `owns` says which threads are this graph's, if others share its checkpointer. Agents from `create_agent` are also
      told apart by their `name`.
    - `is_async` runs the graph by `ainvoke`, for async tools and checkpointers.
    """
    if not isinstance(graph, Pregel) or not isinstance(graph.checkpointer, BaseCheckpointSaver):
        raise errors.InvalidInput("as_workflow takes a compiled graph that has a checkpointer.")
    if graph.context_schema is not None and options is None:
        raise errors.InvalidInput(
            "The graph takes a context, which no checkpoint holds, and its tools could act for the wrong customer "
            'without it. Give as_workflow options=lambda thread, user: {"context": ...}.'
        )
    resumer = _Resumer(graph, options, owns, is_async, check_span(patience, "patience"))

    def resume(run: Any, mem: Any, thread: str, key: str) -> None:
        resumer.resume(blocking(mem), run.id, thread, key)

    async def aresume(run: Any, mem: Any, thread: str, key: str) -> None:
        await on_own_thread(lambda: resume(run, mem, thread, key))

    return Workflow(aresume if is_async else resume, name or graph.get_name(), adopts=resumer.adopt)


class _Resumer:
    """Finds and resumes one graph's unfinished threads. Its methods block."""

    def __init__(self, graph: Graph, options: Any, owns: Any, is_async: bool, patience: timedelta) -> None:
        self._options, self._owns, self._is_async, self._patience = options, owns, is_async, patience
        self._graph = graph.copy({"checkpointer": _fenced(graph.checkpointer, patience)})

    def adopt(self, mem: Memory, effect: EffectState) -> dict[str, Any] | None:
        thread = effect.conversation
        if thread is None or (self._owns and not self._owns(thread)) or self._unfinished(mem, thread) is None:
            return None
        return {"thread": thread, "key": effect.key}

    def resume(self, mem: Memory, run_id: str, thread: str, key: str) -> None:
        run = streams.run(runtime_of(mem).reader, run_id).require()[0]
        _wait_for_other_workers(mem, run)
        if (state := self._unfinished(mem, thread)) is None:
            return
        metadata: Mapping[str, Any] = state.metadata or {}
        if not (state.interrupts or metadata.get(_RUN) == run_id or _has_just_failed(mem, run, key)):
            quiet = runtime_of(mem).reader.now() - datetime.fromisoformat(state.created_at or "")
            if quiet < self._patience:
                raise errors.LeaseHeld(
                    f"The application may still be running the thread {thread!r}.", retry_after=self._patience - quiet
                )
        given = dict(resolve(self._options(thread, run.user))) if self._options else {}
        config, waits = dict(given.pop("config", {})), list[errors.DeedlogError]()
        # A checkpoint's metadata has the plain values that the application's config had.
        earlier = {n: v for n, v in metadata.items() if n not in _LANGGRAPHS_OWN and isinstance(v, str | int | float)}
        own = {"thread_id": thread, _RUN: run_id, OF_WORKER: waits}
        config["configurable"] = earlier | config.get("configurable", {}) | own
        self._call("invoke", None, config, **given | {"durability": "sync"})
        # A decision is adopted by itself. Any other wait can end without an event of this thread's.
        if wait := next((each for each in waits if not isinstance(each, errors.ApprovalRequired)), None):
            raise wait

    def _unfinished(self, mem: Memory, thread: str) -> StateSnapshot | None:
        """The thread's state, if it has nodes left to run and does not wait for a person."""
        graph, state = self._graph, self._call("get_state", {"configurable": {"thread_id": thread}})
        if not state.tasks or (state.metadata or {}).get(_AGENT) != (graph.config or {}).get("metadata", {}).get(
            _AGENT
        ):
            return None
        if not state.interrupts:
            before = graph.interrupt_before_nodes
            is_breakpoint = graph.interrupt_after_nodes or before == "*" or set(before) & set(state.next)
            return None if is_breakpoint else state
        ours = [each.value for each in state.interrupts if is_ours(each.value)]
        waiting = {each.id for each in mem.approvals(conversation=thread)}
        return state if any(not _only_asks(value, waiting) for value in ours) else None

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return resolve(getattr(self._graph, "a" * self._is_async + method)(*arguments, **options), shielded=True)


def _only_asks(value: Mapping[str, Any], waiting: set[str]) -> bool:
    """Whether an interrupt is for approvals alone, and all of them still wait."""
    asked = [each["approval_id"] for each in value.get("action_requests", [value])]
    return len(asked) >= len(value.get("deedlog", {}).get("calls", asked)) and waiting.issuperset(asked)


def _has_just_failed(mem: Memory, run: RunState, key: str) -> bool:
    """Whether the run was started for an attempt that raised or whose process died, so that the graph stands still."""
    runtime, effect = runtime_of(mem), mem.effect(key)
    if effect is None or not effect.is_in_doubt or runtime.reader.now() - run.started_at > _JUST_NOW:
        return False
    return all(each == "gone" for each in streams.caller_liveness(runtime.store.liveness_lock, effect).values())


def _wait_for_other_workers(mem: Memory, run: RunState) -> None:
    """Two decisions start two runs for one thread. The later one gives way, and the earlier one waits until it has."""
    reader, locks = runtime_of(mem).reader, runtime_of(mem).store.liveness_lock

    def has_died(other: RunState) -> bool:
        return other.lease is not None and locks.liveness(other.lease.presence) == "gone"

    while others := [
        each
        for each in mem.runs(OPEN, conversation=run.conversation)
        if each.workflow == run.workflow and each.id != run.id and each.lease and each.lease.until > reader.now()
    ]:
        if any(each.first_seq < run.first_seq or has_died(each) for each in others):
            raise errors.LeaseHeld("Another run is resuming the same thread.", retry_after=_SOON)
        time.sleep(0.02)


def _fenced(saver: Any, patience: timedelta) -> BaseCheckpointSaver[Any]:
    """A copy of a checkpointer that adds a checkpoint only to the thread's newest."""
    fenced: BaseCheckpointSaver[Any] = copy.copy(saver)
    if isinstance(fenced, DeedlogSaver):
        fenced.user = None  # The thread's owner.

    def newest_of(config: RunnableConfig) -> RunnableConfig:
        where = config["configurable"]
        return {"configurable": {"thread_id": where["thread_id"], "checkpoint_ns": where.get("checkpoint_ns", "")}}

    def check(config: RunnableConfig, newest: list[CheckpointTuple]) -> None:
        if newest and newest[0].checkpoint["id"] != config["configurable"].get("checkpoint_id"):
            raise errors.LeaseHeld("The application has gone on with the thread meanwhile.", retry_after=patience)

    def put(config: RunnableConfig, *arguments: Any) -> Any:
        check(config, list(type(saver).list(fenced, newest_of(config), limit=1)))
        return type(saver).put(fenced, config, *arguments)

    async def aput(config: RunnableConfig, *arguments: Any) -> Any:
        check(config, [each async for each in type(saver).alist(fenced, newest_of(config), limit=1)])
        return await type(saver).aput(fenced, config, *arguments)

    vars(fenced).update(put=put, aput=aput)
    return fenced
