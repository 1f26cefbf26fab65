"""Creating the read-only SQL views for analysts, and letting roles read them."""

from collections.abc import Iterable
from importlib.resources import files

from psycopg import sql

from deedlog.storage.postgres.connection import Connection

VIEWS = ("messages", "effects", "approvals")
_GRANTS = f"""GRANT USAGE ON SCHEMA deedlog_reports TO {{role}};
    GRANT EXECUTE ON FUNCTION deedlog_reports.events TO {{role}};
    GRANT SELECT ON {", ".join(f"deedlog_reports.{name}" for name in VIEWS)} TO {{role}}"""


def create(connection: Connection, roles: Iterable[str]) -> None:
    """Create the views, or bring them up to date. Grants and what users have built on them are kept."""
    with connection.transaction():
        connection.execute(files(__package__).joinpath("reports.sql").read_text())
        for role in roles:
            connection.execute(sql.SQL(_GRANTS).format(role=sql.Identifier(role)))
