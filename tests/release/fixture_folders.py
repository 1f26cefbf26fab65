"""Finding and loading the fixtures. Each is a folder `format_N/KIND`, which `fixture_writer` made."""

import shutil
from pathlib import Path

import psycopg
import pytest

HERE = Path(__file__).parent


def folders(formats="*", kinds=("sqlite", "postgres")):
    """Parameters for the fixture `old`. `formats` is a glob."""
    return [
        pytest.param(each / kind, id=f"{each.name}-{kind}", marks=[pytest.mark.postgres] * (kind == "postgres"))
        for each in sorted(HERE.glob(f"format_{formats}"))
        for kind in kinds
    ]


def only(formats="*", **kinds):
    return pytest.mark.parametrize("old", folders(formats, **kinds), indirect=True)


def load_store(folder, place):
    """Make the place hold the folder's store, as if it had always been there."""
    place.wipe()
    if folder.name == "sqlite":
        shutil.copytree(folder / "store", place.location)
        return
    with psycopg.connect(place.location, autocommit=True) as connection:
        connection.execute((folder / "store.sql").read_text())
        # Or the dump would count as a rollback.
        connection.execute("DELETE FROM deedlog.guards WHERE guard LIKE 'instance:%'")
