"""Finds a workflow's state boundaries in its clean run, and makes a trial of each."""

from collections.abc import Iterator

from deedlog.events import bodies
from deedlog.testing.evidence import Evidence, Mark
from deedlog.testing.plan import Boundary, Trial


def of(clean: Evidence) -> list[Mark]:
    """Both sides of every call, and of every commit that wrote something."""
    idle = {
        (mark.boundary.what, mark.boundary.number)
        for mark in clean.marks
        if mark.boundary.side == "after" and mark.types and not mark.took_effect
    }
    return [mark for mark in clean.marks if (mark.boundary.what, mark.boundary.number) not in idle]


def following(clean: Evidence, boundary: Boundary) -> Boundary | None:
    found = [mark.boundary for mark in of(clean)]
    return next(iter(found[found.index(boundary) + 1 :]), None) if boundary in found else None


def trials(clean: Evidence) -> Iterator[Trial]:
    marks = of(clean)
    for case, mark in zip(_cases(marks), marks, strict=True):
        yield Trial(case=case, name=f"killed {mark.boundary}", kill=mark.boundary)
    # A backup from before a commit holds the same log as one from after the commit before it.
    for mark in marks[:-1]:
        is_after_decision = mark.boundary.side == "before" and bodies.AttemptStarted.TYPE in mark.types
        if mark.position or is_after_decision:
            yield Trial(case="F", name=f"backup from {mark.boundary}", backup=mark.boundary, kill=marks[-1].boundary)


def _cases(marks: list[Mark]) -> Iterator[str]:
    at_rest = "A"
    for mark in marks:
        is_after = mark.boundary.side == "after"
        if mark.provider:
            at_rest = "E" if is_after else at_rest
            yield "D" if is_after else "C"
        elif bodies.AttemptStarted.TYPE in mark.types:
            yield "C"
        elif any(kind.startswith("attempt.") for kind in mark.types):
            yield "E" if is_after else "D"
        elif is_after and bodies.ApprovalRequested.TYPE in mark.types:
            yield "B"
        else:
            yield at_rest
