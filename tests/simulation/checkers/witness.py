"""Promise 2, for a log that is put back from a copy: the witness has to give it away."""

from base64 import b64decode

from tests.simulation.checkers.violation import require


def note_rollback(book, head):
    """`head` is the witness's own note, which may be a second behind."""
    rows = book.log.rows
    is_held = not head or not head["seq"] or b64decode(head["link"]) in [row.link for row in rows]
    book.unnoticed_epoch = None if is_held else head["epoch"]


def check_noticed(book):
    """Once a writer has opened the store with the witness at hand."""
    if book.unnoticed_epoch is not None:
        require(book.log.rows[-1].epoch > book.unnoticed_epoch, 2, "A rollback past the witness's head went unnoticed.")
