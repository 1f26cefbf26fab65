"""Finding, creating, opening and replacing a tenant in a PostgreSQL database."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import psycopg

from deedlog.events.clock import MicrosecondClock
from deedlog.events.envelope import Head, Identity
from deedlog.events.errors import CorruptLog, DeedlogError, StoreNotFound
from deedlog.storage.files import synced_file
from deedlog.storage.liveness import host_liveness_lock
from deedlog.storage.postgres import key_table, reports, schema, staging
from deedlog.storage.postgres.connection import Address, Connection, log_error, unreachable
from deedlog.storage.postgres.dead_rows import PostgresDeadRows
from deedlog.storage.postgres.log import PostgresLog
from deedlog.storage.postgres.pool import Pool, connect, is_behind_pooler
from deedlog.storage.postgres.search import PostgresSearch
from deedlog.storage.postgres.timeline import PostgresTimeline
from deedlog.storage.postgres.views import PostgresViews
from deedlog.storage.postgres.witness_store import PostgresWitnessStore
from deedlog.storage.sqlite.search import SqliteSearch
from deedlog.storage.sqlite.views import SqliteViews
from deedlog.storage.store import Mode, Staging, Store, not_found

_MAY_UPDATE_VIEWS = """SELECT current_setting('transaction_read_only') = 'off' AND coalesce(
    (SELECT has_table_privilege(c.oid, 'INSERT') FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
     WHERE nspname = 'deedlog_views' AND relname = 'rows'),
    has_table_privilege('deedlog.events', 'INSERT'))"""
# A tenant that was opened and never written to must not stand in the way of a copy.
_DROP_IF_UNUSED = """DELETE FROM deedlog.tenants t USING deedlog.heads h
    WHERE h.tenant = t.id AND h.seq = 0 AND t.name = %s AND t.log_id <> %s"""


def open_database(
    url: str, tenant: str, mode: Mode, clock: MicrosecondClock | None, identity: Identity | None = None
) -> Store:
    address = Address(url)
    with _connected(address) as connection:
        found = schema.found_format(connection, address)
        if found == 0 and mode != "create":
            raise not_found(address.label, tenant, [])
        if found < len(schema.migrations()) and mode != "read":
            schema.migrate(connection, address)
        if identity is not None:
            connection.execute(_DROP_IF_UNUSED, (tenant, identity.log_id))
        tenant_id, identity = _tenant(
            connection, address, tenant, (identity or Identity.generate()) if mode == "create" else None
        )
        may_update_views = connection.execute(_MAY_UPDATE_VIEWS).fetchone() == (True,)
        pool = Pool(address, behind_pooler=is_behind_pooler(connection))
    log, views = PostgresLog(pool, tenant, tenant_id, identity, clock), PostgresViews(pool, tenant_id)
    timeline = PostgresTimeline(pool, tenant_id)
    store = Store(
        address.label, log, views, "write" if may_update_views else "read", host_liveness_lock(), SqliteViews,
        PostgresSearch(pool, tenant_id), SqliteSearch, key_table.PostgresKeys(pool, identity.log_id),
        address_of(url), timeline, PostgresDeadRows(pool, tenant_id),
    )  # fmt: skip
    try:
        if mode != "read":
            timeline.begin()
    except BaseException:
        store.close()
        raise
    return store


def address_of(url: str) -> str:
    """The server and the database, without the login and with what the environment fills in."""
    given = Address(url).parameters

    def part(name: str, variable: str) -> str:
        return str(given.get(name) or os.environ.get(variable, ""))

    host = part("host", "PGHOST") or part("hostaddr", "PGHOSTADDR") or part("service", "PGSERVICE")
    host = "localhost" if host in ("", "127.0.0.1", "::1") else host.lower()
    database = part("dbname", "PGDATABASE") or part("user", "PGUSER")
    return f"postgresql://{host}:{part('port', 'PGPORT') or 5432}/{database}"


@contextmanager
def stage(url: str, tenant: str, identity: Identity, clock: MicrosecondClock | None) -> Iterator[Staging]:
    """Build a log as a temporary tenant, under a name that no real tenant can have."""
    address, name = Address(url), staging.name_for(tenant)

    def run(work: Callable[[Connection], None]) -> None:
        with _connected(address) as connection:
            work(connection)

    with closing(open_database(url, name, "create", clock, identity)) as store:
        try:
            run(partial(staging.drop_unfinished, tenant=tenant, sparing=name))
            yield Staging(
                store,
                lambda head: run(lambda connection: staging.swap_in(connection, address, name, tenant, head)),
                lambda folder: run(lambda connection: _dump_rows(connection, tenant, folder)),
                address_of(url),
            )
        finally:
            with suppress(DeedlogError):  # The next restore or erasure removes it too.
                run(partial(staging.drop, name=name))


def _dump_rows(connection: Connection, tenant: str, folder: Path) -> None:
    for table, column in (("tenants", "id"), ("heads", "tenant"), ("events", "tenant")):
        rows = f"SELECT * FROM deedlog.{table} WHERE {column} = (SELECT id FROM deedlog.tenants WHERE name = %s)"
        with (
            synced_file(folder / f"{table}.csv", "xb") as file,
            connection.cursor().copy(f"COPY ({rows}) TO STDOUT (FORMAT csv, HEADER)", (tenant,)) as copy,
        ):
            file.writelines(copy)


def open_witness_store(url: str, tenant: str, store: str | None) -> PostgresWitnessStore:
    return PostgresWitnessStore(Address(url), tenant, None if store is None else Address(store))


def tenants(url: str) -> list[str]:
    address = Address(url)
    with _connected(address) as connection:
        return _tenants(connection) if schema.found_format(connection, address) else []


def create_report_views(url: str, roles: list[str]) -> list[str]:
    with _connected(address := Address(url)) as connection:
        if not schema.found_format(connection, address):
            raise StoreNotFound(f"There is no store in {address}. Nothing was written.")
        reports.create(connection, roles)
    return [f"deedlog_reports.{name}" for name in reports.VIEWS]


def heads(url: str) -> dict[str, Head]:
    query = """SELECT name, seq, epoch, link FROM deedlog.tenants JOIN deedlog.heads ON tenant = id
        WHERE strpos(name, '@') = 0 ORDER BY name"""
    with _connected(Address(url)) as connection:
        return {name: Head(*head) for name, *head in connection.execute(query)}


def _tenants(connection: Connection) -> list[str]:
    query = "SELECT name FROM deedlog.tenants WHERE strpos(name, '@') = 0 ORDER BY name"
    return [name for (name,) in connection.execute(query)]


def _tenant(connection: Connection, address: Address, name: str, if_new: Identity | None) -> tuple[int, Identity]:
    query = "SELECT id, log_id, secret FROM deedlog.tenants WHERE name = %s"
    row = connection.execute(query, (name,)).fetchone()
    if row is None and if_new is not None:
        with connection.transaction():
            connection.execute("SELECT deedlog.create_tenant(%s, %s, %s)", (name, if_new.log_id, if_new.secret))
        row = connection.execute(query, (name,)).fetchone()
    if row is None:
        raise not_found(address.label, name, _tenants(connection))
    if (identity := Identity(row[2])).log_id != row[1]:
        raise CorruptLog(f"The id or the secret of {name!r} in {address} has been changed. Restore it from a copy.")
    return row[0], identity


@contextmanager
def _connected(address: Address) -> Iterator[Connection]:
    with connect(address) as connection:
        try:
            yield connection
        except psycopg.Error as error:
            translate = unreachable if connection.closed else log_error
            raise translate(address, error) from error
