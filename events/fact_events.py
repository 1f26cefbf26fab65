"""Events about what is known of a user. Each user's facts are one stream. Part of the stored format."""

from datetime import datetime
from typing import ClassVar

from deedlog.events.bodies import Body

KINDS = ("fact", "preference", "ruled_out")
USUAL_IMPORTANCE = 0.5


class FactBody(Body, frozen=True, kw_only=True):
    STREAM = ("facts", "owner")
    MASKED: ClassVar[tuple[str, ...]] = ()

    @property
    def owner(self) -> str:
        return self.user or ""  # No user has the empty name.


class FactStated(FactBody, frozen=True, kw_only=True):
    """Without `since`, it holds from when it was recorded. `until` is set if a later fact was known already."""

    TYPE = "fact.stated"
    MASKED: ClassVar[tuple[str, ...]] = ("text", "topic")
    text: str
    topic: str | None = None
    kind: str = "fact"
    importance: float | None = None
    sources: list[int] = []  # noqa: RUF012  # msgspec copies it.
    conversation: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    expires: datetime | None = None
    replaces: list[int] = []  # noqa: RUF012


class FactConfirmed(FactBody, frozen=True, kw_only=True):
    """The fact stated at `fact` was said again. Unless it `renews` the fact, it only changes its details."""

    TYPE = "fact.confirmed"
    fact: int
    renews: bool = True
    importance: float | None = None
    sources: list[int] = []  # noqa: RUF012
    conversation: str | None = None
    since: datetime | None = None
    expires: datetime | None = None
    replaces: list[int] = []  # noqa: RUF012


class FactRetired(FactBody, frozen=True, kw_only=True):
    """Follows its correction in one batch, unless `retracted`. With no content, it outlives that one's erasure."""

    TYPE = "fact.retired"
    fact: int
    at: datetime
    retracted: bool = False


class FactsExtracted(Body, frozen=True, kw_only=True):
    """An extractor has seen the conversation's own messages up to its version `upto_version`."""

    TYPE = "facts.extracted"
    STREAM = ("extraction", "conversation")
    MASKED: ClassVar[tuple[str, ...]] = ()
    conversation: str
    upto_version: int
