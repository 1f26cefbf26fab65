"""Secrets that are known by their place: in a command line, a call, a URL, or after a user's name."""

from collections.abc import Iterator

from deedlog.masking import looks
from deedlog.masking.names import Name, Tie
from deedlog.masking.reader import QUOTE, Reader, bare_run
from deedlog.masking.spans import UNDECIDED, Span, lazy

_ARGUMENTS = r"[^\n|;&]{0,200}?"
_OPENING = rf"(?P<quote>{QUOTE})?"
_LATER_ARGUMENT = r"[^\s,()]{1,120},\s{0,24}"
_SECOND = rf"{_LATER_ARGUMENT}(?P<quote>{QUOTE})"
_THIRD = _LATER_ARGUMENT + _SECOND
_AFTER_USER = (
    rf"(?: (?:for|to) [^\n:]{{1,40}}?)?(?::| is:?| are:?| with| as) (?:{QUOTE})?[\w.@+-]{{2,64}}(?::| ?/ ?){_OPENING}"
)

# A cue in lower case, what follows it up to a password, and how sure that is. Case matters: to mysql, -P is the port.
_PLACES: tuple[tuple[str, str, Tie], ...] = (
    (r"mysql", rf"{_ARGUMENTS} -p{_OPENING}", "setting"),
    (r"curl", rf"(?s:.{{0,200}}?) (?:-u ?|--user[ =])(?:{QUOTE})?[^\s:]{{0,64}}:{_OPENING}", "setting"),
    (r"sshpass", rf" -p ?{_OPENING}", "setting"),
    (r"docker login", rf"{_ARGUMENTS} -p {_OPENING}", "setting"),
    (r"redis-cli", rf"{_ARGUMENTS} -a {_OPENING}", "setting"),
    (r"sqlcmd", rf"{_ARGUMENTS} -P ?{_OPENING}", "setting"),
    (r"sqlplus", rf"(?: -\w){{0,4}} \w{{1,32}}/{_OPENING}", "adjacent"),
    (r"ldapsearch", rf"{_ARGUMENTS} -w {_OPENING}", "setting"),
    (r"htpasswd", rf" -[a-zA-Z]{{0,4}}b[a-zA-Z]{{0,4}}(?: \S{{1,100}}){{2}} {_OPENING}", "adjacent"),
    (r" -u ", rf"\S{{1,64}}(?: -[pP] |%){_OPENING}", "remote"),
    (r"identified (?:with \w{1,32} )?by", rf" (?P<quote>{QUOTE})", "adjacent"),
    (r"auth=\(|httpbasicauth\(", _SECOND, "setting"),
    (r"getconnection\(|clientsecretcredential\(", _THIRD, "adjacent"),
    (r"(?:login|auth|credentials?)\(", _SECOND, "adjacent"),
    (r"login|credentials|creds|(?:/ ?|and )pass(?:word)?", _AFTER_USER, "remote"),
)
_STAND_INS = ("password", "passwd", "pass", "pwd", "secret", "token")
_IN_QUERY = {"sig": "signed-url", "appid": "api-key"}  # Of an Azure shared access URL, and of OpenWeather.

CUE = lazy("|".join((*(cue for cue, _, _ in _PLACES), rf"[?&](?:{'|'.join(_IN_QUERY)})=", "://")))
_LEAD_INS = [(lazy(cue), lazy(then), tie) for cue, then, tie in _PLACES]
_USER = lazy(r"[^\s:/\"'\\\[]{0,128}:")
_IN_URL = lazy(r"(?!\d{1,5}[/?#,)])([^@]+(?:@(?>[^@.:?=]*+(?=@)|[^@/?]*))*)@[\w\[$]")
_QUERY_VALUE = lazy(r"[\w%+/=-]{0,256}")


def find(text: str, low: str, reader: Reader) -> Iterator[Span]:
    for word in CUE().finditer(low):
        if word[0] == "://":
            yield from _in_url(text, word.end())
        elif word[0].endswith("="):
            yield from _in_query(text, word.end(), _IN_QUERY[word[0][1:-1]])
        else:
            then, tie = next((then, tie) for cue, then, tie in _LEAD_INS if cue().fullmatch(word[0]))
            if lead := then().match(text, word.end()):
                yield from reader.value(Name("password"), tie, lead.end(), lead.span("quote"))


def _in_url(text: str, position: int) -> Iterator[Span]:
    if user := _USER().match(text, position):
        start, run = user.end(), bare_run(text, user.end())
        if start + len(run) == len(text):
            yield Span(start, len(text), UNDECIDED)
        found = _IN_URL().match(run)
        if found and not looks.is_placeholder(found[1]) and found[1].lower() not in _STAND_INS:
            yield Span(start, start + len(found[1]), "password")


def _in_query(text: str, start: int, kind: str) -> Iterator[Span]:
    if found := _QUERY_VALUE().match(text, start):
        if found.end() == len(text):
            yield Span(start, len(text), UNDECIDED)
        if looks.is_random(found[0], 32) and not looks.is_identifier(found[0]):
            yield Span(start, found.end(), kind)
