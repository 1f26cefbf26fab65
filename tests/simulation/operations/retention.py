"""Archiving, holding and forgetting."""

from datetime import timedelta

import deedlog
from tests.simulation.checkers import formats, retention
from tests.simulation.checkers.violation import require
from tests.simulation.operations.operation import choose_message, has_messages, operation
from tests.simulation.world.ports import flipped

_RIVALS = ("forget", "archive", "hold", "unarchive", "finish_erasures")


@operation(
    "custody",
    promise=6,
    weight=4,
    points=14,
    fragility=1.6,
    is_staple=True,
    is_possible=has_messages,
    rivals=_RIVALS,
    sequels=("rot", "forget", "outage"),
)
def archive(step):
    rng, target = step.rng, step.rng.choice(("cold", "cold", "cold", "colder"))
    choose_message(step)
    how = {"conversation": step.chat if rng.random() < 0.3 else None, "purge": rng.random() < 0.6}
    step.say(target, how)
    step.mem.archive(step.simulation.root / "archives" / target, older_than=timedelta(0), **how)


@operation("custody", promise=6, points=14, is_possible=has_messages, rivals=("hold",), yields_at="log.amend:before")
def purge(step):
    """Others always cut in at the last moment, which chance alone seldom reaches."""
    step.mem.archive(step.simulation.root / "archives" / "cold", older_than=timedelta(0), purge=True)


@operation("custody", promise=6, is_possible=lambda book: book.log.purged, rivals=_RIVALS, fragility=1.6)
def unarchive(step):
    step.mem.unarchive()
    step.look()
    require(step.others or not step.log.purged, 6, f"The bodies {step.log.purged} were not brought back.")


@operation("custody", promise=6, weight=2, is_possible=has_messages, sequels=("archive",))
def hold(step):
    choose_message(step)
    verb = step.rng.choice(("hold", "hold", "lift_hold"))
    step.say(verb, step.chat)
    getattr(step.mem, verb)(step.chat, by="counsel")


@operation(
    "custody", is_possible=lambda book: book.log.of_type("archive.confirmed"), stops_workers=True, sequels=("archive",)
)
def rot(step):
    """Only of an object that is not yet the only copy of anything."""
    if step.simulation.faults.hits["disk.sync:after", "crash"]:
        return  # A purge that was synced, and that nobody has seen, may yet turn up after a power cut.
    for path, data in retention.archives_of(step.simulation.root, step.book).items():
        digests = formats.archived_digests(data)
        if digests and not digests & step.log.ever_purged:
            step.say(path.name)
            step.book.rotten = True
            with step.simulation.faults.paused():
                path.write_bytes(flipped(data)) if step.rng.random() < 0.7 else path.unlink()
            return


@operation(
    "custody",
    promise=7,
    weight=2,
    points=24,
    fragility=1.6,
    is_staple=True,
    is_possible=has_messages,
    rivals=(*_RIVALS, "summarize", "append", "recall", "look_at_views"),
    sequels=("look_at_views", "verify", "retry", "backup", "restore"),
    refusals=(deedlog.UnderHold,),
)
def forget(step):
    book, row = step.book, choose_message(step)
    scope = step.rng.choice(("event", "event", "event", "conversation", "user"))
    name = {"event": row.seq, "conversation": step.chat, "user": book.owners[step.chat]}[scope]
    subject = row.body_digest if scope == "event" else formats.stream_id(step.log.secret, scope, name)
    book.asked_to_forget.add((scope, subject.hex()))
    if scope == "user":
        book.retire(name)
    overrides, backups = step.rng.random() < 0.7, book.restorable()
    mem = step.mem
    step.look()  # Opening may have repeated an erasure that a rollback lost, and that overrode the hold.
    is_held = step.chat in retention.held(step.log)
    step.say(scope, name, "whatever is held" * overrides)
    receipt = mem.forget(**{"seq" if scope == "event" else scope: name}, override_hold=overrides)
    require(overrides or not is_held or step.others, 6, f"{step.chat} was forgotten under a hold.")
    step.look()
    require(receipt.complete and receipt.id in retention.completed(step.log), 7, "The erasure is not complete.")
    require(receipt.beyond_reach, 7, "The receipt names nothing as beyond reach, not even copies.")
    book.owed_erasures.add(receipt.id)
    for folder in backups:
        if str(folder) in receipt.backups:
            book.erasures_in.setdefault(folder, set()).add(receipt.id)
            retention.check_backup(book, folder, receipt.id)
        else:
            # A lost store and a lost witness take the knowledge of a backup with them.
            is_excused = book.rewinds and (
                step.faults or not step.simulation.is_witness_sure or step.simulation.witness
            )
            is_held = any(f"{folder}, which has a hold" in each for each in receipt.beyond_reach)
            is_excused = is_excused or (book.rewinds and is_held and retention.places_a_hold(book, folder))
            require(is_excused, 7, f"The erasure did not reach the backup {folder.name}.")


def has_unfinished_erasure(book):
    return bool(retention.requested(book.log) - retention.completed(book.log))


@operation(
    "custody", promise=7, weight=4, points=20, is_staple=True, is_possible=has_unfinished_erasure, rivals=_RIVALS
)
def finish_erasures(step):
    asked = retention.requested(step.log)
    step.mem.finish_erasures()
    step.look()
    require(asked <= retention.completed(step.log), 7, "An erasure is still unfinished.")
