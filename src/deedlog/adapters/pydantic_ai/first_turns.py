"""Telling turns apart in a named conversation whose runs are given no history.

Each such run looks like the conversation's first, so a prompt that comes again is a retry or a new request. It is
a new one once it has been answered, and either another prompt or ten minutes have come since.
"""

from deedlog.adapters.call_turns import SAME_CALL_WITHIN, CallTurns, Turn
from deedlog.adapters.pydantic_ai import run_recorder
from deedlog.memory.runtime import Runtime


def numbered(runtime: Runtime, conversation: str, user: str | None, first: str) -> str:
    """The turn of a run that begins now. `first` is its name the first time round, and later ones add a number."""
    turns, call = CallTurns(runtime), _call_of(runtime, conversation, first)
    turn = turns.current(call, SAME_CALL_WITHIN)
    if (
        turn.ends_at
        and (run_recorder.newest_turn(runtime.conversation(conversation).lineage) or first)[: len(first)] != first
    ):
        turns.end(turn, user)
        turn = turns.current(call, SAME_CALL_WITHIN)
    return f"{first}.{turn.number}" if turn.number else first


def note_answer(runtime: Runtime, conversation: str, user: str | None, turn: str) -> None:
    first, _, number = turn.partition(".")
    answered = Turn(_call_of(runtime, conversation, first), int(number) if number.isdecimal() else 0)
    CallTurns(runtime).answer(answered, user, lambda: True)


def _call_of(runtime: Runtime, conversation: str, first: str) -> str:
    return runtime.reader.log.identity.value_digest(["first turn", conversation, first])
