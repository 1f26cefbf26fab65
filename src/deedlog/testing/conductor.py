"""Takes one trial to its end: starts the workflow again and again, as a supervisor and its people would."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

import deedlog
from deedlog.events.errors import InvalidInput
from deedlog.recovery import backups
from deedlog.relay import Topic, provisioning, publish
from deedlog.relay.topic import address_of
from deedlog.testing import mishaps, people, world
from deedlog.testing.evidence import Ending, Evidence, Restore
from deedlog.testing.plan import Scenario
from deedlog.testing.site import Site
from deedlog.testing.worker import Worker

MOST_STARTS = 100
_MOST_ERRORS = 3
_RESTART = timedelta(seconds=1)
# With no hint from deedlog: past a default lease, and then past a long one.
_WAITS = (timedelta(seconds=61), timedelta(hours=1))
_ENDS = ("returned", "denied")


class TrialRunner:
    def __init__(self, scenario: Scenario, site: Site, evidence: Evidence, timeout_s: float) -> None:
        self._scenario, self._site, self._evidence, self._timeout_s = scenario, site, evidence, timeout_s
        self._trial = evidence.trial
        self._errors = self._waits = 0

    def conduct(self) -> None:
        while len(self._evidence.starts) < MOST_STARTS:
            ending = self._start()
            self._site.now += _RESTART
            if not self._respond(ending):
                return
        self._evidence.aborted = f"The workflow had not finished after {MOST_STARTS} starts."

    def _start(self) -> Ending:
        evidence, site = self._evidence, self._site
        # The kill needs a single worker to be sure of its place. It is the recovery that several race for.
        count, first = self._trial.workers if evidence.was_killed else 1, len(evidence.starts)
        workers = [
            Worker(self._scenario, site, self._trial, evidence.marks, site.folder / f"start-{number}", self._timeout_s)
            for number in range(first, first + count)
        ]
        starts = sorted((worker.wait() for worker in workers), key=lambda start: _gravity(start.ending))
        evidence.starts += starts
        self._check_world_survived(starts[-1].ending)
        return starts[-1].ending

    def _respond(self, ending: Ending) -> bool:
        """Whether to start it again."""
        match ending.outcome:
            case "unusable":
                raise InvalidInput(ending.detail)
            case "hung" | "died":
                return False
            case "killed":
                return self._trial.backup is None or self._restore()
        with self._site.open() as mem:
            if people.review(mem, self._scenario, self._evidence):
                self._errors = self._waits = 0
                return True
            if ending.outcome in _ENDS:
                # A workflow may catch OutcomeUnknown and return, to be called again later.
                if not mem.effects(("started", "unknown", "held")):
                    return False
            elif ending.outcome != "must_wait":
                self._errors += 1
                return self._errors < _MOST_ERRORS
            if self._waits < len(_WAITS):
                settle = max((each.settle for each in self._scenario.providers), default=timedelta(0))
                self._site.now += timedelta(seconds=ending.wait_s or 0) or max(_WAITS[self._waits], settle)
                self._waits += 1
                return True
            self._errors, self._waits = self._errors + 1, 0
            return self._errors < _MOST_ERRORS and people.settle_doubts(mem, self._scenario, self._site, self._evidence)

    def _restore(self) -> bool:
        site, scenario = self._site, self._scenario
        if not site.backup.exists():
            self._evidence.aborted = f"No backup was taken, since the workflow never came {self._trial.backup}."
            return False
        with site.open() as mem:
            if self._trial.revokes:
                mishaps.revoke_approvals(mem, self._evidence)
            head, approved = mem.head, {each.key: each.decided_seq or 0 for each in mem.approvals("granted")}
            link = mem._runtime.reader.head().link.hex()
        self._evidence.restore = restore = Restore(
            artifacts=sorted(path.name for path in site.backup.iterdir()),
            backup=backups.verify_backup(site.backup),
            head_before=head,
            link_before=link,
            approved_before=approved,
            procedure=["back up the live store", "kill the worker", "verify the backup"],
        )
        if not restore.backup.ok:
            return False
        if self._trial.puts_back:
            mishaps.put_copy_back(site)
            restore.procedure.append("put a copy of the folder back instead, behind deedlog's back")
        else:
            self._restore_backup(restore)
        if scenario.database and (point := restore.backup.tenants[site.tenant][-1].restore_point):
            scenario.database.rewind(point)
            restore.procedure.append("put the application's database back to its restore point")
        if self._trial.backfills_first:
            with site.open() as mem:  # What `backfill` does, but on the test clock.
                mem.rebuild()
                restore.backfill = mem.reconcile(*scenario.providers, *scenario.mirrors, repair=True)
            restore.procedure.append("rebuild the views, and reconcile with repair")
        restore.procedure.append("start the workflow again")
        return True

    def _restore_backup(self, restore: Restore) -> None:
        site = self._site
        with _relayed(site) if self._trial.rolls_forward else nullcontext() as topic:
            (restore.restored,) = deedlog.restore(
                site.backup, site.store, site.tenant, topic=topic, replace=True, witness=site.witness, clock=site.clock
            )
        if restore.restored.replaced is not None:
            restore.replaced = backups.verify_backup(restore.restored.replaced)
        restore.procedure += ["let the relay catch up"] * bool(topic)
        restore.procedure.append("restore it over the store" + ", and roll forward from the topic" * bool(topic))

    def _check_world_survived(self, ending: Ending) -> None:
        """A mock that forgets with each process would hide every duplicate."""
        if (inside := ending.world) is None:
            return
        keys = [receipt.key for found in inside.receipts.values() for receipt in found]
        records = {name for values in inside.mirrors.values() for name in values}
        outside = world.read(self._scenario, self._site, keys, records)
        lost = [repr(name) for name, found in inside.receipts.items() if len(outside.receipts[name]) < len(found)]
        lost += [repr(name) for name, values in inside.mirrors.items() if outside.mirrors[name] != values]
        if ending.is_as_expected and world.unmet(self._scenario):
            lost = lost or ["what expect= reads"]
        if lost:
            raise InvalidInput(
                f"What the workflow did to {' and '.join(lost)} was lost with its process, so a kill would "
                "prove nothing. Name the objects that hold the state in mocks=[...], or keep it in a file or a server."
            )


@contextmanager
def _relayed(site: Site) -> Iterator[Topic]:
    topic = Topic(site.topic or "", partitions=1)
    try:
        publish(site.store, topic, site.tenant, once=True)
        yield topic
    finally:
        provisioning.delete(address_of(topic))


def _gravity(ending: Ending) -> int:
    return 0 if ending.outcome in _ENDS else 2 if ending.outcome in ("hung", "died", "unusable") else 1
