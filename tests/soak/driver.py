"""Runs one seed: real processes work on one store in rounds, and between rounds the store may go back in time.

The seed decides what is done, but not how the processes interleave, so a failure may take several tries to repeat.
"""

import random
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import pytest

import deedlog
from deedlog.service.tokens import TokenStore
from tests.simulation.checkers import effects, promises, retention, witness, workflows
from tests.simulation.checkers.model import TenantModel
from tests.simulation.checkers.violation import Violation, require
from tests.simulation.world.sites import witnessed_head
from tests.soak import program, sites
from tests.soak.people import ROLES, Person
from tests.soak.processes import Process
from tests.soak.world import World
from tests.support import postgres, service

_TICK_S, _TIME_TO_FINISH_S = 0.1, 120
_PROVIDERS, _WORKFLOWS = "tests.soak.program:providers", "tests.soak.program:workflows"


def soak(seed, store, rounds, round_s, changes=()):
    """Gives the finished Soak. `changes` break a guard in its processes. The folder of a seed that fails is kept."""
    root = Path(tempfile.mkdtemp(prefix=f"deedlog-soak-{seed}-"))
    with ExitStack() as stack:
        is_folder = store == "sqlite"
        site = sites.Folder(root / "store") if is_folder else sites.Database(stack.enter_context(postgres.Server()))
        done = Soak(seed, root, site, changes)
        done.install(stack)
        with done.noting_violations():
            done.run(rounds, round_s)
    if not done.violation:
        shutil.rmtree(root)
    return done


class Soak:
    workers = ()  # The simulation's own, of which one checker asks.

    def __init__(self, seed, root, site, changes):
        self.seed, self.root, self.site, self.changes = seed, root, site, changes
        self.rng, self.lock, self.violation = random.Random(f"soak {seed}"), threading.RLock(), None
        self.counts, self.outcomes = Counter(), Counter()
        tenants = ("default", "acme")[: self.rng.choice((1, 2))]
        self.books = {name: TenantModel(name, n, program.CAP, program.WINDOW_S) for n, name in enumerate(tenants)}
        self.witness = root / "witness" / "notes.db" if self.rng.random() < 0.5 else None
        self.sales, self.claimed = defaultdict(list), set()
        self.closed = set()  # What somebody has asked to forget, and so writes to no more.
        self.processes, self.tokens, self._copies, self._port = [], {}, [], postgres.free_port()
        self.url, self._rewinds = f"http://127.0.0.1:{self._port}", 0

    def install(self, stack):
        self.world = World(self)
        stack.callback(self.world.close)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in ("WITNESS", "ARCHIVES", "SECRETS", "KEY", "TENANT", "APP"):
            patch.delenv(f"DEEDLOG_{name}", raising=False)
        settings = {
            "DEEDLOG_STORE": self.site.location,
            "DEEDLOG_CALLERS": self.root / "callers",
            "XDG_STATE_HOME": self.root / "state",
            "SOAK_WORLD": self.world.address,
            "SOAK_LOOKUP": self.rng.random() < 0.5,
        }
        for name, value in (settings | ({"DEEDLOG_WITNESS": self.witness} if self.witness else {})).items():
            patch.setenv(name, str(value))
        stack.callback(self.site.close)
        stack.callback(self._stop_processes)

    @contextmanager
    def noting_violations(self):
        try:
            yield
        except Violation as violation:
            self.violation = self.violation or violation
        except Exception as error:
            self.violation = self.violation or Violation(None, f"The soak met {error!r}")
            self.violation.__cause__ = self.violation.__cause__ or error

    def look(self, book):
        with self.lock:
            self.counts["events"] += len(promises.check_log(self.site, book) or ())

    def run(self, rounds, round_s):
        """Each round begins by going back in time, if it is to, and ends with a kill of everything."""
        self._set_up()
        for number in range(rounds):
            if number:
                (self._copy, self._put_back, self._restore)[(self.seed + number) % 3]()
            self._work(round_s)
            self._stop_processes()
            self._check_at_rest()
            if not self._copies:
                self._copy()
        self._finish()

    def _set_up(self):
        for tenant in self.books:
            for name, role in ROLES.items():
                self.tokens[tenant, name] = service.issue(self.site.location, role, tenant=tenant, name=name)
            self._add("chat", tenant)
            for _ in range(2):
                self._add("worker", "--app", _WORKFLOWS, "--tenant", tenant, "--lease", "2s", "--retry-now")
        self._add("serve", "--port", self._port, "--app", _PROVIDERS, "--reconcile-every", "3s", "--repair")
        self._servers = list(self.processes)

    def _add(self, *words):
        self.processes.append(Process(self, *words))
        return self.processes[-1]

    def _work(self, seconds):
        until = time.monotonic() + seconds

        def is_over():
            """On a busy machine the processes may only just have started, and a soak without a payment shows little."""
            has_worked = self.outcomes["append", "done"] and self.world.deeds
            return time.monotonic() >= until + (0 if has_worked else _TIME_TO_FINISH_S)

        def keep_acting(person):
            while not is_over() and not self.violation:
                person.act()
                time.sleep(person.rng.uniform(0, 0.2))

        def cause_trouble():
            if time.monotonic() < until and self.rng.random() < 0.15:
                self.rng.choice((self._kill,) * 4 + (self._terminate, self._crash_server) + (self._do_upkeep,) * 3)()

        self._supervise(keep_acting, cause_trouble, people=3)

    def _supervise(self, behave, each_tick, people):
        """Until the people are done, starts again whatever has died, as a supervisor would."""

        def live(book, rng):
            with self.noting_violations(), Person(self, book, rng) as person:
                behave(person)

        books = [*self.books.values()] * people
        threads = [threading.Thread(target=live, args=(book, random.Random(self.rng.random()))) for book in books]
        self._start_processes()
        self._reinstate_tokens()
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            self._start_processes()
            each_tick()
            time.sleep(_TICK_S)
        if self.violation:
            raise self.violation

    def _start_processes(self):
        for process in self._servers:
            if not process.is_alive:
                process.start()

    def _stop_processes(self):
        for process in self.processes:
            process.kill()
        self.world.open_since = time.monotonic()

    def _reinstate_tokens(self):
        """A rollback suspends them. This open races the other processes to notice it."""
        for tenant in self.books if self._rewinds else ():
            with deedlog.open(self.site.location, tenant) as mem:
                TokenStore(mem._runtime.reader).reinstate(mem._runtime.writer, None, "operator")

    def _kill(self):
        if alive := [each for each in self.processes if each.is_alive]:
            self.rng.choice(alive).kill()
            self.counts["kills at a random moment"] += 1

    def _terminate(self):
        self.rng.choice(self._servers).signal(signal.SIGTERM)
        self.counts["SIGTERMs"] += 1

    def _crash_server(self):
        if not self.site.is_folder and self.rng.random() < 0.7:
            with self.lock:
                self.site.restart()
            self.counts["crashes of PostgreSQL"] += 1

    def _do_upkeep(self):
        if sum(each.is_alive for each in self.processes) <= len(self._servers):
            commands = [
                ("backup", self.root / "backups" / str(self._rewinds)),
                ("backup", self.root / "backups" / str(self._rewinds)),
                ("archive", self.root / "archives" / "cold", "--older-than", "1s", "--purge"),
                ("reconcile", "--app", _PROVIDERS, "--repair"),
                ("rebuild",),
                ("verify",),
            ]
            self._add(*self.rng.choice(commands)).start()
            self.counts["commands beside the work"] += 1

    def _copy(self):
        with self.lock:
            self.site.let_go()
            self._copies.append(self.root / f"copy-{len(self._copies)}")
            self.site.copy_to(self._copies[-1])
        if not self._backups():
            deedlog.backup(self.site.location, self.root / "backups" / str(self._rewinds))

    def _backups(self):
        return sorted(path.parent for path in self.root.glob("backups/*/manifest.json"))

    def _put_back(self):
        with self._going_back("copies put back"):
            self.site.put_back(self.rng.choice(self._copies[-2:]))
        for book in self.books.values() if self.witness else ():
            witness.note_rollback(book, witnessed_head(self.witness, book.tenant))

    def _restore(self):
        with self._going_back("restores"):
            deedlog.restore(self.rng.choice(self._backups()[-2:]), self.site.location, replace=True)
        for book in self.books.values():
            book.unnoticed_epoch = None
            retention.check_inherited(book)

    @contextmanager
    def _going_back(self, how):
        with self.lock:
            self.site.let_go()
            yield
            self._rewinds += 1
            self.counts[how] += 1
            for book in self.books.values():
                book.log.go_back_to(book.log.shared_with(self.site.read(book.tenant)[1]))
                book.note_rewind()
                self.look(book)

    def _check_at_rest(self):
        for process in self.processes:
            process.check_output()
        for book in self.books.values():
            with self.lock, deedlog.open(self.site.location, book.tenant) as mem:
                with suppress(deedlog.ErasureUnfinished):
                    mem.finish_erasures()
                self.look(book)
                witness.check_noticed(book)
                retention.check_inherited(book)
                promises.check_files(self, book)
                for name, data in self.site.contents(book.tenant):
                    promises.check_isolation(book, name, data)
                promises.check_counts(book, {each.id: each.messages for each in mem.conversations() if each.messages})
                stored, rebuilt = mem.digests(), {each.view: each.digest for each in mem.rebuild()}
                require(stored == rebuilt, 3, "The stored views differ from those that are folded anew.")
                excused = ("archive", "erasure") if book.has_flawed_archive() else ()
                problems = [each for each in mem.verify(archives=True).problems if each.kind not in excused]
                require(not problems, 2, f"At rest, verify finds {problems}.")
                self._check_report(book, mem)

    def _check_report(self, book, mem):
        """Without the provider, whose answers would need the lock that is held here."""
        head, report = len(book.log.rows), mem.reconcile(grace=timedelta(0))
        self.look(book)
        require(len(book.log.rows) == head, 5, "Reconciling without repair wrote to the log.")
        doubts = effects.in_doubt(book.log)
        require(not (report.ok and doubts), 9, f"The report passes with {list(doubts)} in doubt.")
        workflows.check_told(book, self.world.deeds, {finding.key for finding in report.findings})

    def _finish(self):
        """With the faults over, people give every answer that is wanted, and the workers are given time."""
        self.world.fault_share, until = 0, time.monotonic() + _TIME_TO_FINISH_S

        def is_open(book):
            with self.lock:
                self.look(book)
                return workflows.open_sales(book) or self.world.messages[book.tenant]

        def answer(person):
            while is_open(person.book) and time.monotonic() < until and not self.violation:
                person.act("unpause")
                person.act("vote", verdict="yes")
                person.act("settle")
                time.sleep(_TICK_S)

        self._supervise(answer, lambda: None, people=1)
        self._stop_processes()
        self._check_at_rest()
        for book in self.books.values():
            workflows.check_finished(book, self.world.deeds)
            require(not self.world.messages[book.tenant], 10, "The agent has not answered every message.")
