"""The forms in which a person, in the host, says how a call in doubt ended, or that a call is to be made once more.

Each is one choice. Its first answer, which is the default, changes nothing, as a host may fill in forms by itself.
"""

from datetime import datetime

from deedlog.adapters.gateway.approval_form import argument_lines, form_of
from deedlog.adapters.gateway.jsonrpc import Json, at
from deedlog.projections.effect_state import EffectState

CANNOT_TELL, NOT_PERFORMED, PERFORMED = "I cannot tell yet", "It did not happen", "It happened"
KEEP, AGAIN = "Keep the earlier result", "Do it again"
_FIELD = "choice"


def outcome_form(state: EffectState, server: str, *, goes_on: bool) -> Json:
    """`goes_on` says that a call is waiting, and is made if this one did not happen."""
    attempt = state.attempts[-1]
    lines = [f"Did {state.tool} on {server} happen? It was called at {_time(attempt.started_at)} with:", ""]
    lines += [*argument_lines(state.arguments or {}), ""]
    lines += [f"It ended with: {attempt.error:.1000}" if attempt.error else "It was cut off before it had answered."]
    lines += ["", "A tool can fail after it has acted, so check before you answer. Until then, the tool is stopped."]
    lines += ["If it did not happen, the call that is waiting now goes ahead."] * goes_on
    return _form(lines, "What happened", [CANNOT_TELL, NOT_PERFORMED, PERFORMED])


def repeat_form(state: EffectState, server: str) -> Json:
    when = f" at {_time(state.attempts[-1].started_at)}" if state.attempts else ""
    lines = [f"Do {state.tool} on {server} a second time? It was already done{when}, with:", ""]
    return _form(lines + argument_lines(state.arguments or {}), "What to do", [KEEP, AGAIN])


def choice_in(answer: Json) -> object:
    return at(answer, "content").get(_FIELD) if answer.get("action") == "accept" else None


def _form(lines: list[str], title: str, choices: list[str]) -> Json:
    return form_of(lines, {_FIELD: {"type": "string", "title": title, "enum": choices, "default": choices[0]}}, _FIELD)


def _time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"
