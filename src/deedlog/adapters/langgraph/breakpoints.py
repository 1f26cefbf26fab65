"""Static breakpoints: `interrupt_before` and `interrupt_after`, at which a thread waits although it has nodes to run.

LangGraph tells a checkpointer nothing of them, so in the log such a thread would look as if it had crashed. They are
read from the loop that is saving the checkpoint, which is on the stack. If it is not found, no checkpoint is marked.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from langgraph.checkpoint.base import Checkpoint, CheckpointTuple
from langgraph.constants import START, TASKS

_SAVING_METHOD = "_put_checkpoint_after_previous"


@dataclass(frozen=True)
class Breakpoints:
    """The nodes that a run stops `before` and `after`, or "*" for all, and the nodes that each channel triggers."""

    before: Sequence[str]
    after: Sequence[str]
    triggers: Mapping[str, Sequence[str]]
    has_stopped: bool  # With `durability="exit"`, the one checkpoint is saved after the run has stopped.

    def stop_at(self, checkpoint: Checkpoint, load_parent: Callable[[], CheckpointTuple | None]) -> bool:
        if self.has_stopped or self._is_next(self.before, checkpoint):
            return True
        parent = load_parent() if self.after else None
        return parent is not None and self._is_next(self.after, parent.checkpoint)

    def _is_next(self, nodes: Sequence[str], checkpoint: Checkpoint) -> bool:
        channels = checkpoint.get("updated_channels") or ()
        sends = checkpoint["channel_values"].get(TASKS, ()) if TASKS in channels else ()
        names = {name for each in channels for name in self.triggers.get(each, ())} | {each.node for each in sends}
        return bool(names - {START}) if nodes == "*" else not names.isdisjoint(nodes)


_of_caller = ContextVar[Breakpoints | None]("deedlog_breakpoints", default=None)


def of_caller() -> Breakpoints | None:
    """The breakpoints of the run that is saving a checkpoint, if it has any."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != _SAVING_METHOD:
        frame = frame.f_back
    if frame is None:
        return _of_caller.get()
    loop = frame.f_locals.get("self")
    before, after = getattr(loop, "interrupt_before", ()), getattr(loop, "interrupt_after", ())
    if not (before or after):
        return None
    has_stopped = getattr(loop, "durability", "") == "exit" and getattr(loop, "status", "").startswith("interrupt_")
    return Breakpoints(before, after, getattr(loop, "trigger_to_nodes", {}), has_stopped)


@contextmanager
def handed_on() -> Iterator[None]:
    """Lets `of_caller` find the same in a thread that is started with this context."""
    token = _of_caller.set(of_caller())
    try:
        yield
    finally:
        _of_caller.reset(token)
