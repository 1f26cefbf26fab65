"""Writing to conversations, and what is made from their messages."""

import deedlog
from tests.simulation.checkers import appends
from tests.simulation.checkers.model import Sent
from tests.simulation.checkers.violation import require
from tests.simulation.operations.operation import choose_message, has_messages, operation

_ERASED_MEANWHILE = (deedlog.Erased, deedlog.NotFound)


def _said(text):
    return {"role": "user", "content": text}


def _new(step, count, key=None):
    book = step.book
    sent = Sent(step.chat, [f"about {book.word(book.owners[step.chat])}" for _ in range(count)], key)
    book.sent |= dict.fromkeys(sent.texts, sent)
    step.say(step.chat, sent.texts)
    return sent


@operation("talk", promise=1, weight=7, is_staple=True, refusals=(deedlog.Erased,), rivals=("retry", "append"))
def append(step):
    rng, has_key = step.rng, step.rng.random() < 0.7
    sent = _new(step, rng.choice((1, 1, 2, 3)), f"key-{len(step.book.sent)}" if has_key else None)
    step.book.retriable += [sent] * has_key
    chat = step.conversation()
    if step.book.rewinds:
        step.look()  # Opening may have repeated a lost erasure, which writes to the conversation.
    expected = len(step.log.stream("conversation", step.chat)) if rng.random() < 0.25 else None
    try:
        answer = chat.extend(map(_said, sent.texts), key=sent.key, expected_version=expected)
    except (deedlog.VersionConflict, deedlog.StoreFull, deedlog.StoreUnavailable) as error:
        require(step.faults or (step.others and expected is not None), 1, f"An append was refused: {error}")
        step.look()
        if not step.others:  # Else a rival may have sent it again.
            require(not appends.rows_of(step.book, sent), 1, f"{sent.texts} was written, though: {error}")
            sent.is_refused = not has_key
        return
    step.look()
    appends.check_answer(step.book, sent, answer.seq, step.head_before + 1)
    first = step.log.rows[answer.seq - len(sent.texts)]
    is_as_expected = expected in (None, first.version - 1) or (has_key and step.others)
    require(is_as_expected, 1, f"An append that expected version {expected} became version {first.version}.")


@operation("talk", promise=1, weight=2, is_possible=lambda book: book.retriable, rivals=("retry", "forget"))
def retry(step):
    book, rng = step.book, step.rng
    unanswered = [each for each in book.retriable if each.seq is None]
    sent = rng.choice(unanswered if unanswered and rng.random() < 0.7 else book.retriable)
    step.chat, chat = sent.chat, step.mem.conversation(sent.chat, user=book.owners[sent.chat])
    step.look()
    rows = appends.rows_of(book, sent)
    was_erased = any(row.seq in step.log.erased for row in rows)
    is_other = bool(rows) and rng.random() < 0.25
    step.say(sent.chat, sent.texts, "with other content" * is_other)
    try:
        answer = chat.extend(map(_said, [*sent.texts[:-1], "other"] if is_other else sent.texts), key=sent.key)
    except deedlog.KeyConflict:
        require(is_other, 1, f"A true retry of {sent.texts} was taken for a conflict.")
    except deedlog.Erased:
        step.look()
        is_erased = any(row.seq in step.log.erased for row in appends.rows_of(book, sent))
        require(is_erased, 1, f"A retry of {sent.texts} was told that it is erased, and it is not.")
    else:
        require(not is_other, 1, f"Other content was accepted under the key of {sent.texts}.")
        require(not was_erased, 7, f"A retry of {sent.texts}, which is erased, was acknowledged.")
        step.look()
        appends.check_answer(book, sent, answer.seq, 1)


@operation("talk", promise=1, is_possible=has_messages, refusals=_ERASED_MEANWHILE, rivals=("forget",))
def fork(step):
    at = choose_message(step).seq
    name = step.book.new_chat(step.book.owners[step.chat])
    step.say(step.chat, name, at)
    try:
        step.conversation().fork(name, at=at)
    except deedlog.KeyConflict:
        require(step.others, 1, f"Nobody else had used the name {name}.")
        return
    step.look()
    if not step.others:
        shared = [row for row in step.log.messages(step.chat) if row.seq <= at]
        require(step.log.messages(name) == shared, 1, f"{name} is not that fork.")


@operation("talk", promise=1, points=8, refusals=(deedlog.Erased,), rivals=("forget",))
def stream(step):
    sent = _new(step, 1)
    with step.conversation().stream(f"reply-{step.id}") as reply:
        reply.write(sent.texts[0])
    step.look()
    rows = appends.rows_of(step.book, sent)
    require(len(rows) == 1, 1, f"The completed reply {sent.texts} is in the log {len(rows)} times.")


@operation(
    "talk",
    promise=7,
    weight=1.5,
    points=2,
    fragility=2,
    is_possible=has_messages,
    refusals=_ERASED_MEANWHILE,
    rivals=("forget",),
)
def summarize(step):
    choose_message(step)
    chat, word = step.conversation(), step.book.word(step.book.owners[step.chat])
    if read := chat.page(limit=100).items:
        step.say(step.chat, word, read[-1].seq)
        chat.summarize(" ".join([word, *(_quoted(each.message["content"]) for each in read)]), last=read[-1].seq)
        chat.context(1000)


@operation("talk", promise=7, points=2, is_possible=has_messages, refusals=_ERASED_MEANWHILE, rivals=("forget",))
def remember(step):
    source = choose_message(step)
    user = step.book.owners[step.chat]
    text = f"about {step.book.word(user)} {_quoted(step.log.text(source))}"
    step.say(text)
    step.mem.remember(text, user=user, sources=source.seq, topic=step.rng.choice((None, "home")))


def _quoted(text):
    return f"re:{text.split()[-1]}"
