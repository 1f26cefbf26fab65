"""Backups, copies, restores, and rollbacks behind deedlog's back."""

import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import deedlog
from tests.simulation.checkers import formats, retention, witness
from tests.simulation.checkers.model import TenantModel
from tests.simulation.checkers.promises import check_isolation
from tests.simulation.checkers.violation import require
from tests.simulation.operations.operation import has_events, operation
from tests.simulation.world import sites

_RIVALS = ("forget", "archive", "unarchive", "append")


@operation(
    "recovery", promise=1, weight=2, points=8, fragility=1.6, is_staple=True, is_possible=has_events, rivals=_RIVALS
)
def backup(step):
    book, forgotten = step.book, step.book.forgotten
    # A folder of another history is refused, so those are left to be restored from.
    usable = [each for each in book.backups if each.name.startswith(f"{book.rewinds}-") and not step.outer]
    new = step.simulation.root / "backups" / book.tenant / f"{book.rewinds}-{len(book.backups)}"
    folder = step.rng.choice([*usable, new])
    book.backups += [new] * (folder is new)
    earlier = formats.backed_up_rows(folder, book.tenant) or []
    step.say(folder.name)
    step.afterwards.append(lambda: _check_backup(step, folder, len(earlier)))
    head = step.mem.backup(folder, full=step.rng.random() < 0.2).head
    require(head >= step.head_before, 1, f"The backup ends at {head}, before events that were there.")
    step.look()
    _check_backup(step, folder, head)
    for part in folder.glob("*.zst"):
        data = b" ".join(row.body or b"" for row in formats.rows_of_part(part))
        retention.check_lacks(forgotten, "a backup that was made afterwards", data)
        check_isolation(book, "A backup", data)


def _check_backup(step, folder, head):
    """Whatever happened, the folder holds the earlier backup or the new one."""
    step.look()
    rows = formats.backed_up_rows(folder, step.book.tenant) or []
    require(head <= len(rows) == step.log.shared_with(rows), 1, f"The backup is not the log up to {head}.")


@operation("recovery", promise=1, weight=0.7, points=8, is_possible=has_events, rivals=_RIVALS)
def copy(step):
    book, simulation, forgotten = step.book, step.simulation, step.book.forgotten
    target = sites.Folder(simulation.root / "copies" / f"{book.rewinds}-{len(simulation.stack)}")
    deedlog.copy(simulation.site.location, target.location, book.tenant)
    step.look()
    rows = target.read(book.tenant)[1]
    target.close()
    require(step.head_before <= len(rows) == step.log.shared_with(rows), 1, "The copy is not the log.")
    for name, data in target.contents(book.tenant):
        retention.check_lacks(forgotten, f"{name} of a copy that was made afterwards", data)


@operation(
    "recovery",
    promise=1,
    weight=2,
    points=24,
    sequels=("call", "look_at_views"),
    fragility=1.6,
    is_staple=True,
    is_possible=TenantModel.restorable,
    stops_workers=True,
    may_yield=False,
)
def restore(step):
    simulation, book, rng = step.simulation, step.book, step.rng
    folder = rng.choice(book.restorable())
    rows = formats.backed_up_rows(folder, book.tenant)
    at = rng.randint(0, len(rows)) if rng.random() < 0.4 else None
    kept = [row for row in rows[:at] if any(each.ends_batch for each in rows[row.seq - 1 : at])]
    is_lost = simulation.site.is_folder and rng.random() < 0.4
    step.say(folder.name, at, "the store is lost" * is_lost)
    step.stop_workers()
    how = {"at": at, "replace": True, "witness": simulation.witness, "clock": simulation.clock}
    work = partial(deedlog.restore, folder, simulation.site.location, book.tenant, **how)
    answers = []
    if is_lost:
        simulation.site.lose(book.tenant)
        book.has_lost_key = True
    step.afterwards.append(lambda: _take_in_restore(step, folder, kept, work if is_lost else None, answers))
    answers += work()


def _take_in_restore(step, folder, kept, again, answers):
    """A restore that was cut off leaves the old log or the new. With no old one, the operator tries again."""
    simulation, book, log = step.simulation, step.book, step.log
    if again and not simulation.site.read(book.tenant)[1]:
        again()
    rows = list(map(formats.Row._make, simulation.site.read(book.tenant)[1]))
    if not answers and not again and log.shared_with(rows) == len(rows) == len(log.rows):
        return
    is_kept = [row.link for row in rows[: len(kept)]] == [row.link for row in kept]
    require(is_kept and len(rows) > len(kept), 1, f"The restored log is not the backup up to {len(kept)}.")
    start = rows[len(kept)]
    require(start.type == "store.restored", 1, f"The restore is not recorded after event {len(kept)}.")
    known = kept if again else [*kept, *log.rows]
    require(start.epoch > max((row.epoch for row in known), default=1), 2, "The restore began no new epoch.")
    if not again and log.rows:
        _take_in_replaced(step, answers)
    log.go_back_to(log.shared_with(rows))
    book.note_rewind()
    book.unnoticed_epoch = None
    if again and not simulation.witness:
        require(not any(each.knows_erasures for each in answers), 9, "The restore claims to know of later erasures.")
        book.witnessed_erasures |= book.owed_erasures - book.erasures_in.get(folder, set())
        if not simulation.is_witness_sure:
            simulation.doubt_default_witness()
    step.look()
    retention.check_inherited(book)


def _take_in_replaced(step, answers):
    """The old log is a backup of its own, also if the restore was killed before it could say where."""
    book, links = step.book, [row.link for row in step.log.rows]
    folders = [Path(answers[0].replaced or "")] if answers else sorted(step.simulation.root.glob("**/*replaced/*"))
    whole = [each for each in folders if [row.link for row in formats.backed_up_rows(each, book.tenant) or ()] == links]
    require(whole, 1, "The log that was replaced is not kept.")
    book.backups += whole[:1] if answers else []


@operation(
    "recovery",
    promise=2,
    weight=2,
    sequels=("call", "look_at_views", "forget"),
    is_possible=has_events,
    stops_workers=True,
    needs_folder=True,
)
def roll_back(step):
    """Takes a copy of the folder, or puts one back, as `cp` would."""
    simulation, store = step.simulation, step.simulation.site.location
    step.stop_workers()
    with simulation.faults.paused():
        if not simulation.snapshots or step.rng.random() < 0.2:
            for tenant in simulation.books:
                deedlog.open(store, tenant, clock=simulation.clock).close()
            simulation.snapshots.append(simulation.root / f"snapshot-{len(simulation.snapshots)}")
            shutil.copytree(store, simulation.snapshots[-1])
            step.say("copied")
            return
        chosen, kept = step.rng.choice(simulation.snapshots), step.rng.choice(((), (), ("*.views.db*", "*.search.db*")))
        step.say("put back", chosen.name, "but for the views" * bool(kept))
        for book in simulation.books.values():
            key = simulation.site.log_file(book.tenant).name.replace(".log.db", ".key")
            book.has_lost_key |= (store / key).exists() and not (chosen / key).exists()
        for path in set(store.iterdir()) - {path for pattern in kept for path in store.glob(pattern)}:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(chosen, store, ignore=shutil.ignore_patterns(*kept), dirs_exist_ok=True)
    simulation.faults.hits["store", "rolled back"] += 1
    simulation.was_put_back = True
    for book in simulation.books.values():
        book.log.go_back_to(book.log.shared_with(simulation.site.read(book.tenant)[1]))
        book.note_rewind()
    step.look()
    for book in simulation.books.values():
        if simulation.witness:
            witness.note_rollback(book, sites.witnessed_head(simulation.witness, book.tenant))
        else:
            book.witnessed_erasures |= book.owed_erasures
            book.hidden |= {each.key for each in simulation.bank.requests if not _can_be_found(simulation, each)}
    if not simulation.is_witness_sure:
        simulation.doubt_default_witness()


@operation("recovery", promise=4, weight=0.7, stops_workers=True, sequels=("restore", "call"))
def new_host(step):
    """The workers go on with an empty state folder, as new containers do."""
    step.stop_workers()
    with step.simulation.faults.paused():
        shutil.rmtree(step.simulation.root / "state", ignore_errors=True)
    step.simulation.doubt_default_witness()


@operation("world", promise=1, weight=0.6, is_possible=has_events, needs_folder=True, sequels=("append", "restart"))
def look_into_the_file(step):
    """As other code in a worker's process would, through another SQLite library."""
    if step.outer is None and step.simulation.disk is None and step.mem:
        step.simulation.site.let_go()
        with closing(sqlite3.connect(step.simulation.site.log_file(step.book.tenant))) as other:
            other.execute("SELECT count(*) FROM events").fetchall()


def _can_be_found(simulation, request):
    return simulation.plan.has_lookup and request.shows_s <= simulation.clock.true_s
