import re
from pathlib import Path

import pytest

from tests.release import surface

HERE = Path(__file__).parent
pytestmark = pytest.mark.slow  # Imports every framework.


@pytest.fixture(scope="module")
def today():
    return set(surface.lines(every_way=True))


@pytest.fixture(scope="module")
def pinned():
    return set((HERE / "surface.txt").read_text().splitlines())


def test_nothing_that_was_released_has_changed_or_gone(today, pinned):
    assert sorted(pinned - today) == []


def test_nothing_is_public_by_accident(today, pinned):
    new = sorted(line for line in today - pinned if not line.startswith("returned "))
    assert new == [], "If these are meant to be public for good, add them to surface.txt."


def test_every_module_that_exports_names_is_public():
    package = HERE.parents[1] / "src"
    files = [each for each in package.rglob("*.py") if re.search(r"^__all__ = ", each.read_text(), re.MULTILINE)]
    exporting = {".".join(each.relative_to(package).with_suffix("").parts).removesuffix(".__init__") for each in files}
    assert exporting - {"deedlog.cli"} == set(surface.MODULES)
