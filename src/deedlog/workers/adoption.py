"""Taking up work that began outside a worker, such as a framework's graph that has stopped for an approval.

When one of its effects is decided or settled, or its process may have died, the workflow that adopts it gets a run of
its own, which is then carried out like any other.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from deedlog.effects.turn_lease import newest_turn
from deedlog.effects.workflow import Workflow
from deedlog.events import effect_events
from deedlog.events.clock import UNIX_EPOCH
from deedlog.events.codec import Event
from deedlog.events.errors import Erased, KeyConflict, StoreError
from deedlog.events.framework_events import TurnRecorded
from deedlog.events.values import describe
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import IN_DOUBT, EffectState
from deedlog.workers.program_watch import ProgramWatch

_ENDS_A_WAIT = (
    effect_events.ApprovalGranted,
    effect_events.ApprovalDenied,
    effect_events.EffectSettled,
    effect_events.EffectReleased,
    effect_events.ReceiptFound,
)
# A workflow's first worker reads a little way back, and does not answer conversations that were left long ago.
_FIRST_LOOK_BACK, _FIRST_EVENTS = timedelta(days=1), 10_000


class Adoption:
    """Starts runs for the workflows that adopt work. A mark among the guards' counts says how far it has read."""

    def __init__(self, mem: Memory, workflows: Iterable[Workflow]) -> None:
        self._mem, self._runtime = mem, runtime_of(mem)
        self._reader = self._runtime.reader
        self._workflows = [each for each in workflows if each.adopts]
        self._marks = [f"worker:{each.name}" for each in self._workflows]
        self._not_before = UNIX_EPOCH
        self._programs = ProgramWatch(self._runtime.store.liveness_lock)

    def begin(self, head: int) -> int:
        """Take up what is approved and unfinished. Gives the sequence number to read on from."""
        for effect in self._mem.effects("approved") if self._workflows else ():
            self._offer(effect, (effect.approval and effect.approval.decided_seq) or effect.seqs[-1])
        for effect in self._mem.effects(IN_DOUBT) if self._workflows else ():
            self._programs.begin(effect)
        reached = {each.guard: each.last_seq or 0 for each in self._reader.log.guard_counts()} if self._marks else {}
        if reached.keys().isdisjoint(self._marks):
            self._not_before = self._reader.now() - _FIRST_LOOK_BACK
        return min([head, *(reached.get(mark, max(head - _FIRST_EVENTS, 0)) for mark in self._marks)])

    def note(self, event: Event) -> None:
        if not self._workflows or event.time < self._not_before:
            return
        self._programs.note(event)
        if isinstance(body := event.body, _ENDS_A_WAIT) and not getattr(body, "is_inline", False):
            with suppress(Erased):
                # An effect that has moved on since was taken up by its own program.
                if (effect := self._mem.effect(body.key)) and not _has_moved_on(effect, event.seq):
                    self._offer(effect, event.seq)

    def look_for_deaths(self) -> None:
        """Take up each effect and each turn whose process has died. No event tells of that."""
        for step in self._programs.due(self._reader.now):
            with suppress(Erased):
                if found := self._effect_of(step.work):
                    self._offer(found, step.seq)

    def mark(self, seq: int) -> None:
        for mark in self._marks:
            self._reader.log.count_guard(mark, self._programs.read_up_to(seq))

    def _effect_of(self, work: str | TurnRecorded) -> EffectState | None:
        """The effect under a key, or the last one in a turn that nobody has taken over."""
        if isinstance(work, str):
            return self._mem.effect(work)
        if newest_turn(self._reader, work.scope).record != work:
            return None
        return max(self._mem.effects(conversation=work.conversation), key=lambda each: each.seqs[-1], default=None)

    def _offer(self, effect: EffectState, seq: int) -> None:
        run = self._mem.run(effect.run).state() if effect.run else None
        if run is None or run.workflow is not None:
            return
        for workflow in self._workflows:
            try:
                arguments = workflow.adopts(self._mem, effect) if workflow.adopts else None
            except StoreError:
                raise
            except Exception as error:
                logging.getLogger("deedlog.worker").warning(
                    "%s could not tell whether to resume %r (%s).", workflow.name, effect.key, describe(error)
                )
                continue
            if arguments is not None:
                name = f"resume-{seq}-{self._reader.head_at(seq).link[:4].hex()}"
                with suppress(KeyConflict):  # Another worker has given it to another workflow.
                    writer = self._runtime.run(name, effect.conversation, effect.user)
                    writer.submit(workflow.name, arguments)
                return


def _has_moved_on(effect: EffectState, seq: int) -> bool:
    return any(each.seq > seq for each in effect.attempts) or effect.status == "awaiting_approval"
