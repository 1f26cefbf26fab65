"""What a seed turns on. Each leaves much out, so that what is left meets often enough to go wrong."""

import random
from dataclasses import dataclass, replace

from tests.simulation.operations import OPERATIONS
from tests.simulation.world.faults import PORTS

# Two of the names differ only by case, and '_' is a wildcard in SQL.
_TENANTS = ("default", "a_b", "A_B")
# The themes of a seed, and how much conversation goes with them.
_MIXES = (
    ({"effects"}, 0.1),
    ({"effects"}, 0.1),
    ({"effects", "recovery"}, 0.1),
    ({"effects", "recovery"}, 0.1),
    ({"custody"}, 0.6),
    ({"custody"}, 0.6),
    ({"custody", "recovery"}, 0.5),
    ({"custody", "reading"}, 0.7),
    ({"reading", "recovery"}, 0.7),
    ({"effects", "custody", "recovery", "reading"}, 0.7),
)
# Of every 20 seeds, two are about the worker instead, and one about saved state.
_OTHER_MIXES = {11: ({"workflows"}, 0), 13: ({"workflows", "recovery"}, 0), 14: ({"states", "recovery"}, 0.1)}
# Sequences that chance alone seldom makes, each with the traits that it needs. Every 20th seed begins with one.
# What follows a colon is the choice that the operation would otherwise make at random.
_OPENINGS = (
    ("call decide:approve backup decide:revoke restore call", {"needs_approval": True}),
    ("call decide:approve roll_back decide:revoke roll_back call", {"needs_approval": True}),
    ("append roll_back call roll_back new_host call", {"needs_approval": False, "has_lookup": True}),
    ("append purge outage:archive verify", {}),
)


@dataclass(frozen=True)
class Plan:
    steps: int
    workers: int
    tenants: tuple[str, ...]
    weights: dict[str, float]
    port_weights: dict[str, float]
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
    opening: tuple[str, ...] = ()


def plan_of(seed: int, *, is_folder: bool = True) -> Plan:
    rng = random.Random(f"plan {seed}")

    def chance(share):
        return rng.random() < share

    themes, talk = rng.choice(_MIXES)
    themes, talk = _OTHER_MIXES.get(seed % 20, (themes, talk))
    shares = dict.fromkeys(themes, 1) | {"talk": talk, "world": 1 if "effects" in themes else 0.6}
    weights = {}
    for name, each in sorted(OPERATIONS.items()):
        # A generator for each, so that a new operation leaves the others of every seed as they were.
        own = random.Random(f"{name} {seed}")
        if each.theme in shares and (each.is_staple or own.random() < 0.7) and (is_folder or not each.needs_folder):
            weights[name] = each.weight * shares[each.theme] * own.choice((0.5, 1, 1, 2))
    plan = Plan(
        steps=120 if seed % 200 == 199 else rng.choice((12, 12, 16, 16, 20, 32)),
        workers=rng.choice((2, 3, 3, 4)),
        tenants=tuple(rng.sample(_TENANTS, rng.choice((1, 1, 1, 1, 1, 2, 2, 3)))),
        weights=weights,
        port_weights={port: random.Random(f"{port} {seed}").choice((0, 0.5, 1, 1, 4)) for port in PORTS},
        fault_share=rng.choice((0, 0.2, 0.3, 0.4, 0.6)),
        interleaved_share=rng.choice((0, 0.15, 0.3, 0.5)),
        has_witness=chance(0.4),
        has_own_disk=chance(0.12) and is_folder,
        has_own_view=chance(0.3),
        has_embedder=chance(0.4),
        is_clock_frozen=chance(0.2),
        has_lookup=chance(0.45),
        has_listing=chance(0.7),
        honours_keys=chance(0.35),
        lags=chance(0.5),
        needs_approval=chance(0.4),
        approvals_expire=chance(0.5),
        wait_s=rng.choice((0, 0, 2, 40)),
    )
    if "workflows" in themes:
        # A sale takes many steps, and its checkers go by the events' own times.
        plan = replace(
            plan, steps=plan.steps * 3, weights={k: v for k, v in weights.items() if v and k != "jump_clock"}
        )
    if seed % 20 != 17 or not is_folder:
        return plan
    steps, traits = _OPENINGS[seed // 20 % len(_OPENINGS)]
    added = {name: OPERATIONS[name].weight for name in (step.partition(":")[0] for step in steps.split())}
    return replace(plan, opening=tuple(steps.split()), weights=added | weights, **traits)
