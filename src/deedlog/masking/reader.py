"""Reading the value that follows a lead-in: where it ends, and whether it is a secret."""

from collections.abc import Iterator

from deedlog.masking import looks, names, syntax
from deedlog.masking.names import Name, Tie
from deedlog.masking.spans import UNDECIDED, Span, lazy

JUDGED = 256  # A value is judged by its beginning, which keeps the work for each lead-in bounded.
QUOTE = r"\\{0,7}[\"'`]"

# Printable ASCII but for quotes and the backslash, and accented letters. Other scripts follow without a space.
_BARE_CHARACTER = r"[!#-&(-\[\]-_a-~\xc0-\u024f]"
_BARE = lazy(rf"{_BARE_CHARACTER}{{0,{JUDGED}}}")
_BARE_REST = lazy(rf"{_BARE_CHARACTER}*")
_QUOTED = lazy(rf"({QUOTE})((?:(?!\1)(?:[^\\\n]|\\\\\\\"|\\.)){{0,{JUDGED}}}+)(?:(\1)|(\\*\Z))?")
_IN_SQL = lazy(r"(?:PASSWORD '|BY \\*['\"]|(?i:\b(?:user|grant) [^\n]* by) ')\Z")
# Between two strings: the end of a line in a JSON string, or the code that joins them.
_BETWEEN_STRINGS = lazy(r"\\+[nr]|(?=.* ).*\\n|\.concat\(|[?+;][a-z_.$]*[(+= ]")
_HEAD = lazy(r"[\w+/-]{16,}={0,2}")
_NEXT_SETTING = lazy(r"[;&,][A-Za-z_]{2,32}=|;[A-Z][a-z]{2,16}\Z|</")


def bare_run(text: str, start: int) -> str:
    found = _BARE().match(text, start)
    return found[0] if found else ""


class Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._run = (0, 0)
        self._long_secret = range(0)  # Names inside it need no judging, since it is masked to the end of its run.

    def value(self, name: Name, tie: Tie, start: int, quote: tuple[int, int]) -> Iterator[Span]:
        text = self._text
        if quote[0] >= 0 and (quoted := _QUOTED().match(text, quote[0])):
            if quoted[4] is not None:
                yield Span(start, len(text), UNDECIDED)
            elif quoted[3]:
                end = quoted.end(2)
                sure = (
                    tie not in ("adjacent", "remote")
                    or _IN_SQL().search(text, max(0, quote[0] - 120), start) is not None
                )
                # A quote that closes a string, as in input("Password: "), opens no value.
                if text[start : start + 1] in " ),}]" and not looks.is_random(text[start + 1 : end], 6):
                    return
                value = text[start:end]
                if _BETWEEN_STRINGS().match(value):
                    return
                if names.is_secret(name, "quoted" if sure else tie, value) and not syntax.repeats_name(
                    text, start, value
                ):
                    yield Span(start, end, name.kind)
                return
        yield from self._bare(name, tie, start)

    def _bare(self, name: Name, tie: Tie, start: int) -> Iterator[Span]:
        if start in self._long_secret:
            return
        text = self._text
        run = bare_run(text, start)
        end = start + len(run) if len(run) < JUDGED else self._end_of_run(start)
        if not text[end : end + 9].strip("\\"):  # Backslashes may be the beginning of a quote.
            yield Span(start, len(text), UNDECIDED)
        following = _NEXT_SETTING().search(run)
        if text[start - 1] == ">" and text[start - 2] != "=" and not following:
            return  # "<password>" with no closing tag is a placeholder.
        whole = run[: following.start()] if following else run
        value = whole.rstrip(".,;:)]}").removesuffix("**") or whole
        if tie in names.LOOSE:
            value = value.rstrip("?")
        elif tie == "setting" and not following and whole.endswith((",", ")", ";", ".")) and not run.endswith("};"):
            tie = "expression"
        elif tie == "setting" and text[start - 1] in " \t" and text[end : end + 1] == " ":
            tie = "expression"  # "password: see the wiki"
        if names.is_secret(name, tie, value) and not (len(whole) > len(value) and looks.is_code(whole)):
            if len(text) - end < syntax.LOOK_AHEAD:
                yield Span(start, len(text), UNDECIDED)
            if not syntax.is_code(text, start, whole, value):
                self._long_secret = range(start, end) if len(whole) == JUDGED else self._long_secret
                yield Span(start, end if len(whole) == JUDGED else start + len(value), name.kind)
        elif (head := _HEAD().match(value)) and looks.is_random(head[0], 16) and names.is_secret(name, tie, head[0]):
            is_harmless = names.is_public(name, value) or syntax.is_code(text, start, whole, head[0])
            if not is_harmless:
                yield Span(start, start + head.end(), name.kind)  # A key with something else stuck to its end.

    def _end_of_run(self, start: int) -> int:
        """Remembered, or a long run that is full of names would be read once for each."""
        if not self._run[0] <= start < self._run[1]:
            rest = _BARE_REST().match(self._text, start)
            self._run = rest.span() if rest else self._run
        return self._run[1]
