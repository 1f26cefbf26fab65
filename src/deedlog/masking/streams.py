"""Masking a reply that is saved piece by piece."""

from deedlog.masking.commands import CUE
from deedlog.masking.introduced import REACH, WORD
from deedlog.masking.masker import MOST_ROUNDS, Masker
from deedlog.masking.spans import Span, blanked, lowered, replaced

TAIL_CHARS = 2 * REACH

_NAME_CHARS = 32


class StreamMasker:
    """It has no state: what it needs of the past is the end of the saved text."""

    def __init__(self, masker: Masker) -> None:
        self._finder = masker.finder

    def feed(self, already_saved_tail: str, unsaved: str, final: bool) -> tuple[str, int, list[str]]:
        """The text to save now, how many characters of `unsaved` it stands for, and the kinds masked in it.

        The tail is what earlier calls gave to be saved: all of it, or at least its last `TAIL_CHARS` characters.
        A public beginning such as "sk-" may be saved before it is known that a secret follows.
        """
        if self._finder is None or not unsaved:
            return unsaved, len(unsaved), []
        tail = already_saved_tail[-TAIL_CHARS:]
        text, saved = tail + unsaved, len(tail)
        spans, cut = self._finder.find(text)
        spans = [span for span in spans if span.end > saved]
        if final:
            cut = len(text)
        else:
            if self._finder.has_other_rules:
                cut = min(cut, text.rfind("\n") + 1)  # There is no asking them what might still match.
            cut = max(saved, _before_live_secrets(text, spans, cut))
        piece, kinds = text[saved:cut], set[str]()
        spans = [span for span in spans if span.end <= cut]
        for _ in range(MOST_ROUNDS):
            if not spans:
                break
            kinds.update(span.kind for span in spans)
            piece = replaced(piece, (Span(max(start - saved, 0), end - saved, kind) for start, end, kind in spans))
            spans = [span for span in self._finder.find(tail + piece)[0] if span.end > saved]
        return piece, cut - saved, sorted(kinds)


def _before_live_secrets(text: str, spans: list[Span], cut: int) -> int:
    """The next call sees only the mask, so a secret waits while its own text could introduce another."""
    low = lowered(blanked(text)) if spans else ""
    for start, end, _ in reversed(spans):
        if start >= cut:
            continue
        if end + REACH <= cut:
            break
        is_close = cut - end < _NAME_CHARS and "\n" not in text[end:cut]
        is_in_word = not any(map(str.isspace, text[end:cut]))
        if is_close or is_in_word or _lead_ins(low, start, end) or _lead_ins(low, max(0, start - REACH), start) > 1:
            cut = start
    return cut


def _lead_ins(low: str, start: int, end: int) -> int:
    """How many could begin in this stretch."""
    return len(WORD().findall(low, start, end)) + len(CUE().findall(low, start, end))
