"""The last step of every seed. With the faults over, a new process must find everything sound and readable."""

import deedlog
from tests.simulation.checkers import retention, witness
from tests.simulation.checkers.promises import check_isolation
from tests.simulation.checkers.violation import require
from tests.simulation.operations.operation import Operation
from tests.simulation.operations.reading import look_at_views
from tests.simulation.operations.workflows import finish_sales


def _recover(step):
    simulation, book = step.simulation, step.book
    step.stop_workers()
    simulation.clock.true_s += 7200  # Every request has landed, and every claim on an archive has run out.
    mem = step.mem
    try:
        mem.finish_erasures()
    except deedlog.ErasureUnfinished:
        require(book.rotten, 7, "An erasure cannot be finished, though nothing is wrong any more.")
    step.look()
    retention.check_inherited(book)
    witness.check_noticed(book)
    finish_sales(step)
    if simulation.snapshots:
        mem.rebuild()  # Until then, views that have seen a lost part make verify fail, as they should.
    excused = ("archive", "erasure") if book.has_flawed_archive() else ()
    problems = [each for each in mem.verify(archives=True).problems if each.kind not in excused]
    require(not problems, 2, f"With the faults over, verify finds {problems}.")
    for chat in book.owners:
        got = [message["content"] for message in mem.conversation(chat).messages()]
        require(got == step.log.transcript(chat), 1, f"In the end {chat} reads as {got}.")
    look_at_views(step)
    if len(simulation.books) > 1:
        for name, data in simulation.site.contents(book.tenant):
            check_isolation(book, name, data)


RECOVER = Operation(name="recover", run=_recover, promise=1)
