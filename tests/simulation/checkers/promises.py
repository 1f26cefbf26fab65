"""What is checked after every step, and whenever a worker is interrupted. Operations check their own answers."""

from tests.simulation.checkers import appends, effects, formats, retention
from tests.simulation.checkers.violation import require


def check_logs(simulation):
    simulation.bank.land()
    for book in simulation.books.values():
        if (new := book.log.see(*simulation.site.read(book.tenant))) is not None:
            for row in new:
                check_isolation(book, f"event {row.seq}", row.body or b"")
            appends.check(book, new)
            effects.check_log(simulation, book, new)
            retention.check_log(book, new)
            retention.check_confirmed(book, new)


def check_files(simulation, book):
    if book.log.purged or book.forgotten:
        archives = retention.archives_of(simulation.root, book)
        retention.check_copies(book, archives)
        retention.check_forgotten(simulation, book, archives)


def check_isolation(book, place, data):
    foreign = sorted(word for word in formats.words_in(data) if not book.owns(word))
    require(not foreign, 8, f"{place} of {book.tenant} holds {foreign}, of another tenant.")
