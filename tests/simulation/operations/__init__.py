from tests.simulation.operations import custody, effects, reading, recovery, talk, tampering, world
from tests.simulation.operations.operation import OPERATIONS

__all__ = ["OPERATIONS", "custody", "effects", "reading", "recovery", "talk", "tampering", "world"]
