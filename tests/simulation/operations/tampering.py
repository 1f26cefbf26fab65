"""Promise 2: the database refuses edits, and an edit that is forced on a copy of it is noticed."""

import shutil
from contextlib import closing
from hashlib import sha256

import deedlog
from tests.simulation.checkers import formats
from tests.simulation.checkers.violation import require
from tests.simulation.operations.operation import has_messages, operation
from tests.simulation.operations.retention import has_unfinished_erasure
from tests.simulation.world import sites


@operation("reading", promise=2, weight=0.5, is_possible=has_messages)
def edit(step):
    allowed = step.simulation.site.edits_allowed(step.book.tenant)
    require(not allowed, 2, f"The database allows {allowed}.")


@operation("reading", promise=2, weight=1.5, is_possible=has_messages, needs_folder=True)
def tamper(step):
    simulation, tenant, rows = step.simulation, step.book.tenant, step.log.rows
    row = step.rng.choice([row for row in rows if row.body is not None])
    name, changes = step.rng.choice(list(_forgeries(step, row).items()))
    step.say(name, row.seq)
    scratch = sites.Folder(simulation.root / "forged")
    with simulation.faults.paused():
        scratch.location.mkdir()
        with closing(sites.connect(simulation.site.log_file(tenant))) as original:
            original.execute("VACUUM INTO ?", (str(scratch.log_file(tenant)),))
        with closing(sites.connect(scratch.log_file(tenant))) as forged:
            _force(forged, changes)
        # Only an anchor can show these two.
        anchor = (len(rows), rows[-1].link.hex()) if name in ("cut short", "rewritten") else None
        with deedlog.open(scratch.location, tenant, read_only=True) as copy:
            problems = copy.verify(anchor=anchor).problems
        shutil.rmtree(scratch.location)
    expected = {"erasure"} if has_unfinished_erasure(step.book) else set()
    require({each.kind for each in problems} - expected, 2, f"Event {row.seq} was {name}, and verify passes.")


def _forgeries(step, row):
    rows, body = step.log.rows, row.body.replace(b'"salt":"', b'"salt":"0')
    column = step.rng.choice(("time_us", "epoch"))
    rewritten, link = [], rows[row.seq - 2].link if row.seq > 1 else formats.first_link(step.log.secret)
    for each in (row._replace(body=body, body_digest=sha256(body).digest()), *rows[row.seq :]):
        link = formats.link(link, each)
        values = (each.body, each.body_digest, link, each.seq)
        rewritten.append(("UPDATE events SET body = ?, body_digest = ?, link = ? WHERE seq = ?", values))
    return {
        "given another body": [("UPDATE events SET body = ? WHERE seq = ?", (body, row.seq))],
        "emptied": [("UPDATE events SET body = NULL WHERE seq = ?", (row.seq,))],
        "edited": [(f"UPDATE events SET {column} = {column} + 1 WHERE seq = ?", (row.seq,))],
        "removed" if row.seq < len(rows) else "cut short": [("DELETE FROM events WHERE seq = ?", (row.seq,))],
        "cut short": [("DELETE FROM events WHERE seq >= ?", (row.seq,))],
        "rewritten": rewritten,
    }


def _force(connection, changes):
    triggers = connection.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'").fetchall()
    with connection:
        connection.execute("".join(f"DROP TRIGGER {name};" for name, _ in triggers))
        for statement, values in changes:
            connection.execute(statement, values)
        connection.execute(";".join(sql for _, sql in triggers))
