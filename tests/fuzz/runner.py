import random
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.fuzz import archives, backups, importers, tokens
from tests.simulation.driver import FAST_FOLDER
from tests.simulation.world.clock import make_random_bytes_repeat

# Each takes a folder, and gives a function that tries one damaged input.
TARGETS = {
    each.__name__: each
    for each in (
        importers.importers,
        tokens.cursors,
        tokens.bundles,
        tokens.signed_heads,
        backups.manifests,
        backups.parts,
        archives.archive_objects,
        archives.archive_replies,
    )
}


@contextmanager
def prepared(name):
    with tempfile.TemporaryDirectory(dir=FAST_FOLDER) as folder, pytest.MonkeyPatch.context() as patch:
        make_random_bytes_repeat(patch, name)
        attempt = TARGETS[name](Path(folder))

        def try_case(case):
            try:
                return attempt(random.Random(f"{name} {case}"))
            except Exception as error:
                error.add_note(f"Replay it with: python -m tests.fuzz {name} --case {case}")
                raise

        yield try_case


def fuzz(name, cases):
    with prepared(name) as try_case:
        return Counter(map(try_case, cases))
