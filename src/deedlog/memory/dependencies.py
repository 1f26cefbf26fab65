"""Everything outside the store that a memory relies on. A probe only reads."""

from collections.abc import Iterator

from deedlog.events.errors import ArchiveError, InvalidInput, WitnessUnavailable
from deedlog.memory.parts import Parts
from deedlog.recall import status
from deedlog.recall.status import Dependency


def dependencies(parts: Parts, *, probe: bool) -> list[Dependency]:
    return [*_witness(parts, probe), *_archives(parts, probe), *status.dependencies(parts.recall.settings, probe=probe)]


def _witness(parts: Parts, probe: bool) -> Iterator[Dependency]:
    named = parts.vigil.named
    if (location := named.label if named else parts.vigil.recovery().witness_location) is None:
        return
    ok, detail = None, ""
    if probe and named is None:
        detail = "It was not named, so it was not probed."
    elif probe:
        try:
            parts.vigil.charter()
            ok = True
        except (WitnessUnavailable, InvalidInput) as error:
            ok, detail = False, str(error)
    yield Dependency(name="witness", location=location, ok=ok, detail=detail)


def _archives(parts: Parts, probe: bool) -> Iterator[Dependency]:
    copies = sorted(parts.ledger.read().custody.confirmed(), key=lambda copy: copy.seq)
    for number, (location, newest) in enumerate({copy.target: copy for copy in copies}.items(), 1):
        ok, detail = None, ""
        if probe:
            try:
                parts.shelves.check(newest, ())
                ok = True
            except ArchiveError as error:
                ok, detail = False, str(error)
        yield Dependency(name=f"archive {number}", location=location, ok=ok, detail=detail)
