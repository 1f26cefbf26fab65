"""Runs trials, each in a process of its own, so that each begins with the caller's objects as they are now."""

import codecs
import pickle
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from deedlog.events.codec import BODY_TYPES
from deedlog.events.errors import BackupDamaged, CorruptLog, InvalidInput, NotAStore
from deedlog.events.values import describe
from deedlog.replay.stored_views import BUILT_IN
from deedlog.testing.processes import POLL_S, ChildProcess
from deedlog.testing.scenario import Fixture, Trial
from deedlog.testing.trial_environment import (
    TrialEnvironment,
)
from deedlog.testing.trial_record import TrialRecord
from deedlog.testing.trial_runner import TrialRunner

# A whole trial may take this many of one start's time limits. It also bounds a provider or mirror that hangs.
_TIMEOUTS_PER_TRIAL = 4
_LEAST_TRIAL_S = 20.0


@dataclass(frozen=True)
class TrialPool:
    """Runs trials in forked processes, `jobs` at a time. More than one needs a fixture whose trials share nothing."""

    fixture: Fixture
    postgres: str | None = None
    timeout_s: float = 30.0
    jobs: int = 1
    topic: str | None = None  # Scratch topics are named after this one.

    def run(
        self, trials: Sequence[Trial], keys: Sequence[str] = (), on_done: Callable[[], None] = lambda: None
    ) -> list[TrialRecord]:
        """A record for each trial, in order. No provider may have a receipt for `keys` when a trial begins."""
        _warm_up()
        done: dict[int, TrialRecord] = {}
        waiting, running = list(enumerate(trials)), dict[int, ChildProcess]()
        limit_s = max(self.timeout_s * _TIMEOUTS_PER_TRIAL, _LEAST_TRIAL_S)
        with tempfile.TemporaryDirectory(prefix="deedlog-drill-") as scratch:
            try:
                while waiting or running:
                    while waiting and len(running) < self.jobs:
                        number, trial = waiting.pop(0)
                        (folder := Path(scratch, str(number))).mkdir()
                        running[number] = ChildProcess(
                            partial(self._run_trial, trial, folder, keys), limit_s, leads_group=True
                        )
                    time.sleep(POLL_S)
                    for number in [number for number, child in running.items() if child.has_ended()]:
                        child = running.pop(number)
                        done[number] = _collect(trials[number], Path(scratch, str(number)), child, limit_s)
                        if done[number].has_hung or child.has_timed_out:
                            waiting.clear()  # The rest might each take as long.
                        on_done()
            finally:
                for child in running.values():
                    child.kill()
        skipped = "It was not run, because an earlier trial hung."
        return [done.get(number) or TrialRecord(trial=trial, aborted=skipped) for number, trial in enumerate(trials)]

    def _run_trial(self, trial: Trial, folder: Path, keys: Sequence[str]) -> None:
        env = TrialEnvironment(folder, self.postgres, has_witness=trial.has_witness, topic=self.topic)
        env.isolate()
        record = TrialRecord(trial=trial, tenant=env.tenant)
        try:
            with self.fixture(trial, folder) as scenario:
                env.views = scenario.views
                TrialRunner(scenario, env, record, self.timeout_s).run(keys)
        except (CorruptLog, NotAStore, BackupDamaged) as error:
            record.damage = record.aborted = describe(error)
        except InvalidInput as error:
            record.refusal = record.aborted = str(error)
        except Exception as error:
            record.aborted = f"The trial could not go on. {describe(error)}"
        (folder / "record").write_bytes(pickle.dumps(record))


def _warm_up() -> None:
    """Prepare codecs and decoders now. Otherwise each of some hundred forks would prepare them again."""
    codecs.lookup("idna")
    for kind in (*BODY_TYPES.values(), *(table.state_type for view in BUILT_IN for table in view.tables), TrialRecord):
        msgspec.json.Decoder(kind)


def _collect(trial: Trial, folder: Path, child: ChildProcess, limit_s: float) -> TrialRecord:
    if child.status == 0:
        record: TrialRecord = pickle.loads((folder / "record").read_bytes())
    elif child.has_timed_out:
        record = TrialRecord(trial=trial, aborted=f"The trial was stopped after {limit_s:g} s.")
    else:
        record = TrialRecord(trial=trial, aborted=f"The trial's process ended with status {child.status}.")
    shutil.rmtree(folder, ignore_errors=True)
    if record.refusal:
        raise InvalidInput(record.refusal)
    return record
