from collections.abc import Callable, Iterable
from datetime import datetime

from deedlog.events.clock import to_us
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import DEFAULT_TENANT
from deedlog.memory.memory import Memory
from deedlog.memory.parts import Parts
from deedlog.projections.custom import View, projection_of
from deedlog.projections.projection import Projection
from deedlog.replay.reader import Reader
from deedlog.replay.views import BUILT_IN
from deedlog.stores import opening
from deedlog.stores.opening import Location
from deedlog.stores.store import Mode
from deedlog.writer.writer import Writer


def open(
    store: Location,
    tenant: str = DEFAULT_TENANT,
    *,
    views: Iterable[View] = (),
    read_only: bool = False,
    create: bool = True,
    clock: Callable[[], datetime] | None = None,
) -> Memory:
    """Open one tenant of a store: a folder, ":memory:" or a postgresql:// URL.

    What is missing is created, unless `read_only` is set or `create` is not.
    """
    projections = _projections(views)
    mode: Mode = "read" if read_only else "create" if create else "write"
    opened = opening.open_store(store, tenant, mode, None if clock is None else lambda: to_us(clock()))
    return Memory(Parts(opened, Reader(opened.log), None if read_only else Writer(opened.log), projections))


def tenants(store: Location) -> list[str]:
    """The tenants that a store holds."""
    return opening.tenants(store)


def _projections(views: Iterable[View]) -> list[Projection]:
    projections = list(BUILT_IN)
    for view in views:
        if not isinstance(view, View):
            raise InvalidInput(f"views takes deedlog.View objects, not {type(view).__name__}.")
        if any(view.name in (each.name, *(table.name for table in each.tables)) for each in projections):
            raise InvalidInput(f"The name {view.name!r} is taken. Give the view another.")
        projections.append(projection_of(view))
    return projections
