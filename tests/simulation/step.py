"""One operation by one worker, with the dice that decide its faults."""

import random
from collections import Counter

import deedlog
from tests.simulation.checkers.retention import has_open_claim


class Step:
    def __init__(self, simulation, name, operation, worker, book, outer=None, lead=None):
        self.simulation, self.id, self.operation, self.worker, self.book = simulation, name, operation, worker, book
        self.rng, self.log = random.Random(f"step {name}"), book.log
        self.began_s, self.jumps_before = simulation.clock.true_s, len(simulation.clock.jumps)
        self.began_at, self.head_before = simulation.clock(), len(book.log.rows)
        self.fault_rate = self.interleaving_rate = 0
        self.faults, self.passed, self.others, self.cuts_power = [], Counter(), 0, False
        self.points = 0
        self.outer, self.has_worked = outer, False
        self.unembedded = set()  # The texts on which the embedder failed, and which no retry has made good.
        self.embedded_by_others = set()  # Meanwhile, so that a failure on one of these loses nothing.
        # It keeps to the conversation and the order of the step that it follows or interrupts, or few would meet.
        self.chat = lead.chat if lead and book.owners[lead.chat] in book.users else book.pick_chat(self.rng)
        self.order = lead.order if lead else self.rng.randint(0, len(book.orders))
        self.afterwards, self.choice = [], None

    @property
    def mem(self):
        return self.worker.memory(self.book.tenant)

    @property
    def is_undisturbed(self):
        return not (self.faults or self.others)

    def conversation(self):
        return self.mem.conversation(self.chat, user=self.book.owners[self.chat])

    def arm(self):
        plan, operation = self.simulation.plan, self.operation
        if self.rng.random() < plan.fault_share * operation.fragility:
            self.fault_rate = 1 / operation.points
        if self.rng.random() < plan.interleaved_share * operation.fragility / len([*self._chain()]) ** 2:
            self.interleaving_rate = operation.may_yield / operation.points

    def disarm(self):
        self.fault_rate = self.interleaving_rate = 0

    def say(self, *details):
        self.simulation.note(" ".join(map(str, details)))

    def look(self):
        self.simulation.look()

    def stop_workers(self):
        """As an operator does before a restore: some close, and some are killed."""
        with self.simulation.faults.paused():
            for worker in self.simulation.workers:
                worker.bury() if self.rng.random() < 0.4 else worker.close()
            self.look()
            self.simulation.site.let_go()
            if self.simulation.disk:
                self.simulation.disk.flush()

    def may_raise(self, error):
        if isinstance(error, self.operation.refusals):
            return True
        if self.operation.name == "copy" and self.book.rewinds and "before an erasure" in str(error):
            return True
        if isinstance(error, deedlog.CorruptLog | deedlog.NotAStore) or not isinstance(error, deedlog.StoreError):
            return False
        if isinstance(error, deedlog.ArchiveError | deedlog.ErasureUnfinished) and self.book.has_flawed_archive():
            return True
        # An erasure cannot wait for an archiver that is held up until the erasure returns.
        # Nor can it see that one has died whose claim came back from a copy.
        is_blocked = (
            isinstance(error, deedlog.ErasureUnfinished)
            and (self.outer or self.book.rewinds)
            and has_open_claim(self.log)
        )
        # The same goes for a worker that is held up while it writes to a backup.
        is_blocked = is_blocked or (self.outer and "is writing to" in str(error))
        # And for a purge that is held up at its commit, if on opening it met an erasure's, which locks the views.
        is_blocked = is_blocked or (self.outer and self.outer.operation.yields_at and "views.db locked" in str(error))
        return bool(self.faults or is_blocked)

    def clean_up(self):
        simulation = self.simulation
        for worker in simulation.workers:
            if self.cuts_power or (worker is self.worker and worker.is_dead):
                worker.bury()
        if self.cuts_power:
            self.say("! power cut")
            simulation.faults.hits["disk", "power cut"] += 1
            simulation.disk.cut_power()
        for check in self.afterwards:
            check()

    def _chain(self):
        step = self
        while step:
            yield step
            step = step.outer
