"""Cuts a long text into passages. The index holds no text, so a search cuts the text again to show a passage."""

from collections.abc import Iterator

PROSE_CHARS = 700

# Where to cut, best first: at a paragraph, a line, a sentence, a JSON value, or a word.
_BREAKS = (("\n\n",), ("\n",), (". ", "? ", "! ", "\u3002"), ("},", "],"), (", ", '",', "; "), (" ", ",", "\t"))


def spans(text: str, size: int) -> Iterator[tuple[int, int]]:
    """The start and end of each passage. One has about `size` characters, and never more than twice as many."""
    start = 0
    while len(text) - start > size + size // 2:
        end = _break_in(text, start + size // 2, start + size + size // 4) or start + 2 * size
        yield start, min(end, len(text))
        start = end
    if start < len(text):
        yield start, len(text)


def _break_in(text: str, low: int, high: int) -> int | None:
    for marks in _BREAKS:
        if ends := [found + len(mark) for mark in marks if (found := text.rfind(mark, low, high)) >= 0]:
            return max(ends)
    return next((at for at in range(high, low, -1) if not (text[at - 1].isalnum() or text[at - 1] in "-_")), None)
