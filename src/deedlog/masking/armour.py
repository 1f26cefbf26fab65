"""Blocks between BEGIN and END lines: private keys are masked, and PGP messages are left whole."""

from collections.abc import Iterator

from deedlog.masking.spans import UNDECIDED, Span, lazy

_BEGIN = lazy(r"----[- ]BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?[- ]----")
# Between two lines of a key there may be escapes, string syntax, comment marks or a listing's line numbers.
_GAP = r"(?:[\s\"',>#|\N{RIGHTWARDS ARROW}]|\\{1,4}[nr\"]|\+(?=\s)|\d{1,6}[\t:|\N{RIGHTWARDS ARROW}]){0,64}+"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\/)"
_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}+"
_LINES = lazy(rf"(?:{_GAP}{_HEADER}){{0,4}}+(?:{_GAP}{_BASE64}{{16,}}+)++")
_END = lazy(rf"(?:{_GAP}{_BASE64}{{1,15}}+){{0,2}}+{_GAP}----[- ]END [A-Z0-9 ]{{0,48}}----+")
_CUT_LINE = lazy(rf"(?:\r?\n|\\{{1,4}}n){_BASE64}{{1,15}}+(?![^\r\n\\\".])")
# As long as the rest of the text looks like this, more of the key may follow.
_MAY_GO_ON = lazy(
    rf"(?:{_GAP}{_HEADER}){{0,4}}+(?:{_GAP}{_BASE64}{{1,15}}+){{0,2}}+{_GAP}(?:\S{{0,16}}|-{{4,5}}[A-Z0-9 -]{{0,60}})\Z"
)

_PGP = lazy(r"-----(BEGIN|END) PGP (?:SIGNED )?(?:MESSAGE|SIGNATURE)-----")


def find(text: str) -> Iterator[Span]:
    if "PRIVATE KEY" not in text:
        return
    for begin in _BEGIN().finditer(text):
        lines = _LINES().match(text, begin.end())
        position = (lines or begin).end()
        end = _END().match(text, position)
        if not end and _MAY_GO_ON().match(text, position):
            yield Span(begin.start(), len(text), UNDECIDED)
        if lines:
            yield Span(begin.start(), (end or _CUT_LINE().match(text, position) or lines).end(), "private-key")


def pgp_messages(text: str) -> list[tuple[int, int]]:
    found, start = [], None
    for line in _PGP().finditer(text):
        if line[1] == "BEGIN":
            start = line.start() if start is None else start
        elif start is not None:
            found.append((start, line.end()))
            start = None
    return found
