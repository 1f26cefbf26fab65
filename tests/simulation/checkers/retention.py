"""Promises 6 and 7: what may leave the log, and what must leave every file."""

import json
from functools import reduce
from pathlib import Path

from tests.simulation.checkers import formats
from tests.simulation.checkers.violation import require


def check_log(book, new):
    log = book.log
    absent = {row.seq for row in log.rows if row.body is None}
    require(absent <= log.erased | log.purged, 6, f"The bodies {absent - log.erased - log.purged} left without proof.")
    require(log.erased <= absent, 7, f"The bodies {log.erased - absent} were erased, and are there.")
    for row in new:
        if row.type == "erasure.requested":
            _note_request(book, row)
        elif row.type == "erasure.applied":
            _check_taken(book, row)
        elif row.type == "archive.purged":
            _check_holds(book, row)
    book.forgotten = _forgotten(book)


def requested(log):
    return {log.fields(row)["erasure"] for row in log.of_type("erasure.requested")}


def completed(log):
    return {log.fields(row)["erasure"] for row in log.of_type("erasure.completed")}


def has_open_claim(log):
    claims = log.of_type("archive.requested", "archive.confirmed", "archive.failed", "archive.dropped")
    return "archive.requested" in {log.fields(row)["name"]: row.type for row in claims}.values()


def subjects_of(log, row):
    return _subjects(log, log.fields(row), row)


def _subjects(log, fields, row):
    named = (scope for scope in ("user", "conversation") if fields.get(scope))
    digests = {(scope, formats.stream_id(log.secret, scope, fields[scope]).hex()) for scope in named}
    return digests | {("event", row.body_digest.hex())}


def _about(log, request):
    return log.fields(request)["scope"], log.fields(request).get("subject", "")


def _note_request(book, request):
    log, about = book.log, _about(book.log, request)
    require(about in book.asked_to_forget or about[0] == "archive", 6, f"Nobody asked for erasure {request.seq}.")
    # One that a restore has learnt again keeps the scope that it had when it was asked for.
    if (name := log.fields(request)["erasure"]) not in book.scopes:
        book.scopes[name] = {row.body_digest for row in log.rows[: request.seq] if about in subjects_of(log, row)}


def _check_taken(book, applied):
    """An erasure takes no message but those that it was asked to."""
    log = book.log
    requests = [row for row in log.of_type("erasure.requested") if row.seq < applied.seq]
    for row in (log.rows[seq - 1] for seq in formats.seqs_in(log.fields(applied)["ranges"])):
        if row.type == "message.added" and log.fields(row):
            wanted = {*subjects_of(log, row), ("archive", "")}
            is_asked = any(_about(log, each) in wanted and each.seq > _start_of(log, row) for each in requests)
            require(is_asked, 6, f"Event {row.seq} was erased, and nobody had asked for that.")


def _start_of(log, message):
    """A reply goes whole, also if it was completed after the request."""
    end = log.rows[message.seq]
    return (
        next(row.seq for row in log.rows if row.stream == end.stream)
        if end.type == "reply.ended" and not message.ends_batch
        else message.seq
    )


def held(log, before=None):
    chats = set()
    for row in log.of_type("hold.placed", "hold.lifted"):
        if (before is None or row.seq < before) and row.seq not in log.erased:
            (chats.add if row.type == "hold.placed" else chats.discard)(log.fields(row)["conversation"])
    return chats


def _check_holds(book, purge):
    log = book.log
    chats = held(log, purge.seq) if log.rows[purge.seq - 2].epoch == purge.epoch and not book.rewinds else ()
    protected = {row.seq for chat in chats for row in log.messages(chat)}
    taken = protected & formats.seqs_in(log.fields(purge)["ranges"])
    require(not taken, 6, f"The events {taken} were purged under a hold.")


def _forgotten(book):
    log = book.log
    taken = {digest for name in completed(log) for digest in book.scopes[name]}
    words = {word for digest in taken for word in formats.own_words_in(log.bodies.get(digest, b""))}
    # An order that a restore has lost may be placed anew, with the same note.
    for row in log.of_type("effect.requested", "receipt.found") if book.rewinds else ():
        if row.body and row.body_digest not in taken and log.fields(row).get("run"):
            words -= formats.words_in(row.body) - {log.fields(row).get("user")}
    # The provider still lists a lost order, and an erasure that was cut off may not have told the witness of it.
    owed = {digest for name in book.owed_erasures for digest in book.scopes.get(name, ())} if book.rewinds else set()
    for row in log.of_type("receipt.found") if book.rewinds else ():
        if row.body and row.body_digest not in taken:
            words -= formats.words_in(row.body) - formats.words_in(b" ".join(log.bodies.get(d, b"") for d in owed))
    # Only a message is forgotten alone. Its user stays, as does one for whom work was still in flight.
    users = {word for word in words if book.user_of.get(word) == word}
    for digest, body in log.bodies.items() if users else ():
        if digest not in taken:
            users -= (staying := formats.words_in(body) & users)
            words -= staying
    asked = {user for user in users if ("user", formats.stream_id(log.secret, "user", user).hex()) in _finished(book)}
    return words - (users - asked)


def _finished(book):
    log, done = book.log, completed(book.log)
    return {_about(log, row) for row in log.of_type("erasure.requested") if log.fields(row)["erasure"] in done}


def archives_of(root, book):
    """The bytes of every file that the tenant's log may have put into an archive."""
    folder = formats.keyed(book.log.secret, b"log\0")[:16].hex()
    return {path: path.read_bytes() for path in sorted(root.glob(f"archives/*/{folder}/*"))}


def check_copies(book, archives):
    log = book.log
    objects = (data for path, data in archives.items() if path.suffix == ".jsonl")
    safe = log.ever_erased.union(*map(formats.archived_digests, objects))
    lost = sorted(seq for seq in log.purged if log.rows[seq - 1].body_digest not in safe)
    require(not lost, 6, f"The bodies {lost} were purged, and no archive holds them.")


def check_confirmed(book, new):
    """Unless it has rotted or been rewritten since, what the log has just confirmed must be in the archive."""
    log = book.log
    for row in new if not (book.rotten or book.rewinds) else ():
        if row.type == "archive.confirmed" and row is log.rows[-1]:
            path = Path(log.fields(row)["target"], log.fields(row)["name"])
            held = formats.archived_digests(path.read_bytes()) if path.exists() else set()
            wanted = formats.seqs_in(log.fields(row)["ranges"]) - log.erased
            require(
                all(log.rows[seq - 1].body_digest in held for seq in wanted),
                6,
                f"{path.name} is confirmed, and is not sound.",
            )


def check_forgotten(simulation, book, archives):
    if not book.forgotten:
        return
    for name, data in simulation.site.contents(book.tenant):
        # What a killed restore has left stays until a writer opens the store.
        if "@restoring" not in name or any(book.tenant in worker.memories for worker in simulation.workers):
            check_lacks(book.forgotten - book.torn_users, name, data)
    if not book.rewinds and requested(book.log) <= completed(book.log):
        indexed = simulation.site.indexed(book.tenant) & book.log.erased
        require(not indexed, 7, f"The events {indexed} were forgotten, and are in the search index.")
    words, named, lost = book.forgotten, None, []
    if book.rewinds:
        # The receipt names as beyond reach what was archived from a part of the log that was lost.
        log = book.log
        named = {log.fields(row)["name"].split(".")[0] for row in log.of_type("archive.requested", "archive.confirmed")}
        here = b" ".join(log.bodies.get(row.body_digest, b"") for row in log.rows)
        words = {word for word in words & formats.words_in(here) if book.user_of.get(word) != word}
        # Also if a second restore has brought back events that the first one lost, and with them no record of this.
        records = log.of_type("archive.requested", "archive.confirmed")
        archived = {
            log.rows[seq - 1].body_digest for row in records for seq in formats.seqs_in(log.fields(row)["ranges"])
        }
        kept = archived if book.rewinds > 1 else {row.body_digest for row in log.rows}
        lost = [log.bodies[digest] for digest in log.bodies.keys() - kept]
    for path, whole in archives.items():
        data = reduce(lambda rest, body: rest.replace(body, b""), lost, whole)  # An object can span both parts.
        if named is None or f"{path.parent.name}/{path.name.split('.')[0]}" in named:
            check_lacks(words, f"the archive object {path.name}", data)


def check_backup(book, folder, erasure):
    """In every file, named by the manifest or not. Another history may have said the same words under other names."""
    rows = [row for part in folder.glob("*.zst") for row in formats.rows_of_part(part)]
    left = [row.seq for row in rows if row.body and row.body_digest in book.scopes[erasure]]
    require(not left, 7, f"The events {left} were forgotten, and are in the backup {folder.name}.")
    request = next(row for row in book.log.of_type("erasure.requested") if book.log.fields(row)["erasure"] == erasure)
    own = {row.link for row in book.log.rows}
    lost = (row for row in rows if row.body and row.link not in own and row.type == "message.added")
    left = [row.seq for row in lost if _about(book.log, request) in _subjects(book.log, json.loads(row.body), row)]
    require(not left, 7, f"The events {left} of a lost history were forgotten, and are in the backup {folder.name}.")


def check_lacks(forgotten, place, data):
    found = forgotten & formats.words_in(data)
    require(not found, 7, f"{sorted(found)} was forgotten, and is in {place}.")


def check_inherited(book):
    missing = book.owed_erasures - requested(book.log)
    require(not missing, 7, f"Going back in time has undone the erasures {sorted(missing)}.")


def places_a_hold(book, folder):
    """Whether the backup has a hold in a part of its history that the log has lost."""
    rows = formats.backed_up_rows(folder, book.tenant)
    return any(row.type == "hold.placed" for row in rows[book.log.shared_with(rows) :])
