"""Promise 1. A row that has been seen can never change, so it is enough to find each answer in the rows once."""

from collections import Counter

from tests.simulation.checkers.violation import require


def check(book, new):
    log = book.log
    added = [row for row in new if row.type == "message.added" and log.fields(row)]
    counts = Counter(map(log.text, log.of_type("message.added"))) if added else {}
    for row in added:
        text = log.text(row)
        if log.fields(row)["conversation"] in book.threads:
            is_users = log.fields(row)["message"]["role"] == "user"
            require(not is_users or counts[text] == 1, 1, f"{text} is in the log {counts[text]} times.")
            continue
        sent = book.sent.get(text)
        require(sent and sent.chat == log.fields(row)["conversation"], 1, f"Nobody sent event {row.seq}.")
        require(counts[text] == 1, 1, f"{text} is in the log {counts[text]} times.")
        require(not sent.is_refused, 1, f"{text} is in the log, though its sender was told that nothing was written.")
        first = row.seq - sent.texts.index(text)
        batch = log.rows[first - 1 : first - 1 + len(sent.texts)]
        is_whole = len(batch) == len(sent.texts) and all(
            log.text(each) in (wanted, None) for each, wanted in zip(batch, sent.texts, strict=True)
        )
        require(is_whole, 1, f"The batch {sent.texts} is not whole and in order at event {first}.")


def check_answer(book, sent, seq, earliest):
    log = book.log
    require(sent.seq in (None, seq), 1, f"{sent.texts} was first answered with {sent.seq}, and now with {seq}.")
    rows = log.rows[max(seq - len(sent.texts), 0) : seq]
    require([log.text(row) for row in rows] == sent.texts, 1, f"{sent.texts} was acknowledged, but is not at {seq}.")
    require(rows[0].seq >= earliest, 1, f"{sent.texts} was put before events that were there when it was sent.")
    sent.seq = seq


def rows_of(book, sent):
    return [row for row in book.log.of_type("message.added") if book.log.text(row) in sent.texts]
