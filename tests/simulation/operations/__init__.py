from tests.simulation.operations import (
    conversations,
    effects,
    reading,
    recovery,
    retention,
    states,
    tampering,
    workflows,
    world,
)
from tests.simulation.operations.operation import OPERATIONS

__all__ = [
    "OPERATIONS",
    "conversations",
    "effects",
    "reading",
    "recovery",
    "retention",
    "states",
    "tampering",
    "workflows",
    "world",
]
