"""What the reviewer and the operator do between starts. All of it goes into the evidence."""

from deedlog.events.callbacks import resolve
from deedlog.events.errors import InvalidInput
from deedlog.memory.memory import Memory
from deedlog.projections.effect_state import IN_DOUBT
from deedlog.testing import world
from deedlog.testing.evidence import Decision, Evidence
from deedlog.testing.plan import Scenario
from deedlog.testing.site import Site


def review(mem: Memory, scenario: Scenario, evidence: Evidence) -> bool:
    """Whether anything was waiting."""
    waiting = mem.approvals()
    for approval in waiting:
        if not isinstance(is_granted := resolve(scenario.approve(approval)), bool):
            raise InvalidInput(f"approve must give True or False, not {is_granted!r:.60}.")
        for _ in range(1 + evidence.trial.decides_twice):
            (mem.approve if is_granted else mem.deny)(approval.id, by="drill-reviewer")
        evidence.decisions.append(Decision(approval, is_granted))
    return bool(waiting)


def settle_doubts(mem: Memory, scenario: Scenario, site: Site, evidence: Evidence) -> bool:
    """Where deedlog cannot ask the provider, a person looks in its books. Whether there was anything to settle."""
    doubtful = mem.effects((*IN_DOUBT, "held"))
    books = world.receipts(scenario, site, [effect.key for effect in doubtful])
    for effect in doubtful:
        if effect.provider in books:
            results = [each.result for each in books[effect.provider] if each.key == effect.key]
        else:
            results = [call.result for call in evidence.calls if call.key == effect.key and call.took_effect]
        mem.settle(
            effect.key,
            performed=bool(results),
            result=results[0] if results else None,
            attempt=effect.attempts[-1].number if effect.attempts else None,
            by="drill-operator",
            reason=f"Looked it up at {effect.provider}.",
        )
        evidence.operator.append(f"{effect.key} was {effect.status}; settled as {'not ' * (not results)}performed")
    return bool(doubtful)
