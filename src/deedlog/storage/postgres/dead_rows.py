"""Removing dead rows from PostgreSQL's files, without keeping any tenant waiting.

An UPDATE or a DELETE leaves the old row in the table's files, and a plain VACUUM frees its room but not its bytes. Only
new files are without them. So an erasure marks each table as having dead rows, and a mark goes in the same commit that
gives the table new files. A small table gets them at once. A large one is copied later, for many erasures together.
A process that has erased does that before it exits, unless another has announced that it stays.
"""

import atexit
import logging
import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Literal

import psycopg
from msgspec import Struct
from psycopg import errors as pg

from deedlog.events.clock import from_us
from deedlog.events.errors import DeedlogError, ReadOnly, StoreFull
from deedlog.events.limits import MIB
from deedlog.events.ports import STAY_S, PendingRewrite
from deedlog.storage.postgres import schema, table_copy
from deedlog.storage.postgres.connection import Address, Connection
from deedlog.storage.postgres.pool import Pool, SingleConnection
from deedlog.storage.postgres.table_copy import Mark, TableCopy

# A mark is a row of `guards` that is named after its table. Its `last_seq` is the time of the oldest removal.
PREFIX = "dead:"

_SMALL_BYTES = 8 * MIB
_TIMEOUT_S = 1.0  # For a small table, which its erasure waits for.
_LONG_TIMEOUT_S = 15.0  # A standby reports its oldest snapshot only every 10 s, by default.
_LEAST_PAUSE_S, _MOST_PAUSE_S = 0.02, 1.0
# A table's rewrite waits a second for each MiB, within these bounds. So rewriting takes a small share of the time.
_LEAST_DELAY_S, _MOST_DELAY_S = 5, 86_400
_STEP_S, _FIRST_PAGES, _MOST_PAGES = 0.1, 32, 2048

# A table that is empty and has never been vacuumed has never had a row.
_TABLES = """SELECT name, pg_has_role(relowner, 'USAGE') AS is_owner
    FROM unnest(%s::text[]) AS name JOIN pg_class ON oid = to_regclass(name)
    WHERE reltuples >= 0 OR pg_relation_size(oid) > 0"""
_MARK = f"""INSERT INTO deedlog.guards AS g
    SELECT %s, '{PREFIX}' || name, 1, deedlog.now_us(), deedlog.now_us() FROM unnest(%s::text[]) AS name
    ON CONFLICT (tenant, guard) DO UPDATE SET count = g.count + 1, last_time_us = excluded.last_time_us"""
_MARKED = f"""SELECT name, pg_total_relation_size(to_regclass(name)), min(last_seq), deedlog.now_us(), is_owner,
        bool_or(tenant = %s)
    FROM ({_TABLES}) AS tables JOIN deedlog.guards ON guard = '{PREFIX}' || name GROUP BY name, is_owner ORDER BY 2"""
_MARKS = f"SELECT last_seq, tenant, count, last_time_us FROM deedlog.guards WHERE guard = '{PREFIX}' || %s"
_FACTS = """SELECT relowner::regrole::text, (SELECT quote_ident(relname) FROM pg_index JOIN pg_class ON oid = indexrelid
    WHERE indrelid = c.oid ORDER BY indisprimary DESC LIMIT 1) FROM pg_class c WHERE oid = %s::regclass"""
# Each step sets all that it relies on, since behind a pooler it may get any session. A commit that waited for a standby
# would keep its locks meanwhile.
_BEGIN = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {table_copy.BRIEFLY}; SET LOCAL statement_timeout = '10s';
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL synchronous_commit = local;
    SET LOCAL search_path = pg_catalog; SET LOCAL enable_seqscan = on; SET LOCAL jit = off"""

# The row of a process that stays has that process's number as its `last_seq`.
_ANNOUNCE = f"""INSERT INTO deedlog.guards SELECT %s, '{PREFIX}stay', 1, %s, deedlog.now_us()
    WHERE (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'deedlog.events'::regclass)
    ON CONFLICT (tenant, guard) DO UPDATE SET last_seq = excluded.last_seq, last_time_us = excluded.last_time_us"""
_OTHERS = f"""SELECT FROM deedlog.guards
    WHERE guard = '{PREFIX}stay' AND last_seq <> %s AND last_time_us > deedlog.now_us() - {STAY_S * 10**6}"""
_RANDOM = int.from_bytes(os.urandom(7))

_Outcome = Literal["done", "moved", "blocked"]

# By process and database, the address and a tenant for each rewrite that is to be done at exit.
_at_exit: dict[tuple[int, str], tuple[Address, int]] = {}


class _Marked(Struct):
    """A table that has dead rows. `pages` is how many to copy in one step."""

    name: str
    size: int
    since_us: int
    now_us: int
    is_owner: bool
    is_ours: bool
    may_cluster: bool = True
    pages: int = _FIRST_PAGES

    @property
    def due_us(self) -> int:
        return self.since_us + min(max(self.size // MIB, _LEAST_DELAY_S), _MOST_DELAY_S) * 10**6


class PostgresDeadRows:
    """The DeadRows port. Tables are shared, so any tenant's rewrite serves them all."""

    def __init__(self, pool: Pool, tenant_id: int) -> None:
        self._pool, self._id = pool, tenant_id

    def note(self, schema_name: str, *, waits: bool = False) -> None:
        """Mark a schema's tables after a removal, and rewrite those that are small, or with `waits` all."""
        names = [each for each in schema.ERASABLE if each.startswith(f"{schema_name}.")]
        tables = dict(self._pool.rows(_TABLES, names))
        if not all(tables.values()):
            raise ReadOnly(f"Only the owner of the tables in {self._pool.address} can rewrite their files.")
        self._pool.run(lambda connection: connection.execute(_MARK, (self._id, sorted(tables))), writes=True)
        chosen = [each for each in self._marked() if each.name in tables and (waits or each.size <= _SMALL_BYTES)]
        self._rewrite(chosen, _LONG_TIMEOUT_S if waits else _TIMEOUT_S)

    def pending(self) -> PendingRewrite | None:
        if not (tables := [each for each in self._marked() if each.is_ours]):
            return None
        reasons = self._pool.run(lambda connection: {t.name: table_copy.obstacle(connection, t.name) for t in tables})
        due_us = max(each.due_us for each in tables)
        return PendingRewrite(
            tables=sorted(reasons),
            since=from_us(min(each.since_us for each in tables)),
            due=from_us(due_us),
            late_s=max(tables[0].now_us - due_us, 0) / 10**6,
            obstacles=[f"{name} cannot be rewritten while in use: {why}." for name, why in reasons.items() if why],
        )

    def seconds_until_due(self) -> float | None:
        waits = ((each.due_us - each.now_us) / 10**6 for each in self._marked() if each.is_owner)
        return min(waits, default=None)

    def remove(
        self, *, if_due: bool = False, may_block: bool = False, go_on: Callable[[], bool] = lambda: True
    ) -> None:
        tables = [each for each in self._marked() if each.is_owner and (each.due_us <= each.now_us or not if_due)]
        self._rewrite(tables, _LONG_TIMEOUT_S, may_block, go_on)

    def remove_at_exit(self) -> None:
        _at_exit[os.getpid(), self._pool.address.label] = self._pool.address, self._id

    def leave_to_others(self) -> None:
        _at_exit.pop((os.getpid(), self._pool.address.label), None)

    def announce_stay(self) -> None:
        with suppress(ReadOnly):  # A role that is not the owner has nothing to announce.
            self._pool.run(lambda connection: connection.execute(_ANNOUNCE, (self._id, _process_number())))

    def _marked(self) -> list[_Marked]:
        return [_Marked(*row) for row in self._pool.rows(_MARKED, self._id, schema.ERASABLE) if row[1] is not None]

    def _rewrite(
        self,
        tables: list[_Marked],
        timeout_s: float,
        may_block: bool = False,
        go_on: Callable[[], bool] = lambda: True,
    ) -> None:
        """Work until each table is done, or nothing has moved for `timeout_s`."""
        deadline, pause_s = time.monotonic() + timeout_s, _LEAST_PAUSE_S
        while tables and time.monotonic() < deadline:
            for table in list(tables):
                outcome: _Outcome = "moved"
                while outcome == "moved":
                    if not go_on():
                        return
                    if (outcome := self._take_step(table, may_block)) != "blocked":
                        deadline = time.monotonic() + timeout_s
                if outcome == "done":
                    tables.remove(table)
            time.sleep(pause_s * bool(tables))
            pause_s = min(pause_s * 2, _MOST_PAUSE_S)  # Each try for a lock holds others up a little.

    def _take_step(self, table: _Marked, may_block: bool) -> _Outcome:
        def step(connection: Connection) -> _Outcome:
            return _in_step(connection, table, lambda: _plan(connection, table, may_block))

        def discard(connection: Connection) -> None:
            _in_step(connection, table, lambda: _discard(TableCopy(connection, table.name)))

        try:
            return self._pool.run(step)
        except StoreFull:
            self._pool.run(discard)  # Appends need the room more.
            raise


@atexit.register
def _remove_before_exit() -> None:
    """A script may be the only process that ever opens the store as its owner."""
    logger = logging.getLogger("deedlog")
    for address, tenant_id in [each for (process, _), each in _at_exit.items() if process == os.getpid()]:
        try:
            with closing(SingleConnection(address)) as pool:
                rows = PostgresDeadRows(pool, tenant_id)
                if rows.seconds_until_due() is not None and not pool.rows(_OTHERS, _process_number()):
                    logger.warning("Rewriting the files of %s, which still hold erased rows, before exiting.", address)
                    rows.remove()
                    if rows.seconds_until_due() is not None:
                        logger.warning("Some tables could not be rewritten now. Run `deedlog forget --finish`.")
        except DeedlogError as error:
            logger.warning("Erased rows may still be in PostgreSQL's files. Run `deedlog forget --finish`. %s", error)


def _process_number() -> int:
    """Differs between hosts, and between forked children."""
    return _RANDOM + os.getpid()


def _in_step(connection: Connection, table: _Marked, plan: Callable[[], list[str] | _Outcome]) -> _Outcome:
    """Carry out a plan in a transaction of its own, as the table's owner, unless another process is at a step."""
    try:
        connection.execute(_BEGIN, prepare=False)
        turn = f"SELECT pg_try_advisory_xact_lock({schema.LOCK_REWRITE}, hashtext(%s))"
        if not connection.execute(turn, (table.name,), prepare=False).fetchall()[0][0]:
            return "blocked"
        connection.execute(f"SET LOCAL ROLE {_facts(connection, table)[0]}", prepare=False)
        if isinstance(statements := plan(), str):
            return statements
        began = time.monotonic()
        connection.execute("; ".join([*statements, "COMMIT"]), prepare=False)
        table.pages = max(min(int(table.pages * min(_STEP_S / (time.monotonic() - began), 2)), _MOST_PAGES), 1)
        return "moved"
    except (pg.LockNotAvailable, pg.QueryCanceled, pg.DeadlockDetected) as error:
        table.may_cluster |= isinstance(error, pg.LockNotAvailable)
        table.pages = max(table.pages // 4, 1)
        return "blocked"
    finally:
        with suppress(psycopg.Error):
            connection.rollback()


def _plan(connection: Connection, table: _Marked, may_block: bool) -> list[str] | _Outcome:
    """The statements of a table's next step. Removals since the work began are left to the next round."""
    copy, has_obstacle = TableCopy(connection, table.name), bool(table_copy.obstacle(connection, table.name))
    if copy.exists and (copy.state is None or has_obstacle):
        return copy.discard()
    if (state := copy.state) is None:
        found = connection.execute(_MARKS, (table.name,), prepare=False).fetchall()
        if all(since_us > table.now_us for since_us, *_ in found):
            return "done"
        if table.may_cluster and (table.size <= _SMALL_BYTES or (has_obstacle and may_block)):
            table.may_cluster = False
            return _cluster(connection, table, is_brief=not (has_obstacle and may_block))
        return "done" if has_obstacle else copy.begin([tuple(mark) for _, *mark in found])
    if state.blocks is None or state.next_block < state.blocks:
        return copy.copy_pages(state, table.pages)
    if state.readers is None:
        return copy.check(state)
    return "blocked" if copy.has_old_readers(state) else [*copy.swap(), *_unmark(table, state.marks)]


def _cluster(connection: Connection, table: _Marked, *, is_brief: bool) -> list[str]:
    """Rewrite a table under its lock. Unlike VACUUM FULL, CLUSTER runs in a transaction, which can limit its time.

    It keeps the dead rows that any snapshot on the server may need, in other databases too. It records the oldest such
    transaction as `relfrozenxid`, so the marks that are no newer than that can go.
    """
    horizon = f"SELECT age(relfrozenxid) FROM pg_class WHERE oid = '{table.name}'::regclass"
    return [
        table_copy.exclusively(table.name),
        table_copy.BRIEFLY if is_brief else table_copy.PATIENTLY,
        f"CLUSTER {table.name} USING {_facts(connection, table)[1]}; ALTER TABLE {table.name} SET WITHOUT CLUSTER",
        f"DELETE FROM deedlog.guards WHERE guard = '{PREFIX}{table.name}' AND age(xmin) >= ({horizon})",
    ]


def _unmark(table: _Marked, marks: list[Mark]) -> list[str]:
    """Remove the marks that are as they were when a copy began. Each of the others now dates from its last removal."""
    named, known = f"guard = '{PREFIX}{table.name}'", ", ".join(map(str, marks))
    return [
        f"DELETE FROM deedlog.guards WHERE {named} AND (tenant, count, last_time_us) IN ({known})",
        f"UPDATE deedlog.guards SET last_seq = last_time_us WHERE {named}",
    ]


def _discard(copy: TableCopy) -> list[str] | _Outcome:
    return copy.discard() if copy.exists else "done"


def _facts(connection: Connection, table: _Marked) -> tuple[str, str]:
    """A table's owner, and its primary index."""
    owner, index = connection.execute(_FACTS, (table.name,), prepare=False).fetchall()[0]
    return owner, index


def hand_over(connection: Connection, tenant_id: int, to: int) -> None:
    """Give a tenant's marks to the one that a restore puts in its place."""
    marks = f"""SELECT %s, guard, count, last_seq, last_time_us FROM deedlog.guards
        WHERE tenant = %s AND starts_with(guard, '{PREFIX}')"""
    connection.execute(f"INSERT INTO deedlog.guards {marks} ON CONFLICT DO NOTHING", (to, tenant_id))
