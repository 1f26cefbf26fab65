"""The state of the stop switch: which effects are paused."""

from datetime import datetime

from msgspec import Struct

from deedlog.events.codec import Event
from deedlog.events.control_events import EffectsPaused, SwitchBody


class Pause(Struct, frozen=True, kw_only=True):
    """A pause of one tool, of one provider, or, if it names neither, of all effects."""

    tool: str | None
    provider: str | None
    by: str
    reason: str | None
    seq: int
    time: datetime

    @property
    def subject(self) -> str:
        """What is paused, in words."""
        if self.tool:
            return f"the tool {self.tool}"
        return f"the provider {self.provider}" if self.provider else "all effects"

    def covers(self, tool: str | None, provider: str | None) -> bool:
        return self.tool in (None, tool) and self.provider in (None, provider)


Pauses = tuple[Pause, ...]


def evolve(pauses: Pauses | None, event: Event) -> Pauses:
    if not isinstance(body := event.body, SwitchBody):
        raise TypeError(f"{event.type} does not belong to the stop switch")
    others = tuple(each for each in pauses or () if (each.tool, each.provider) != (body.tool, body.provider))
    if not isinstance(body, EffectsPaused):
        return others
    pause = Pause(
        tool=body.tool, provider=body.provider, by=body.by, reason=body.reason, seq=event.seq, time=event.time
    )
    return (*others, pause)
