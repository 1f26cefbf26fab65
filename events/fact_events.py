"""The bodies of events about what is known of a user. Each user's facts are one stream. Part of the stored format."""

from datetime import datetime
from typing import ClassVar

from deedlog.events import retention
from deedlog.events.bodies import Body
from deedlog.events.log_events import LogBody
from deedlog.events.ranges import Pairs

KINDS = ("fact", "preference", "ruled_out")
USUAL_IMPORTANCE = 0.5


class FactBody(Body, frozen=True, kw_only=True):
    """The base of the events in a user's stream of facts."""

    STREAM = ("facts", "owner")
    MASKED: ClassVar[tuple[str, ...]] = ()

    @property
    def owner(self) -> str:
        return self.user or ""  # No user has the empty name.


class FactStated(FactBody, frozen=True, kw_only=True):
    """A fact was remembered. `sources` are the messages that it came from.

    Without `since`, it holds from when it was recorded. `until` is set if a later fact was known already.
    """

    TYPE = "fact.stated"
    RETENTION = retention.FACT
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

    def made_from(self, seq: int) -> Pairs:
        return [(source, source) for source in self.sources]


class FactConfirmed(FactBody, frozen=True, kw_only=True):
    """The fact stated at `fact` was said again. Unless it `renews` the fact, it only changes its details."""

    TYPE = "fact.confirmed"
    RETENTION = retention.FACT
    fact: int
    renews: bool = True
    importance: float | None = None
    sources: list[int] = []  # noqa: RUF012
    conversation: str | None = None
    since: datetime | None = None
    expires: datetime | None = None
    replaces: list[int] = []  # noqa: RUF012

    def made_from(self, seq: int) -> Pairs:
        return [(source, source) for source in self.sources]


class FactRetired(FactBody, frozen=True, kw_only=True):
    """The fact stated at `fact` stopped holding, because it was corrected or `retracted`.

    It has no content, so it stays when the correction is erased, and the old fact does not come back. `sources` are
    the messages in which an extractor read a retraction.
    """

    TYPE = "fact.retired"
    RETENTION = retention.OF_USER
    fact: int
    at: datetime
    retracted: bool = False
    sources: list[int] = []  # noqa: RUF012


class FactsExtracted(Body, frozen=True, kw_only=True):
    """An extractor has seen the conversation's own messages up to its version `upto_version`."""

    TYPE = "facts.extracted"
    RETENTION = retention.OF_CONVERSATION
    STREAM = ("extraction", "conversation")
    MASKED: ClassVar[tuple[str, ...]] = ()
    conversation: str
    upto_version: int


class ExtractionDeferred(LogBody, frozen=True, kw_only=True):
    """A model failed on the message at `message`, which is to be read again; or, with `is_over`, has now read it."""

    TYPE = "extraction.deferred"
    RETENTION = retention.OF_LOG
    STREAM = ("deferrals", "log")
    MASKED: ClassVar[tuple[str, ...]] = ()
    message: int
    is_over: bool = False


class ExtractionLeased(LogBody, frozen=True, kw_only=True):
    """One process, `holder`, has a model read the log's messages `until` a time. With no time, none does.

    Every message up to the event `upto` has been read or deferred. `presence` can prove that the holder has died.
    `error` says why the model is down, and never quotes a message.
    """

    TYPE = "extraction.leased"
    RETENTION = retention.OF_LOG
    STREAM = ("extractor", "log")
    MASKED: ClassVar[tuple[str, ...]] = ("error",)
    upto: int
    holder: str
    until: datetime | None = None
    presence: str | None = None
    error: str | None = None
