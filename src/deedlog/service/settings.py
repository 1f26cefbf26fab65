"""The server's settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from deedlog.events.errors import InvalidInput
from deedlog.events.limits import DEFAULT_TENANT, MIB, check_tenant
from deedlog.events.provider import Provider
from deedlog.notifications.destinations import Destination
from deedlog.projections.projection import View
from deedlog.recall.configuration import Recall
from deedlog.reconciler.mirror import Mirror
from deedlog.reconciler.work_checks import DEFAULT_GRACE

PEOPLES_ROLES = ("auditor", "approver", "admin")  # Weakest first.


@dataclass(frozen=True)
class Grant:
    """The role in one tenant that a value of the roles claim gives."""

    value: str
    role: str
    tenant: str = DEFAULT_TENANT

    @classmethod
    def parse(cls, text: str, home: str) -> Self:
        """From VALUE=ROLE, which is for the tenant `home`, or VALUE=ROLE@TENANT."""
        value, _, rest = text.rpartition("=")
        role, has_tenant, tenant = rest.partition("@")
        if not value or role not in PEOPLES_ROLES:
            raise InvalidInput(
                f"{text!r:.80} is not like leads=approver or leads=approver@TENANT. "
                f"The roles are: {', '.join(PEOPLES_ROLES)}."
            )
        return cls(value, role, check_tenant(tenant) if has_tenant else home)


@dataclass(frozen=True, kw_only=True)
class OidcSettings:
    """An OpenID Connect provider, and how its claims give a person's name and roles."""

    issuer: str
    client_id: str
    client_secret: str | None = field(default=None, repr=False)
    grants: Sequence[Grant]
    roles_claim: str = "groups"
    name_claim: str = "email"  # People can often change their own display name, and could then approve twice.
    scope: str = "openid email profile"

    def __post_init__(self) -> None:
        if not self.issuer.startswith("https://") and _host_of(self.issuer) not in ("localhost", "127.0.0.1", "::1"):
            raise InvalidInput("--oidc-issuer must be an https:// address, unless it is on loopback.")
        if not self.client_id or not self.grants:
            raise InvalidInput("--oidc-issuer needs --oidc-client, and an --oidc-role such as leads=approver.")
        if "openid" not in self.scope.split():
            raise InvalidInput("--oidc-scope must include openid.")


def _host_of(address: str) -> str | None:
    """None unless it is an address of the web."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return None
    return parts.hostname if parts.scheme in ("http", "https") else None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What `deedlog serve` was told. `home` is the tenant that it was started for.

    `mirrors` are kept for `home` alone, since a mirror cannot tell one tenant's records from another's.
    """

    store: str
    home: str = DEFAULT_TENANT
    witness: str | None = None
    backups: Path | None = None
    backup_max_age: timedelta = timedelta(hours=26)
    public_url: str | None = None  # Where browsers reach the console, with no slash at the end.
    oidc: OidcSettings | None = None
    providers: Sequence[Provider] = ()
    mirrors: Sequence[Mirror] = ()
    views: Sequence[View] = ()
    recall: Recall | None = None
    reconcile_every: timedelta | None = None
    repair: bool = False
    forget_older_than: timedelta | None = None
    forget_every: timedelta = timedelta(days=1)
    keep_effects: bool = True
    destinations: Sequence[Destination] = ()
    grace: timedelta = DEFAULT_GRACE
    most_body_bytes: int = 20 * MIB
    requests_per_second: float = 1000
    most_feeds_per_token: int = 64
    most_open_tenants: int = 32
    most_connections: int = 4096
    read_s: float = 10
    stall_s: float = 30
    clock: Callable[[], datetime] | None = None

    def __post_init__(self) -> None:
        if (url := self.public_url) is not None and (not _host_of(url) or any(urlsplit(url)[2:])):
            raise InvalidInput("--public-url must be like https://deedlog.example.com, with no path.")
        if self.oidc and url is None:
            raise InvalidInput("--oidc-issuer needs --public-url, the address to which the provider sends people back.")
