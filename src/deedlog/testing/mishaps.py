"""What people and other code do to a store during a trial, besides killing its worker and restoring it."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import deedlog
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.testing.evidence import Evidence
from deedlog.testing.site import Site


def read_files(site: Site) -> None:
    """From inside the worker, through another SQLite library, which drops the process's POSIX locks."""
    for path in Path(site.store).glob("*.db"):
        with closing(sqlite3.connect(path)) as other:
            other.execute("SELECT count(*) FROM sqlite_schema").fetchall()


def copy_folder(site: Site) -> None:
    shutil.copytree(site.store, site.folder / "copy")


def put_copy_back(site: Site) -> None:
    shutil.rmtree(site.store)
    (site.folder / "copy").rename(site.store)


def revoke_approvals(mem: Memory, evidence: Evidence) -> None:
    for effect in mem.effects("approved"):
        if effect.approval is not None:
            mem.revoke(effect.approval.id, by="drill-reviewer")
            evidence.revoked.append(effect.key)


def forget_and_restore_backups(site: Site, evidence: Evidence) -> None:
    """Forgets every user, and notes each conversation that any backup then brings back on a host that knows nothing."""
    with site.open() as mem:
        for user in {each.user for each in mem.conversations() if each.user}:
            mem.forget(user=user)
    restored = evidence.restore.restored if evidence.restore else None
    evidence.returned = []
    replaced = [Path(restored.replaced)] if restored and restored.replaced else []
    for number, backup in enumerate([site.backup, *replaced]):
        deedlog.restore(backup, elsewhere := site.folder / f"elsewhere-{number}", site.tenant)
        with memory.open(elsewhere, site.tenant, read_only=True) as mem:
            evidence.returned += [f"{each.id} from {backup.name}" for each in mem.conversations()]
