"""Which of a list's messages it had before. Those without ids are told apart only by where they stand."""

from collections import Counter
from collections.abc import Callable, Sequence


def kept(
    digests: Sequence[bytes | None], before: Sequence[int], known: Callable[[bytes], list[int]]
) -> dict[int, int] | None:
    """Their numbers, by position. None if counting equal messages from the first one finds all of `before`."""
    if _has_run(_counted(digests, known), list(before)):
        return None
    places = {number: place for place, number in enumerate(before)}
    found: dict[int, int] = {}
    start = 0
    for position, digest in enumerate(digests):
        later = (places[number] for number in known(digest or b"") if places.get(number, -1) >= start)
        if (place := min(later, default=None)) is not None:
            found[position], start = before[place], place + 1
    return found


def _counted(digests: Sequence[bytes | None], known: Callable[[bytes], list[int]]) -> list[int]:
    seen, numbers = Counter[bytes](), []
    for digest in filter(None, digests):
        numbers += known(digest)[seen[digest] : seen[digest] + 1]
        seen[digest] += 1
    return numbers


def _has_run(numbers: list[int], run: list[int]) -> bool:
    return run[0] in numbers and numbers[numbers.index(run[0]) :][: len(run)] == run
