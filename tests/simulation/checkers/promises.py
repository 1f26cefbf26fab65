"""What is checked after every step, and whenever a worker is interrupted. Operations check their own answers."""

from collections import Counter

from tests.simulation.checkers import appends, effects, formats, retention
from tests.simulation.checkers.violation import require


def check_logs(simulation):
    simulation.bank.land()
    for book in simulation.books.values():
        if new := check_log(simulation.site, book):
            effects.check_log(simulation, book, new)
            retention.check_confirmed(book, new)


def check_log(site, book):
    """Reads the tenant's rows again, and gives those that are new."""
    if (new := book.log.see(*site.read(book.tenant))) is not None:
        for row in new:
            check_isolation(book, f"event {row.seq}", row.body or b"")
        appends.check(book, new)
        retention.check_log(book, new)
    return new


def check_files(simulation, book):
    if book.log.purged or book.forgotten:
        archives = retention.archives_of(simulation.root, book)
        retention.check_copies(book, archives)
        retention.check_forgotten(simulation, book, archives)


def check_isolation(book, place, data):
    foreign = sorted(word for word in formats.words_in(data) if not book.owns(word))
    require(not foreign, 8, f"{place} of {book.tenant} holds {foreign}, of another tenant.")


def check_recalled(book, user, texts, forgotten):
    """`forgotten` is what was so before the search began."""
    shown = " ".join(texts).encode()
    check_isolation(book, "A recall", shown)
    others = sorted(word for word in formats.words_in(shown) if book.user_of[word] != user)
    require(not others, 8, f"The recall of {user} gave {others}, of another user.")
    retention.check_lacks(forgotten, "a recall", shown)


def check_counts(book, listed):
    """`listed` has the number of messages in each conversation, as the views give it."""
    log = book.log
    streams = Counter(row.stream for row in log.of_type("message.added") if row.seq not in log.erased)
    names = {formats.stream_id(log.secret, "conversation", name): name for name in listed}
    counted = {names.get(stream, stream.hex()): count for stream, count in streams.items()}
    require(listed == counted, 3, f"The views count {listed}, and the log has {counted}.")
