from typing import TypedDict

from deedlog.projections.effect import EffectState


class Subject(TypedDict):
    """The names that every event of an effect repeats."""

    key: str
    provider: str
    tool: str | None
    record: str | None
    run: str | None
    conversation: str | None
    user: str | None


def subject_of(state: EffectState) -> Subject:
    return Subject(
        key=state.key,
        provider=state.provider,
        tool=state.tool,
        record=state.record,
        run=state.run,
        conversation=state.conversation,
        user=state.user,
    )
