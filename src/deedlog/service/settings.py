"""The server's settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from deedlog.events.limits import DEFAULT_TENANT, MIB
from deedlog.events.provider import Provider
from deedlog.projections.projection import View
from deedlog.recall.configuration import Recall
from deedlog.reconciler.mirror import Mirror


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What `deedlog serve` was told. `home` is the tenant that it was started for.

    `mirrors` are kept for `home` alone, since a mirror cannot tell one tenant's records from another's.
    """

    store: str
    home: str = DEFAULT_TENANT
    witness: str | None = None
    backups: Path | None = None
    providers: Sequence[Provider] = ()
    mirrors: Sequence[Mirror] = ()
    views: Sequence[View] = ()
    recall: Recall | None = None
    reconcile_every: timedelta | None = None
    repair: bool = False
    most_body_bytes: int = 20 * MIB
    requests_per_second: float = 1000
    most_feeds_per_token: int = 64
    most_open_tenants: int = 32
    most_connections: int = 4096
    read_s: float = 10
    stall_s: float = 30
    clock: Callable[[], datetime] | None = None
