from deedlog.events.event import Event
from deedlog.events.limits import check_name
from deedlog.memory.parts import Parts
from deedlog.projections.business import RecordState
from deedlog.replay import streams


class Record:
    """A thing in the world, such as an order, and the effects on it."""

    def __init__(self, parts: Parts, name: str) -> None:
        self.id = check_name(name, "record's id")
        self._parts = parts

    def __repr__(self) -> str:
        return f"<record {self.id!r}>"

    def state(self) -> RecordState | None:
        return streams.record_state(self._parts.reader, self.id)

    def timeline(self) -> list[Event]:
        return streams.record_timeline(self._parts.reader, self.id)
