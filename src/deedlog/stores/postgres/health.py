"""What PostgreSQL can say about itself, for `verify` and `doctor`."""

from typing import Any

import psycopg

from deedlog.stores.postgres import schema
from deedlog.stores.postgres.server import Server

_TRIGGERS = """SELECT tgname FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid
    WHERE c.relnamespace = 'deedlog'::regnamespace AND tgenabled IN ('O', 'A')
    AND tgfoid = to_regproc('deedlog.refuse')"""
_INDEXES = """SELECT relname FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = 'deedlog.events'::regclass AND indisvalid AND indisunique"""
_PAST_THE_HEAD = """SELECT min(e.seq) FROM deedlog.events e
    WHERE e.tenant = %s AND e.seq > (SELECT seq FROM deedlog.heads WHERE tenant = %s)"""
_HEAD_DIFFERS = """SELECT 1 FROM deedlog.heads h LEFT JOIN deedlog.events e USING (tenant, seq)
    WHERE tenant = %s AND h.epoch <> coalesce(e.epoch, CASE WHEN seq = 0 THEN 1 END)"""
_FUNCTIONS = "SELECT proname, prosrc FROM pg_proc WHERE pronamespace = 'deedlog'::regnamespace"
_GUARDED_FUNCTIONS = ("refuse", "append", "append_one", "change_bodies")
_SETTINGS = ("server_version", "fsync", "full_page_writes", "data_checksums")
_FACTS = """SELECT current_user::text, has_table_privilege('deedlog.events', 'INSERT, UPDATE, DELETE, TRUNCATE'),
    pg_total_relation_size('deedlog.events'), (SELECT max(version) FROM deedlog.format)"""


def check(server: Server, tenant_id: int) -> list[str]:
    problems = _lost_protections(server)
    if (stray := server.rows(_PAST_THE_HEAD, tenant_id, tenant_id)[0][0]) is not None:
        problems.append(f"Event {stray} is past the tenant's head, so deedlog did not append it")
    if not server.rows("SELECT 1 FROM deedlog.heads WHERE tenant = %s", tenant_id):
        problems.append("The tenant's head is gone")
    if server.rows(_HEAD_DIFFERS, tenant_id):
        problems.append("The tenant's head is not in the epoch of its last event")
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
    scripts = "".join(schema.migrations())
    present |= {name for name, source in server.rows(_FUNCTIONS) if f"$${source}$$" in scripts}
    needed = (*schema.PROTECTIONS, "events_pkey", "events_by_stream", "events_by_key", *_GUARDED_FUNCTIONS)
    return [f"{name} has been dropped, disabled or altered" for name in needed if name not in present]
