"""Reading what the log cannot know about an effect: whether its caller lives, and what its provider did."""

from deedlog.decisions.evidence import Callers, Lookup
from deedlog.events.errors import ProviderUnavailable
from deedlog.events.ports import Presence
from deedlog.events.provider import Provider, look_up
from deedlog.projections.effect import Attempt, EffectState
from deedlog.replay.reader import Reader


def callers(presence: Presence, state: EffectState | None) -> Callers:
    return {attempt.number: presence.liveness(attempt.presence) for attempt in _unended(state)}


def forget_ended(presence: Presence, before: EffectState | None, after: EffectState | None) -> None:
    for token in {each.presence for each in _unended(before)} - {each.presence for each in _unended(after)}:
        presence.forget(token)


def ask(reader: Reader, provider: Provider, key: str) -> Lookup:
    asked_at = reader.now()
    try:
        return Lookup(asked_at, look_up(provider, reader.log.tenant, key))
    except ProviderUnavailable as error:
        return Lookup(asked_at, error=error)


def _unended(state: EffectState | None) -> list[Attempt]:
    return [attempt for attempt in state.attempts if attempt.status == "started"] if state else []
