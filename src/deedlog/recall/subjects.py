"""Knows which words are about the same narrow subject, such as "phone", "iPhone" and "Pixel". It is English only.

The index marks the subjects of each message, so raise its LAYOUT when `subjects.txt` changes.
"""

from functools import cache
from importlib.resources import files

from deedlog.recall.terms import stem

_START = 3


def subjects_of(word: str) -> frozenset[int]:
    """The subjects that a stem belongs to or names."""
    return _by_stem(word[:_START])[0].get(word, frozenset()) if word[:_START] in _by_start() else frozenset()


def subjects_named_by(word: str) -> frozenset[int]:
    """The subjects that a question with this stem may be asking about."""
    return _by_stem(word[:_START])[1].get(word, frozenset()) if word[:_START] in _by_start() else frozenset()


def subject_term(subject: int) -> str:
    return f" subject {subject}"


@cache
def _by_start() -> dict[str, list[tuple[str, int, bool]]]:
    """Each word, its line, and whether it names that. Stemming all of them at once would slow a program's start."""
    found: dict[str, list[tuple[str, int, bool]]] = {}
    for number, line in enumerate(files(__package__).joinpath("subjects.txt").read_text("ascii").splitlines()):
        names, _, members = line.partition("#")[0].partition(":")
        for words, is_name in ((names, True), (members, False)):
            for word in words.split():
                found.setdefault((word if len(word) > _START else stem(word))[:_START], []).append(
                    (word, number, is_name)
                )
    return found


@cache
def _by_stem(start: str) -> tuple[dict[str, frozenset[int]], dict[str, frozenset[int]]]:
    found = dict[str, frozenset[int]](), dict[str, frozenset[int]]()
    for word, number, is_name in _by_start()[start]:
        for table in found[: 1 + is_name]:
            table[stem(word)] = table.get(stem(word), frozenset()) | {number}
    return found
