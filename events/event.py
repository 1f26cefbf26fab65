"""An event as folds and users see it."""

from datetime import datetime

from msgspec import Struct

from deedlog.events.bodies import Body, Removed
from deedlog.events.clock import from_us


class Event(Struct, frozen=True, gc=False):
    seq: int
    epoch: int
    stream: bytes
    version: int
    type: str
    time_us: int
    body_digest: bytes
    link: bytes
    body: Body

    @property
    def time(self) -> datetime:
        """When the event was recorded."""
        return from_us(self.time_us)

    @property
    def is_erased(self) -> bool:
        """Then its body is a placeholder, without the fields of its type."""
        return isinstance(self.body, Removed)
