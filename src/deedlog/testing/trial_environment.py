"""The surroundings of one trial: its store, backup folder and clock, and the state of the outside systems.

The outside systems are read directly. The log is used only to know which keys and records to ask about.
"""

import logging
import os
import secrets
import shutil
import sqlite3
from collections.abc import AsyncIterable, Iterable, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from deedlog.events.callbacks import drained, resolve
from deedlog.events.clock import UNIX_EPOCH
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import DEFAULT_TENANT
from deedlog.events.provider import Provider, Receipt, outside_key
from deedlog.events.values import describe, to_json
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.projections.projection import View
from deedlog.testing.scenario import Scenario
from deedlog.testing.trial_record import OutsideState

_CLOCK_STARTS = datetime(2026, 1, 1, 9, tzinfo=UTC)


class TrialEnvironment:
    """The scratch store, witness, backup folder and clock of one trial.

    The clock stands still while a worker runs. Only the trial moves it, between starts.
    """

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
        """Keep the environment's settings from leading this process to a real store, witness or archive."""
        for name in ("STORE", "TENANT", "WITNESS", "ARCHIVES", "APP", "TOPIC", "KEYRING"):
            os.environ.pop(f"DEEDLOG_{name}", None)
        os.environ["DEEDLOG_CALLERS"] = str(self.folder / "callers")
        os.environ["XDG_STATE_HOME"] = str(self.folder / "state")
        logging.getLogger("deedlog").setLevel(logging.ERROR)  # A rollback that the trial makes is no news.

    def read_store_files(self) -> None:
        """Open the store's files through another SQLite library, which drops the calling process's POSIX locks."""
        for path in Path(self.store).glob("*.db"):
            with closing(sqlite3.connect(path)) as other:
                other.execute("SELECT count(*) FROM sqlite_schema").fetchall()

    def copy_store(self) -> None:
        shutil.copytree(self.store, self.folder / "copy")

    def put_copy_back(self) -> None:
        shutil.rmtree(self.store)
        (self.folder / "copy").rename(self.store)


def read_outside_state(
    scenario: Scenario, env: TrialEnvironment, keys: Iterable[str], records: Iterable[str]
) -> OutsideState:
    """The providers' receipts, and each mirror's values for the business records named in `records`."""
    names = sorted(records)
    mirrors = {each.name: {name: to_json(resolve(each.read(name))) for name in names} for each in scenario.mirrors}
    return OutsideState(read_receipts(scenario, env, keys), mirrors)


def read_receipts(scenario: Scenario, env: TrialEnvironment, keys: Iterable[str]) -> dict[str, list[Receipt]]:
    """Each provider's receipts. A provider that has only a lookup is asked about `keys`."""
    sent = [outside_key(env.tenant, key) for key in sorted(set(keys))]
    by_provider = (
        scenario.records()
        if scenario.records
        else {each.name: _ask_provider(each, sent) for each in scenario.providers if each.listing or each.lookup}
    )
    return {
        name: [Receipt(env.own_key(r.key or ""), str(r.id), to_json(r.arguments), to_json(r.result)) for r in found]
        for name, found in by_provider.items()
    }


def unmet_expectation(scenario: Scenario) -> str | None:
    """Why the user's `expect` fails, or None if it passes. `expect` may assert, or return its answer."""
    try:
        answer = resolve(scenario.expect()) if scenario.expect else None
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest.fail raises no Exception.
        return describe(error)
    return None if answer is None or answer else f"it gave {answer!r:.60}"


def _ask_provider(provider: Provider, keys: list[str]) -> list[Receipt]:
    """Unlike the reconciler, this keeps receipts that share an id: a mock may number two payments alike."""
    if provider.listing:
        return _as_list(provider, provider.listing(UNIX_EPOCH))
    return [receipt for key in keys if provider.lookup for receipt in _as_list(provider, provider.lookup(key))]


def _as_list(provider: Provider, answer: Any) -> list[Receipt]:
    if isinstance(answer := resolve(answer), AsyncIterable):
        answer = resolve(drained(answer))
    found = [] if answer is None else list(answer) if isinstance(answer, Iterable) else [answer]
    if not all(isinstance(each, Receipt) for each in found):
        raise InvalidInput(f"The lookup and listing of {provider.name!r} must give deedlog.Receipt objects.")
    return found
