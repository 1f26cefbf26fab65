"""The input of a drill: a workflow with its outside systems, and the trials to put the workflow through."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from msgspec import Struct

from deedlog.events.codec import Event
from deedlog.events.provider import Provider, Receipt
from deedlog.projections.effect_state import Approval
from deedlog.projections.projection import View
from deedlog.reconciler.mirror import Mirror

CASES = {
    "A": "after the message is stored",
    "B": "while approval is awaited",
    "C": "after approval, before the provider",
    "D": "after the provider, before the commit",
    "E": "after that commit",
    "F": "a backup restored",
}


class Boundary(Struct, frozen=True):
    """A place where a worker can be killed: one side of a commit or of an effect's call.

    `number` counts the boundaries with the same `what`, over all the starts of a trial.
    """

    side: Literal["before", "after"]
    what: str
    number: int = 1

    def __str__(self) -> str:
        return f"{self.side} {self.what}{f' #{self.number}' * (self.number > 1)}"


class Trial(Struct, frozen=True, kw_only=True):
    """One run of the workflow from clean state, with the failures to inject.

    The worker is killed at `kill`. If `backup` is set, a backup is taken at that boundary and restored after the kill.
    With `rolls_forward`, the log is relayed to a scratch topic before it is lost, and the restore goes on from there.
    With `puts_back`, a copy of the store's folder is put back instead of the backup. `revokes` revokes the unused
    approvals before the restore, `forgets` erases the users at the end, and `reads_files` opens the store's files at
    each boundary. Only the scenario's fixture reads `conditions`.
    """

    case: str
    name: str
    kill: Boundary | None = None
    backup: Boundary | None = None
    backfills_first: bool = True
    rolls_forward: bool = False
    puts_back: bool = False
    revokes: bool = False
    forgets: bool = False
    reads_files: bool = False
    has_witness: bool = False
    workers: int = 1
    decides_twice: bool = False
    conditions: frozenset[str] = frozenset()


class ApplicationDatabase(Protocol):
    """The application's own database, which is backed up and restored along with the log."""

    def save(self) -> str: ...

    def rewind(self, restore_point: str) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """A workflow, the outside systems that it uses, and the checks of its outcome.

    The workflow is any function of an open memory, so one that drives a framework needs nothing more. `records`,
    `requests` and `attempts` read the providers' own records, which say more than `lookup` and `listing`. `trace`
    counts the things that a clean run must have exactly one of. `missed` names the trial's conditions that never came
    about.
    """

    workflow: Callable[[Any], object]
    providers: Sequence[Provider]
    mirrors: Sequence[Mirror] = ()
    views: Sequence[View] = ()
    mocks: Sequence[object] = ()
    approve: Callable[[Approval], object] = lambda _: True
    expect: Callable[[], object] | None = None
    records: Callable[[], dict[str, list[Receipt]]] | None = None
    requests: Callable[[], list[Any]] | None = None
    attempts: Callable[[], int] | None = None
    trace: Callable[[list[Event]], dict[str, int]] | None = None
    missed: Callable[[], list[str]] = list
    database: ApplicationDatabase | None = None


# Sets up clean outside systems for one trial, in that trial's own process and scratch folder.
Fixture = Callable[[Trial, Path], AbstractContextManager[Scenario]]
