"""Secrets that are known by what comes before them: a name, a command's flag, or a URL's user.

A lead-in never looks ahead, and is shorter than `REACH`. So it matches a text that is cut off after it just as it
matches the whole, and a stream need hold back only the value.
"""

from collections.abc import Iterator

from deedlog.masking import looks, names
from deedlog.masking.names import Name, Tie
from deedlog.masking.spans import UNDECIDED, Span, lazy

REACH = 320
JUDGED = 256  # A value is judged by its beginning, which keeps the work for each lead-in bounded.

_QUOTE = r"\\{0,7}[\"'`]"
_SPACE = r"[ \t]{0,24}"
_SCHEME = r"(?:(?:bearer|basic|token|bot|apikey|api-key) {1,4})?"
_OPENING = rf"(?:\*\*)?(?:b?(?P<quote>{_QUOTE}))?{_SCHEME}"
_VERB = (
    r"(?: (?:is|ist|was|will be|should be)(?: now| still| just| set to)?:?|'s"
    r"| (?:has been )?(?:set|reset|changed) to:?)"
)

_WORD = lazy(rf"({names.WORDS}){names.SUFFIX}")
_ASSIGNED = lazy(
    rf"(?:{_QUOTE})?\]?(?:\*\*)?"
    rf"(?:(?:,|\r?\n|\\{{1,4}}n| ){_SPACE}(?:{_QUOTE})?value(?:{_QUOTE})?)?"  # name: DB_PASSWORD, value: ...
    rf"(?P<sign>{_SPACE}(?:: ?&?(?:str|string|secretstr) ?=|=>|:=|={{1,3}}|:|>)(?:\*\*)?{_SPACE}){_OPENING}"
)
_STATED = lazy(rf"(?: (?:for|of|on|to|in|at|from|i|we|you)(?: \S{{1,40}}){{1,6}}?)??(?:{_VERB}|:)\s{{1,4}}{_OPENING}")
_ADJACENT = lazy(rf"(?:(?: to| as| -| ->| \|| \N{{RIGHTWARDS ARROW}})?[ \t]{{1,8}}|(?P<call>\(|[\"'], ?)){_OPENING}")

_COMMAND = lazy(
    r"mysql|curl|sshpass|docker login|redis-cli|identified (?:with \w{1,32} )?by|auth=\(|httpbasicauth\(|[?&]sig=|://"
)
_ARGUMENTS = r"[^\n|;&]{0,200}?"
_AFTER_USER = lazy(rf"[^\s,()]{{1,64}}, ?(?P<quote>{_QUOTE})")
_FLAGS = {
    "auth": _AFTER_USER,
    "http": _AFTER_USER,
    "mysq": lazy(rf"{_ARGUMENTS} -p(?P<quote>{_QUOTE})?"),
    "curl": lazy(rf"(?s:.{{0,200}}?) (?:-u ?|--user[ =])(?:{_QUOTE})?[^\s:]{{0,64}}:(?P<quote>{_QUOTE})?"),
    "sshp": lazy(rf" -p ?(?P<quote>{_QUOTE})?"),
    "dock": lazy(rf"{_ARGUMENTS} -p (?P<quote>{_QUOTE})?"),
    "redi": lazy(rf"{_ARGUMENTS} -a (?P<quote>{_QUOTE})?"),
    "iden": lazy(rf" (?P<quote>{_QUOTE})"),
}
_USER = lazy(r"[^\s:/\"'\\\[]{0,128}:")
_SIGNATURE = lazy(r"[\w%+/=-]{0,256}")

# Printable ASCII but for quotes and the backslash, and accented letters. Other scripts follow without a space.
_BARE_CHARACTER = r"[!#-&(-\[\]-_a-~\xc0-\u024f]"
_BARE = lazy(rf"{_BARE_CHARACTER}{{0,{JUDGED}}}")
_BARE_REST = lazy(rf"{_BARE_CHARACTER}*")
_QUOTED = lazy(rf"({_QUOTE})((?:(?!\1)(?:[^\\\n]|\\\\\\\"|\\.)){{0,{JUDGED}}}+)(?:(\1)|(\\*\Z))?")
_HEAD = lazy(r"[\w+/-]{16,}={0,2}")
_NEXT_SETTING = lazy(r"[;&,][A-Za-z_]{2,32}=|;[A-Z][a-z]{2,16}\Z|</")
_IN_URL = lazy(r"(?!\d{1,5}[/?#,)])([^@]+(?:@(?>[^@.:?=]*+(?=@)|[^@/?]*))*)@[\w\[$]")


def count_words(low: str, start: int, end: int) -> int:
    """How many lead-ins could begin in this stretch."""
    return len(_WORD().findall(low, start, end)) + len(_COMMAND().findall(low, start, end))


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._run = (0, 0)

    def value(self, name: Name, tie: Tie, start: int, quote: tuple[int, int]) -> Iterator[Span]:
        text = self._text
        if quote[0] >= 0 and (quoted := _QUOTED().match(text, quote[0])):
            if quoted[4] is not None:
                yield Span(start, len(text), UNDECIDED)
            elif quoted[3]:
                end = quoted.end(2)
                sure = tie != "adjacent" or (quoted[1] == "'" and text[quote[0] - 9 : quote[0]] == "PASSWORD ")
                # A quote that closes a string, as in input("Password: "), opens no value.
                if text[start : start + 1] in " ),}]" and not looks.is_random(text[start + 1 : end], 6):
                    return
                if names.is_secret(name, "quoted" if sure else tie, text[start:end]):
                    yield Span(start, end, name.kind)
                return
        yield from self._bare(name, tie, start)

    def _bare(self, name: Name, tie: Tie, start: int) -> Iterator[Span]:
        text = self._text
        run = _run(text, start)
        end = start + len(run) if len(run) < JUDGED else self._end_of_run(start)
        if not text[end : end + 9].strip("\\"):  # Backslashes may be the beginning of a quote.
            yield Span(start, len(text), UNDECIDED)
        following = _NEXT_SETTING().search(run)
        if text[start - 1] == ">" and text[start - 2] != "=" and not following:
            return  # "<password>" with no closing tag is a placeholder.
        whole = run[: following.start()] if following else run
        value = whole.rstrip(".,;:)]}").removesuffix("**") or whole
        if tie in ("stated", "adjacent"):
            value = value.rstrip("?")
        elif tie == "setting" and not following and whole.endswith((",", ")", ";", ".")) and not run.endswith("};"):
            tie = "expression"
        elif tie == "setting" and text[start - 1] in " \t" and text[end : end + 1] == " ":
            tie = "expression"  # "password: see the wiki"
        if names.is_secret(name, tie, value) and not (len(whole) > len(value) and looks.is_code(whole)):
            yield Span(start, end if len(whole) == JUDGED else start + len(value), name.kind)
        elif (head := _HEAD().match(value)) and looks.is_random(head[0], 16) and names.is_secret(name, tie, head[0]):
            yield Span(start, start + head.end(), name.kind)  # A key with something else stuck to its end.

    def _end_of_run(self, start: int) -> int:
        """Remembered, or a long run that is full of names would be read once for each."""
        if not self._run[0] <= start < self._run[1]:
            rest = _BARE_REST().match(self._text, start)
            self._run = rest.span() if rest else self._run
        return self._run[1]


def find(text: str, low: str) -> Iterator[Span]:
    reader = _Reader(text)
    for word in _WORD().finditer(low):
        after = word.end()
        assigned, stated, adjacent = (lead().match(low, after) for lead in (_ASSIGNED, _STATED, _ADJACENT))
        if not (assigned or stated or adjacent) or not (name := names.named(text, low, word.start(), word[1])):
            continue
        if assigned:
            sign = assigned["sign"]
            is_code = sign.strip() not in ("=", ":", ">") or (sign[0] == " " and not text[after - 1].isupper())
            tie: Tie = "expression" if is_code else "setting"
            yield from reader.value(name, tie, assigned.end(), assigned.span("quote"))
        if stated:
            yield from reader.value(name, "stated", stated.end(), stated.span("quote"))
        if adjacent and not (name.is_vague and name.kind == "password") and (adjacent["quote"] or not adjacent["call"]):
            is_flag = low[max(0, word.start() - 2) : word.start()] == "--"
            tie = "stated" if is_flag else "adjacent"
            yield from reader.value(name, tie, adjacent.end(), adjacent.span("quote"))
    for word in _COMMAND().finditer(low):
        if word[0] == "://":
            yield from _in_url(text, word.end())
        elif word[0].endswith("="):
            yield from _signature(text, word.end())
        elif flag := _FLAGS[word[0][:4]]().match(text, word.end()):  # Case matters: to mysql, -P is the port.
            yield from reader.value(Name("password"), "setting", flag.end(), flag.span("quote"))


def _run(text: str, start: int) -> str:
    found = _BARE().match(text, start)
    return found[0] if found else ""


def _in_url(text: str, position: int) -> Iterator[Span]:
    if user := _USER().match(text, position):
        start, run = user.end(), _run(text, user.end())
        if start + len(run) == len(text):
            yield Span(start, len(text), UNDECIDED)
        found = _IN_URL().match(run)
        if found and not looks.is_placeholder(found[1]) and found[1].lower() not in ("password", "pass", "pwd"):
            yield Span(start, start + len(found[1]), "password")


def _signature(text: str, start: int) -> Iterator[Span]:
    """Of an Azure shared access URL."""
    if found := _SIGNATURE().match(text, start):
        if found.end() == len(text):
            yield Span(start, len(text), UNDECIDED)
        if looks.is_random(found[0], 32):
            yield Span(start, found.end(), "signed-url")
