"""Reads and checks. Their answers are held against folds of the raw rows."""

from contextlib import suppress

import deedlog
from tests.simulation.checkers import effects, promises, retention
from tests.simulation.checkers.violation import Violation, require
from tests.simulation.operations.effects import arguments_of
from tests.simulation.operations.operation import choose_message, has_events, has_messages, operation
from tests.simulation.operations.retention import has_unfinished_erasure


@operation(
    "talk", promise=3, weight=2.5, points=2, is_staple=True, is_possible=has_events, rivals=("forget", "archive")
)
def read(step):
    mem, log = step.mem, step.log
    step.look()
    upto = step.rng.choice([row.seq for row in log.rows if row.ends_batch]) if step.rng.random() < 0.4 else None
    step.say(step.chat, upto)
    before = log.transcript(step.chat, upto)
    source = mem if upto is None else mem.at(upto)
    got = [message["content"] for message in source.conversation(step.chat).messages()]
    if not step.others:
        retention.check_lacks(step.book.forgotten, "a read", repr(got).encode())
        require(got == before, 3 if upto else 1, f"{step.chat} reads as {got}, and the log has {before}.")
    missing = set(before) & set(log.transcript(step.chat, upto)) - set(got)
    require(not missing, 1, f"{step.chat} reads without {missing}, which was there throughout.")
    if log.messages(step.chat) and not step.others:
        with suppress(deedlog.WrongUser):
            seen = mem.conversation(step.chat, user="somebody else").messages()
            # A rival may have erased it just now, and what is empty is nobody's.
            require(step.others and not seen, 8, f"Another user has read {step.chat}.")


@operation("reading", promise=8, weight=3, is_possible=has_messages, rivals=("forget",))
def recall(step):
    wanted = step.log.text(choose_message(step))  # Before opening, during which a rival may erase them all.
    book, mem = step.book, step.mem
    user, forgotten = book.owners[step.chat], book.forgotten
    found = mem.recall(" ".join([wanted, *list(book.user_of)[-12:]]), user=user, limit=50, history=True)
    step.look()
    promises.check_recalled(book, user, [hit.text for hit in found.hits], forgotten)
    require(found.degraded or not step.unembedded, 9, "The embedder failed, and recall does not say so.")
    if step.is_undisturbed and step.head_before == len(step.log.rows):
        require(wanted in [hit.text for hit in found.hits], 3, f"The recall of {user} does not find {wanted!r}.")


@operation("reading", promise=3, weight=3, is_staple=True, is_possible=has_events, rivals=("forget", "append"))
def look_at_views(step):
    mem, log = step.mem, step.log
    listed = {each.id: each.messages for each in mem.conversations() if each.messages}
    own = mem.view("transcripts").rows() if step.simulation.plan.has_own_view else None
    step.look()
    if not step.others:
        rows = [row for row in log.of_type("message.added") if row.seq not in log.erased]
        promises.check_counts(step.book, listed)
        said = {chat: [log.text(r) for r in rows if log.fields(r)["conversation"] == chat] for chat in listed}
        require(own is None or own == said, 3, f"The user's view has {own}, and the log {said}.")


@operation("reading", promise=3, weight=1.5, points=8, is_possible=has_events, rivals=("forget", "rebuild"))
def rebuild(step):
    mem, log = step.mem, step.log
    live, head = mem.digests(), mem.head
    rebuilt = {each.view: each.digest for each in mem.rebuild()}
    step.look()
    if step.others or len(log.rows) != head:
        return
    require(rebuilt == live, 3, "The stored views differ from those that are folded anew.")
    step.book.digests[head, log.rows[-1].link, _erased(log, head)] = live
    known = [each for each in step.book.digests if each[0] <= head and each[1] == log.rows[each[0] - 1].link]
    seq, link, erased = step.rng.choice([each for each in known if each[2] == _erased(log, each[0])])
    with mem.at(seq) as then:
        digests = then.digests()
    require(step.others or digests == step.book.digests[seq, link, erased], 3, f"The views at {seq} have changed.")


def _erased(log, upto):
    return frozenset(seq for seq in log.erased if seq <= upto)


@operation("reading", promise=9, weight=1.5, is_possible=has_events, rivals=("forget", "archive", "unarchive"))
def verify(step):
    mem, book, outages = step.mem, step.book, set(step.simulation.faults.outages)
    step.look()
    head, result = len(step.log.rows), mem.verify(archives=True)
    step.look()
    kinds = {problem.kind for problem in result.problems}
    if not step.faults:
        require(kinds <= {"erasure", "archive", "cut_short", "other_history"}, 2, f"A false alarm: {result.problems}")
    if step.others:
        return
    require(len(step.log.rows) == head, 5, "Verifying wrote to the log.")
    require(not (result.ok and has_unfinished_erasure(book)), 9, "Verify passes with an erasure unfinished.")
    require(not (result.ok and "archive" in outages and step.log.purged), 9, "Verify passes without its archives.")
    is_unwitnessed = "witness" in outages and step.simulation.witness
    require(not (result.ok and is_unwitnessed), 9, "Verify passes without its witness.")


@operation("effects", promise=9, weight=1.5, points=8, is_possible=has_events, rivals=("call", "wait", "forget"))
def reconcile(step):
    bank, mem, repair = step.simulation.bank, step.mem, step.rng.random() < 0.6
    step.say("repair" * repair)
    step.look()
    head, is_down = len(step.log.rows), "provider" in step.simulation.faults.outages
    report = mem.reconcile(bank.provider, repair=repair)
    step.look()
    if step.others:
        return
    require(repair or len(step.log.rows) == head, 5, "Reconciling without repair wrote to the log.")
    doubts = effects.in_doubt(step.log)
    require(not (report.ok and doubts and not step.outer), 9, f"The report passes with {list(doubts)} in doubt.")
    require(not (report.ok and has_unfinished_erasure(step.book)), 9, "The report passes with an erasure unfinished.")
    require(not (report.ok and is_down and bank.provider.listing), 9, "The report passes without its provider.")
    # A copy holds no proof that a caller has gone, so its attempt counts as in progress until the lease ends.
    leased = effects.leased(step.log, doubts, step.simulation.clock()) if step.book.rewinds else set()
    if doubts.keys() - leased and not step.outer:
        require(not mem.doctor().ok or step.others or step.worker.is_dead, 9, "The doctor passes an unknown outcome.")


@operation("effects", promise=5, weight=0.7, is_possible=has_events, may_yield=False)
def tempt(step):
    """Code that is called while reading tries to perform an effect."""
    step.order = len(step.book.orders)
    mem, bank, arguments = step.mem, step.simulation.bank, arguments_of(step)

    def act(memory=mem):
        with suppress(deedlog.EffectForbidden):
            memory.run("tempted").call(bank.refund, **arguments)
            raise Violation(5, "An effect was called while reading.")

    def acting(*_):
        try:
            act()
        except deedlog.DeedlogError as error:
            raise Violation(5, f"A call while reading got as far as {error!r}") from error

    with mem.at(mem.head) as replay:
        act(replay)
    mirror = deedlog.Mirror("tickets", expected=acting, read=acting, write=acting)
    mem.reconcile(deedlog.Provider("other", lookup=acting, listing=acting), mirror)
