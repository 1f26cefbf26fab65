"""A user's current facts as Markdown: MEMORY.md, and a note for each day on which some became true."""

import os
import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from deedlog.events.errors import InvalidInput, StoreError
from deedlog.events.messages import well_formed
from deedlog.projections.fact_state import Fact, comparable_text
from deedlog.storage.files import atomic_file, make_folder

_MARK = "<!-- Written by deedlog. The next export replaces this file. -->"
_SECTIONS = {"fact": "Facts", "preference": "Preferences", "ruled_out": "Ruled out"}
_DAILY = "memory/[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9].md"
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def render(facts: list[Fact]) -> dict[str, str]:
    """The text of each note, by its relative path."""
    lines = []
    for kind, title in _SECTIONS.items():
        chosen = [fact for fact in facts if fact.kind == kind]
        chosen.sort(key=lambda fact: (-fact.importance, comparable_text(fact.topic or ""), fact.seq))
        lines += ["", f"## {title}", "", *map(_item, chosen)] if chosen else []
    files = {"MEMORY.md": _page("Memory", lines or ["", "Nothing is known."])}
    for day, of_day in groupby(sorted(facts, key=lambda fact: fact.since), lambda fact: fact.since.date()):
        files[f"memory/{day}.md"] = _page(str(day), ["", *(_item(fact, with_kind=True) for fact in of_day)])
    return files


def write(folder: Path, files: dict[str, str]) -> list[Path]:
    """Write the notes, and remove outdated ones. Only files that an export wrote are replaced or removed."""
    paths = {folder / name: text for name, text in files.items()}
    try:
        if foreign := next((path for path in paths if os.path.lexists(path) and not _is_ours(path)), None):
            raise InvalidInput(f"{foreign} was not written by deedlog. Nothing was written; choose another folder.")
        for path, text in paths.items():
            make_folder(path.parent)
            with atomic_file(path) as file:
                file.write(text.encode())
        for path in folder.glob(_DAILY):
            if path not in paths and _is_ours(path):
                path.unlink()
    except (OSError, ValueError) as error:
        if isinstance(error, InvalidInput):
            raise
        raise StoreError(f"The notes could not all be written to {folder} ({error}).") from error
    return list(paths)


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MARK)) == _MARK.encode()


def _page(title: str, lines: Iterable[str]) -> str:
    return "\n".join((_MARK, "", f"# {title}", *lines, ""))


def _item(fact: Fact, *, with_kind: bool = False) -> str:
    details = [fact.kind.replace("_", " ")] if with_kind else [f"since {fact.since.date()}"]
    details += [f"until {fact.expires.date()}"] if fact.expires else []
    text = f"**{fact.topic}:** {fact.text}" if fact.topic else fact.text
    # Further lines are indented, so that a fact cannot pass for a section or for another fact.
    text = _CONTROLS.sub("\ufffd", "\n    ".join(well_formed(text).strip().splitlines()))
    return f"- {text} ({', '.join(details)}, event {fact.seq})"
