"""Where and when one trial takes place."""

import logging
import os
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from deedlog.events.limits import DEFAULT_TENANT
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.projections.projection import View

_CLOCK_STARTS = datetime(2026, 1, 1, 9, tzinfo=UTC)


class Site:
    """The clock stands still while a worker runs. Only the trial moves it, between starts."""

    def __init__(self, folder: Path, postgres: str | None, *, has_witness: bool, topic: str | None = None) -> None:
        self.folder = folder
        self.store = postgres or str(folder / "store")
        self.tenant = f"drill-{secrets.token_hex(8)}" if postgres else DEFAULT_TENANT
        self.witness = folder / "witness.db" if has_witness else None
        self.backup = folder / "backup"
        self.topic = topic and f"{topic}-drill-{secrets.token_hex(4)}"
        self.views: Sequence[View] = ()
        self.now = _CLOCK_STARTS

    def clock(self) -> datetime:
        return self.now

    def open(self) -> Memory:
        return memory.open(self.store, self.tenant, views=self.views, clock=self.clock, witness=self.witness)

    def own_key(self, key: str) -> str:
        return key.removeprefix(f"{self.tenant}::")

    def isolate(self) -> None:
        """For the trial's own process: no setting may lead it to a real store, witness or archive."""
        for name in ("STORE", "TENANT", "WITNESS", "ARCHIVES", "APP", "TOPIC", "KEYRING"):
            os.environ.pop(f"DEEDLOG_{name}", None)
        os.environ["DEEDLOG_CALLERS"] = str(self.folder / "callers")
        os.environ["XDG_STATE_HOME"] = str(self.folder / "state")
        logging.getLogger("deedlog").setLevel(logging.ERROR)  # A rollback that the trial makes is no news.
