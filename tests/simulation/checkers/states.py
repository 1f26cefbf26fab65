"""Promise 11. Each saved state has a word of its own, by which the rows show which state is the newest."""

from tests.simulation.checkers import formats
from tests.simulation.checkers.violation import require


def secret(rng):
    """Something that deedlog masks in the log, and so has to seal to give it back."""
    return "ghp_" + "".join(rng.choices("abcdefghkmnprstuvwxyABCDEFGHKMNPRSTUVWXY0123456789", k=36))


def new_state(book, rng):
    word = book.word()
    book.states[word] = {"word": word, "token": secret(rng), "odd": [2**70, 1.0, "\0\ud800", None, True, {"": []}]}
    return book.states[word]


def check_loaded(book, run, got, head_before):
    """It is the state that was the newest at some moment of the read."""
    rows = [row for row in book.log.stream("run", run) if row.type == "run.checkpointed"]
    earlier = [row for row in rows if row.seq <= head_before]
    words = [book.log.fields(row)["state"]["word"] for row in rows[max(len(earlier) - 1, 0) :]]
    possible = [book.states[word] for word in words] + [None] * (not earlier)
    require(repr(got) in map(repr, possible), 11, f"The run {run} got back {got!r}, and had saved one of {possible!r}.")


def check_text(book, text):
    """A message that a framework has kept in its state, and now gives to the model."""
    for word in formats.words_in(text.encode()):
        require(text == book.states[word], 11, f"The model is given {text!r}, for {book.states[word]!r}.")
