from typing import Any

from msgspec import Struct

from deedlog.events.messages import Message


class Transcript(Struct, frozen=True, kw_only=True):
    """One conversation as a file has it. If `id_is_made_up`, another file may well use the same one."""

    line: int
    id: str
    id_is_made_up: bool
    messages: list[Message]
    user: str | None = None
    metadata: dict[str, Any] = {}


class Broken(Struct, frozen=True):
    line: int
    problem: str
