"""Pages of effects and approvals, for the API and the console alike."""

from collections.abc import Iterator, Sequence
from typing import Unpack

from deedlog.memory.memory import Memory
from deedlog.projections.effect_state import EFFECTS, Approval, EffectState
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.replay import paging
from deedlog.replay.paging import Page, Paging
from deedlog.service.access import visible_part


def effects(mem: Memory, statuses: Sequence[str], user: str | None, **where: Unpack[Paging]) -> Page[EffectState]:
    def walk(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, EffectState]]:
        return ((state.seqs[0], state) for state in _rows(mem, statuses, user, past, backward, wanted))

    return paging.page(mem._runtime.reader, ["effects", sorted(statuses), user], walk, **where)


def waiting_approvals(mem: Memory, user: str | None, **where: Unpack[Paging]) -> Page[Approval]:
    def walk(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, Approval]]:
        for state in _rows(mem, ["awaiting_approval"], user, past, backward, wanted):
            yield from ((state.seqs[0], each) for each in mem._approvals_of(state) if each.status == "waiting")

    return paging.page(mem._runtime.reader, ["approvals", user], walk, **where)


def _rows(
    mem: Memory, statuses: Sequence[str], user: str | None, past: int | None, backward: bool, wanted: int
) -> Iterator[EffectState]:
    rows = mem._runtime.views.items(
        EXECUTION_VIEW, EFFECTS, statuses, past_seq=past, backward=backward, first_page=wanted
    )
    return (visible_part(mem._runtime.reader, state, user) for _, state in rows if user in (None, state.user))
