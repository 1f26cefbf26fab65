"""What a seed turns on. Each leaves much out, so that what is left meets often enough to go wrong."""

import random
from dataclasses import dataclass

from tests.simulation.operations import OPERATIONS
from tests.simulation.world.faults import PORTS

# Two of the names differ only by case, and '_' is a wildcard in SQL.
_TENANTS = ("default", "a_b", "A_B")
_THEMES = ("effects", "custody", "recovery", "reading")


@dataclass(frozen=True)
class Plan:
    steps: int
    workers: int
    tenants: tuple[str, ...]
    weights: dict[str, float]
    faulty_ports: frozenset[str]
    fault_share: float
    interleaved_share: float
    has_witness: bool
    has_own_disk: bool
    has_own_view: bool
    has_embedder: bool
    is_clock_frozen: bool
    has_lookup: bool
    has_listing: bool
    honours_keys: bool
    lags: bool
    needs_approval: bool
    approvals_expire: bool
    wait_s: int


def plan_of(seed: int, *, is_folder: bool = True) -> Plan:
    rng = random.Random(f"plan {seed}")

    def chance(share):
        return rng.random() < share

    themes = {"talk", "world", rng.choice(_THEMES[:2]), *(theme for theme in _THEMES if chance(0.4))}
    weights = {}
    for name, each in sorted(OPERATIONS.items()):
        # A generator for each, so that a new operation leaves the others of every seed as they were.
        own = random.Random(f"{name} {seed}")
        if each.theme in themes and (each.is_staple or own.random() < 0.65) and (is_folder or not each.needs_folder):
            weights[name] = each.weight * own.choice((0.5, 1, 1, 2))
    return Plan(
        steps=120 if seed % 100 == 99 else rng.randint(16, 32),
        workers=rng.choice((2, 3, 3, 4)),
        tenants=tuple(rng.sample(_TENANTS, rng.choice((1, 1, 1, 2, 2, 3)))),
        weights=weights,
        faulty_ports=frozenset(port for port in PORTS if random.Random(f"{port} {seed}").random() < 0.7),
        fault_share=rng.choice((0, 0.15, 0.3, 0.3, 0.5)),
        interleaved_share=rng.choice((0, 0.15, 0.3, 0.5)),
        has_witness=chance(0.4),
        has_own_disk=chance(0.12) and is_folder,
        has_own_view=chance(0.3),
        has_embedder=chance(0.4),
        is_clock_frozen=chance(0.2),
        has_lookup=chance(0.5),
        has_listing=chance(0.7),
        honours_keys=chance(0.35),
        lags=chance(0.5),
        needs_approval=chance(0.4),
        approvals_expire=chance(0.4),
        wait_s=rng.choice((0, 0, 2, 40)),
    )
