"""The bodies of events that limit effects as a whole: what caps have counted, tools' calls, and the stop switch.

Type names and fields are part of the stored format, which docs/reference/format.md describes.
"""

from decimal import Decimal

from deedlog.events import retention
from deedlog.events.bodies import Body
from deedlog.events.effect_terms import Cap
from deedlog.events.log_events import LogBody


class CapCharged(Body, frozen=True, kw_only=True):
    """An attempt counts against the `caps` that share one total, such as one user's refunds.

    `scope` is a digest that names the total, and `effect` the id of the effect's stream. So the event holds no content,
    and erasing a conversation does not give back what was spent in it.
    """

    TYPE = "cap.charged"
    RETENTION = retention.OF_USER
    STREAM = ("cap", "scope")
    scope: str
    effect: str
    amount: Decimal
    caps: tuple[Cap, ...]


class ToolAttempted(Body, frozen=True, kw_only=True):
    """The newest attempt of a tool that runs one call at a time in a conversation. `scope` is a digest of the two."""

    TYPE = "tool.attempted"
    RETENTION = retention.OF_USER
    STREAM = ("tool", "scope")
    scope: str
    effect: str


class CallKeyed(Body, frozen=True, kw_only=True):
    """A model has made the same `call` in a new turn, and its key ends in `occurrence`. Both are digests."""

    TYPE = "call.keyed"
    RETENTION = retention.OF_USER
    STREAM = ("call", "call")
    call: str
    occurrence: str


class CallAnswered(Body, frozen=True, kw_only=True):
    """A host that has no turns was handed the final answer to a `call`. Its version counts the call's turns.

    With `is_wanted_again`, a person has seen that answer and asked for the same once more.
    """

    TYPE = "call.answered"
    RETENTION = retention.OF_USER
    STREAM = ("answer", "call")
    call: str
    is_wanted_again: bool = False


class SwitchBody(LogBody, frozen=True, kw_only=True):
    """The base of the stop switch's events. Without a `tool` or a `provider`, they are about all effects."""

    STREAM = ("switch", "log")
    tool: str | None = None
    provider: str | None = None
    by: str
    reason: str | None = None


class EffectsPaused(SwitchBody, frozen=True, kw_only=True):
    """No attempt starts from now on."""

    TYPE = "effects.paused"
    RETENTION = retention.OF_LOG
    MASKED = ("reason",)


class EffectsUnpaused(SwitchBody, frozen=True, kw_only=True):
    """A pause has ended."""

    TYPE = "effects.unpaused"
    RETENTION = retention.OF_LOG
    MASKED = ("reason",)
