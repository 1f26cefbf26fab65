"""What PostgreSQL can say about itself, for `verify` and `doctor`."""

from typing import Any

import psycopg

from deedlog.stores.postgres import schema
from deedlog.stores.postgres.server import Server

_TRIGGERS = """SELECT tgname FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid
    WHERE c.relnamespace = 'deedlog'::regnamespace AND tgenabled IN ('O', 'A')"""
_INDEXES = """SELECT relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = 'deedlog.events'::regclass AND indisvalid AND indisunique"""
_PAST_THE_HEAD = """SELECT min(e.seq) FROM deedlog.events e
    WHERE e.tenant = %s AND e.seq > (SELECT seq FROM deedlog.heads WHERE tenant = %s)"""
_SETTINGS = ("server_version", "fsync", "full_page_writes", "data_checksums")
_FACTS = """SELECT current_user::text, has_table_privilege('deedlog.events', 'INSERT, UPDATE, DELETE, TRUNCATE'),
    pg_total_relation_size('deedlog.events'), (SELECT max(version) FROM deedlog.format)"""


def check(server: Server, tenant_id: int) -> list[str]:
    problems = _lost_protections(server)
    if (stray := server.rows(_PAST_THE_HEAD, tenant_id, tenant_id)[0][0]) is not None:
        problems.append(f"Event {stray} is past the tenant's head, so deedlog did not append it")
    return problems


def describe(server: Server) -> dict[str, Any]:
    version, fsync, full_pages, checksums = (
        server.rows("SELECT current_setting(%s)", name)[0][0] for name in _SETTINGS
    )
    role, is_privileged, size, found_format = server.rows(_FACTS)[0]
    warnings = [f"{problem}." for problem in _lost_protections(server)]
    if fsync != "on":
        warnings.append("The server runs with fsync off, so a power cut can lose acknowledged appends.")
    if full_pages != "on":
        warnings.append("The server runs with full_page_writes off, so on most disks a power cut can damage the log.")
    return {
        "engine": "postgresql",
        "postgresql": version,
        "psycopg": psycopg.__version__,
        "format": found_format,
        "fsync": fsync,
        "data_checksums": checksums,
        "checkpoints": "by the server",
        "role": role,
        "role_can_write_tables": is_privileged,
        "behind_pooler": server.behind_pooler,
        "subscriptions": "polling" if server.behind_pooler else "LISTEN/NOTIFY, and polling",
        "bytes_of_all_tenants": size,
        "warnings": warnings,
    }


def _lost_protections(server: Server) -> list[str]:
    present = {name for query in (_TRIGGERS, _INDEXES) for (name,) in server.rows(query)}
    needed = (*schema.PROTECTIONS, "events_pkey", "events_by_stream", "events_by_key")
    return [f"{name} has been dropped or disabled" for name in needed if name not in present]
