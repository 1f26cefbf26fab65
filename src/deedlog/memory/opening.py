import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import Any

from deedlog.archives.shelves import Shelves, TargetLocation
from deedlog.encryption import keys
from deedlog.encryption.seals import Sealer
from deedlog.events.clock import to_us
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import DEFAULT_TENANT, check_tenant
from deedlog.masking.masker import Masker
from deedlog.masking.policy import Action, Secrets
from deedlog.memory import watching, witnesses
from deedlog.memory.memory import Memory
from deedlog.memory.parts import Keeping, Parts
from deedlog.projections.custom import View, projection_of
from deedlog.projections.projection import Projection
from deedlog.recall.settings import Recall
from deedlog.recovery.default_witness import DefaultWitness
from deedlog.recovery.witness import Witness
from deedlog.replay.ledger import Ledger
from deedlog.replay.reader import Reader
from deedlog.replay.views import BUILT_IN
from deedlog.replay.whole_log import WholeLog
from deedlog.stores import opening
from deedlog.stores.opening import Location
from deedlog.stores.store import Mode, Store
from deedlog.writer.screening import Screen
from deedlog.writer.writer import Writer


def open(
    store: Location,
    tenant: str = DEFAULT_TENANT,
    *,
    views: Iterable[View] = (),
    read_only: bool = False,
    create: bool = True,
    clock: Callable[[], datetime] | None = None,
    witness: Location | None = None,
    archives: Iterable[TargetLocation] = (),
    secrets: Secrets | Action | None = None,
    recall: Recall | None = None,
) -> Memory:
    """Open one tenant of a store: a folder, ":memory:" or a postgresql:// URL.

    What is missing is created, unless `read_only` is set or `create` is not. `witness` is a file or another
    database; without it or DEEDLOG_WITNESS, one is kept in the user's state folder.
    `archives` names archives that have moved, and commands that may be run.
    `secrets` is the policy for credentials in content: by default DEEDLOG_SECRETS, or else "mask".
    """
    projections = projections_of(views)
    if not isinstance(recall, Recall | None):
        raise InvalidInput(f"recall takes a deedlog.Recall, not {type(recall).__name__}.")
    mode: Mode = "read" if read_only else "create" if create else "write"
    masker = Masker(_policy(secrets))
    keys.check_environment()
    watcher = witnesses.named(witness, check_tenant(tenant), store)
    with ExitStack() as on_failure:
        if watcher:
            on_failure.callback(watcher.close)
        opened = opening.open_store(store, tenant, mode, None if clock is None else lambda: to_us(clock()))
        on_failure.callback(opened.close)
        if default := witnesses.default_for(opened.address, tenant, opened.log.identity):
            on_failure.callback(default.close)
        parts = assemble(
            opened,
            may_write=not read_only,
            projections=projections,
            witness=watcher,
            default_witness=default,
            archives=archives,
            masker=masker,
            recall=recall,
        )
        if opened.address is not None:
            watching.start(parts)
        on_failure.pop_all()
    return Memory(parts)


def assemble(
    store: Store,
    *,
    may_write: bool,
    projections: Sequence[Projection] = BUILT_IN,
    witness: Witness | None = None,
    default_witness: DefaultWitness | None = None,
    archives: Iterable[TargetLocation] = (),
    masker: Masker | None = None,
    recall: Recall | None = None,
) -> Parts:
    named: list[TargetLocation] = [archives] if isinstance(archives, str | os.PathLike) else list(archives)
    named += [line for line in os.environ.get("DEEDLOG_ARCHIVES", "").splitlines() if line.strip()]
    keeping = Keeping(Ledger(store.log), Shelves(named), witness, default_witness, masker or Masker(Secrets()))
    log = WholeLog(store.log, keeping.ledger, keeping.shelves.fetch)
    sealer = None if keeping.masker.secrets.action == "destroy" else Sealer(store.keys, log.identity.log_id)
    return Parts(
        store,
        Reader(log, bare=store.log, unseal=sealer.unseal if sealer else None),
        Writer(log, Screen(keeping.masker, sealer, log.identity)) if may_write else None,
        projections,
        keeping,
        recall,
    )


def tenants(store: Location) -> list[str]:
    """The tenants that a store holds."""
    return opening.tenants(store)


def _policy(given: Secrets | Action | None) -> Secrets:
    chosen: Any = (os.environ.get("DEEDLOG_SECRETS") or "mask") if given is None else given
    return chosen if isinstance(chosen, Secrets) else Secrets(chosen)


def projections_of(views: Iterable[View]) -> list[Projection]:
    projections = list(BUILT_IN)
    for view in views:
        if not isinstance(view, View):
            raise InvalidInput(f"views takes deedlog.View objects, not {type(view).__name__}.")
        if any(view.name in (each.name, *(table.name for table in each.tables)) for each in projections):
            raise InvalidInput(f"The name {view.name!r} is taken. Give the view another.")
        projections.append(projection_of(view))
    return projections
