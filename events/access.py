"""Who may use the service. These are history too: an auditor can see who was allowed to approve, and when."""

from datetime import datetime

from deedlog.events.bodies import Body
from deedlog.events.custody import LogBody


class TokenBody(LogBody, frozen=True, kw_only=True):
    """`user` is the one that the token is bound to, so forgetting the user takes the token along."""

    STREAM = ("tokens", "log")
    token: str


class TokenIssued(TokenBody, frozen=True, kw_only=True):
    TYPE = "token.issued"
    name: str
    role: str
    digest: str
    expires_at: datetime | None = None
    by: str


class TokenRevoked(TokenBody, frozen=True, kw_only=True):
    TYPE = "token.revoked"
    by: str


class TokenReinstated(TokenBody, frozen=True, kw_only=True):
    TYPE = "token.reinstated"
    by: str


class ConversationShared(Body, frozen=True, kw_only=True):
    """`user` is the guest. Without `access`, it ends the sharing.

    Only with `names_authors` do the events that the guest goes on to write say so.
    """

    TYPE = "sharing.changed"
    STREAM = ("sharing", "conversation")
    conversation: str
    access: str | None = None
    by: str
    names_authors: bool = False
