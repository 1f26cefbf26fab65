"""Runs one seed: picks steps, lets workers cut in on each other, and has the checkers look after every step."""

import contextvars
import logging
import random
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import apsw
import pytest

import deedlog
from tests.simulation.checkers import promises
from tests.simulation.checkers.model import TenantModel
from tests.simulation.checkers.violation import Violation, require
from tests.simulation.operations import OPERATIONS, ending
from tests.simulation.plan import plan_of
from tests.simulation.step import Step
from tests.simulation.world import files, ports, sites
from tests.simulation.world.bank import Bank
from tests.simulation.world.clock import Clock, make_deterministic
from tests.simulation.world.disk import Disk
from tests.simulation.world.faults import Crash, Faults
from tests.simulation.world.shop import Shop
from tests.simulation.world.worker import Worker

FAST_FOLDER = "/dev/shm" if Path("/dev/shm").is_dir() else None


@dataclass(frozen=True)
class Result:
    """`hits` counts each fault at each point, and `outcomes` how each operation ended."""

    seed: int
    trace: list[str]
    hits: Counter
    outcomes: Counter
    violation: Violation | None

    def report(self):
        replay = f"python -m tests.simulation --seeds {self.seed} --trace"
        return f"Seed {self.seed}: {self.violation}\nReplay it with: {replay}"


def simulate(seed, postgres=None):
    with ExitStack() as stack:
        root = Path(tempfile.mkdtemp(prefix="deedlog-sim-", dir=FAST_FOLDER))
        stack.callback(shutil.rmtree, root)
        simulation = Simulation(seed, root, sites.Database(postgres) if postgres else sites.Folder(root / "store"))
        simulation.install(stack)
        try:
            simulation.run()
        except Violation as violation:
            simulation.violation = simulation.violation or violation
    return Result(seed, simulation.trace, simulation.faults.hits, simulation.outcomes, simulation.violation)


class Simulation:
    def __init__(self, seed, root, site):
        self.seed, self.root, self.site = seed, root, site
        self.plan = plan = plan_of(seed, is_folder=site.is_folder)
        self.stack, self.trace, self.outcomes, self.violation = [], [], Counter(), None
        self.clock, self.faults, self.disk = Clock(is_frozen=plan.is_clock_frozen), Faults(self), None
        self.witness = root / "witness" / "notes.db" if plan.has_witness else None
        self.books = {tenant: TenantModel(tenant, number) for number, tenant in enumerate(plan.tenants)}
        self.workers = [Worker(self, f"w{number}") for number in range(plan.workers)]
        self.bank, self.snapshots, self._previous = Bank(self), [], None
        self.shop = Shop(self)
        self.is_witness_sure, self.was_put_back = True, False

    def install(self, stack):
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in ("WITNESS", "ARCHIVES", "SECRETS", "KEY"):
            patch.delenv(f"DEEDLOG_{name}", raising=False)
        patch.setenv("DEEDLOG_CALLERS", str(self.root / "callers"))
        patch.setenv("XDG_STATE_HOME", str(self.root / "state"))
        for logger in ("deedlog", "deedlog.worker"):
            patch.setattr(logging.getLogger(logger), "disabled", True)
        patch.setattr(apsw, "connection_hooks", [self._note_connection])
        make_deterministic(patch, self.seed, self.clock)
        ports.install(patch, self.faults)
        files.install(patch, self.faults, self.root)
        if self.plan.has_own_disk:
            stack.callback(apsw.set_default_vfs, sites.VFS)
            self.disk = Disk(patch, self.faults)
            stack.callback(self.disk.unregister)
        stack.callback(self.site.close)
        for worker in self.workers:
            stack.callback(worker.bury)

    def run(self):
        book = self.books[self.plan.tenants[0]]
        for number, entry in enumerate(self.plan.opening):
            name, _, choice = entry.partition(":")
            if OPERATIONS[name].is_possible(book):
                step = Step(
                    self, f"{self.seed}/opening {number}", OPERATIONS[name], self.workers[0], book, lead=self._previous
                )
                self._previous, step.choice = step, choice
                step.arm()
                self._take(step)
        for number in range(self.plan.steps):
            self._take_random_step(f"{self.seed}/{number}", self.workers)
        self.faults.outages.clear()
        for tenant, book in self.books.items():
            self._take(Step(self, f"{self.seed}/{tenant}", ending.RECOVER, self.workers[0], book))

    def run_others(self, outer):
        """In the middle of `outer`, which goes on only when they are done."""
        idle = [worker for worker in self.workers if all(worker is not step.worker for step in self.stack)]
        self.look()
        for _ in range(outer.rng.choice((1, 1, 2, 3, 5)) * bool(idle)):
            for step in self.stack:
                step.others += 1
            # A context of its own, as another process has.
            contextvars.Context().run(self._take_random_step, f"{outer.id}.{outer.others}", idle, outer)
        outer.interleaving_rate /= 2

    def look(self):
        with self.faults.paused():
            promises.check_logs(self)

    def doubt_default_witness(self):
        """It has failed or been lost. Work goes on without it, so what only it knew is no longer owed."""
        if self.witness is None:
            self.is_witness_sure = False
            for book in self.books.values():
                book.unprotected |= book.hidden
                book.may_lose_undo = True
                book.denied_calls, book.unnoticed_epoch = set(), None
                book.owed_erasures -= book.witnessed_erasures
                book.revoked = set() if self.was_put_back else book.revoked

    def note(self, line):
        self.trace.append("  " * len(self.stack) + line)

    def on_kill(self, worker):
        # Only a power cut loses what a process had handed to the kernel.
        if self.disk:
            if len(self.stack) == 1 and self.stack[0].rng.random() < 0.5:
                self.stack[0].cuts_power = True
            else:
                self.disk.flush()

    def _take_random_step(self, name, workers, outer=None):
        rng = random.Random(name)
        lead = (outer or self._previous) if rng.random() < 0.75 else None
        book = lead.book if lead else self.books[rng.choice(self.plan.tenants)]
        likely = (lead.operation.rivals if outer else lead.operation.sequels) if lead else ()
        possible = {
            name: weight * (5 if name in likely else 1)
            for name, weight in self.plan.weights.items()
            if not (outer and OPERATIONS[name].stops_workers) and OPERATIONS[name].is_possible(book)
        }
        (chosen,) = rng.choices(list(possible), list(possible.values()))
        step = Step(self, name, OPERATIONS[chosen], rng.choice(workers), book, outer, lead)
        self._previous = self._previous if outer else step
        step.arm()
        self._take(step)

    def _take(self, step):
        self.clock.tick()
        self.note(f"{step.worker.name} {step.book.tenant} {step.operation.name}")
        self.stack.append(step)
        try:
            outcome = self._attempt(step)
        except Violation as violation:
            self.violation = self.violation or violation
            for worker in self.workers:
                worker.is_dead = True
            raise self.violation from self.violation.__cause__
        finally:
            self.stack.pop()
        with self.faults.paused():
            step.clean_up()
        self.look()
        for book in self.books.values() if step.operation.stops_workers else [step.book] * step.has_worked:
            promises.check_files(self, book)
        self.outcomes[step.operation.name, outcome] += 1
        self.note(f"  = {outcome}, head {len(step.book.log.rows)}")

    def _attempt(self, step):
        try:
            step.operation.run(step)
        except Crash:
            return "crash"
        except deedlog.DeedlogError as error:
            if step.worker.is_dead:
                return "crash"
            if not step.operation.stops_workers:
                self.look()
            if not step.may_raise(error):
                raise Violation(step.operation.promise, f"{step.operation.name} raised {error!r}") from error
            return type(error).__name__
        except Exception as error:
            if step.worker.is_dead:
                return "crash"
            raise Violation(None, f"{step.operation.name} raised {error!r}, which is no DeedlogError") from error
        require(self.violation is None, None, "A violation was swallowed.")
        return "crash" if step.worker.is_dead else "ok"

    def _note_connection(self, connection):
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)  # Or each LIMIT that is bound is planned anew.
        if step := self.faults.step:
            step.worker.connections.append(connection)
