"""Rewriting a database, so that what was removed from it is in none of its files.

`secure_delete` would not do: moving rows between pages leaves copies that it never clears.
"""

import time
from pathlib import Path

import apsw

from deedlog.events.errors import StoreUnavailable
from deedlog.stores.sqlite.database import Slot

_WAIT_FOR_READERS_S = 10.0
# A checkpoint that waits keeps writers out, so it does so in short spells.
_SPELL_MS = 250


def compact(writer: Slot, path: Path) -> None:
    writer.patience.waits = True
    writer.write(_vacuum)
    deadline = time.monotonic() + _WAIT_FOR_READERS_S
    while not writer.write(_empty_the_wal, writer):
        if time.monotonic() > deadline:
            raise StoreUnavailable(f"An open transaction keeps the WAL of {path} from being emptied.")
        time.sleep(0.05)


def _vacuum(connection: apsw.Connection) -> None:
    kept_in = connection.pragma("temp_store")
    connection.pragma("temp_store", "file")  # The new copy is as large as the database.
    try:
        connection.execute("VACUUM")
    finally:
        connection.pragma("temp_store", kept_in)


def _empty_the_wal(connection: apsw.Connection, writer: Slot) -> bool:
    connection.set_busy_timeout(_SPELL_MS)
    try:
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
    finally:
        connection.set_busy_handler(writer.patience)
