"""The base of every event's body, which is the part of an event that holds its content.

The types of event are in the `*_events.py` files beside this one.
"""

from typing import Any, ClassVar

from msgspec import Struct

from deedlog.events import retention
from deedlog.events.ranges import Pairs


class Body(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The base of every event's body.

    Each body repeats the names of its user, conversation or run, so that it still makes sense when the events around it
    have been erased.
    """

    TYPE: ClassVar[str]
    SCHEMA: ClassVar[int] = 1
    RETENTION: ClassVar[retention.Retention]
    # The kind of stream that the event goes to, and the field that names the stream.
    STREAM: ClassVar[tuple[str, str]]

    # The fields that hold content, in which secrets are masked. Names and keys never are.
    MASKED: ClassVar[tuple[str, ...]] = ()
    # Those of them that a program reads back as its own state. Their secrets are sealed, and not destroyed.
    SEALED: ClassVar[tuple[str, ...]] = ()

    user: str | None = None
    masked: tuple[str, ...] = ()  # The kinds of secret that were found.
    sealed: str | None = None  # What the masks in the SEALED fields stand for, encrypted.

    @classmethod
    def upcast(cls, schema: int, fields: dict[str, Any]) -> dict[str, Any]:
        """Turn the fields of `schema` into those of the next. A class that raises SCHEMA overrides this."""
        raise ValueError(f"{cls.TYPE} never had a schema {schema}")

    def made_from(self, seq: int) -> Pairs:
        """The ranges of earlier events that this one, stored at `seq`, was made from. See `Retention.made_from`."""
        return []


class Removed(Body, frozen=True, kw_only=True):
    """The placeholder that a reader gets for a body that has been erased."""
