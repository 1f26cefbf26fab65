"""Secrets that are known by a name that comes before them, such as `password=`.

A lead-in is the text from such a name up to its value. A lead-in never looks ahead, and is shorter than
`LEAD_IN_CHARS`. So it matches a text that is cut off after it just as it matches the whole, and a stream need hold back
only the value. The same goes for the lead-ins in `formatted_secrets`.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from deedlog.storage.masking import lookalikes, source_code
from deedlog.storage.masking.policy import UNDECIDED, Span, lazy, lowered

# How a value is bound to its name, from the surest to the least sure.
Binding = Literal["quoted", "setting", "expression", "stated", "adjacent", "remote"]
LOOSE = ("stated", "adjacent", "remote")

# Only ASCII is lowered, so the Russian word goes without its first letter.
PASSWORD_ELSEWHERE = ("contraseña", "hasło", "ароль", "密码", "密碼", "パスワード", "비밀번호")
_MISSPELT_OR_FOREIGN = ("pasword", "passwrd", "passowrd", "kennwort", "mot de passe", *PASSWORD_ELSEWHERE)
WORDS = "|".join(_MISSPELT_OR_FOREIGN) + (
    r"|pass(?:wor[dt]|wd|phrase|code|)|pwd?|psk|pat|secret|token|key|credentials?|auth(?:orization)?|bearer|cookie"
)
SUFFIX = (
    r"(?:_?\d{1,2}|[_-]data"
    r"|_(?:production|prod|dev|staging|test|live|base|value|old|new|confirmation|confirm|hex|b64))?"
)

_AT_END = lazy(rf"({WORDS}){SUFFIX}\Z")
_SECRET_KEY = lazy(
    r"(?:api|access|secret|private|auth|account|licen[cs]e|signing|encryption|master|subscription|client|app|"
    r"application|service|admin|shared|functions|session|role|consumer|hmac|deploy)[ _.-]?\Z"
)
_NO_SECRET = lazy(
    r"(?:pub|public|publishable|idempotency|cache|primary|foreign|partition|sort|row|object|s3|routing|dedup|site|host|"
    r"page|next|continuation|cursor|sync|resume|pagination|cancellation|lock|eos|bos|pad|unk|boarding|"
    r"ask|publickey|websocket|old(?=pwd))"
    r"[ _.-]?\Z"
)
# In trading and payments, a token is a currency.
_ASSET = lazy(
    r"(?:from|to|in|out|input|output|sell|buy|base|quote|src|dst|source|dest|destination|target|pay|payment|fee|gas|"
    r"reward|collateral|stake|staking|deposit|debt|lp|spl|erc20|native|wrapped|underlying|mint|asset|swap)[_.-]?\Z"
)
_SCHEME = lazy(r"(?i)(?:bearer|basic|token|bot|apikey|api-key) +")
_LOOK_BACK = 16

JUDGED_CHARS = 256  # A value is judged by its beginning, which keeps the work for each lead-in bounded.
QUOTE = r"\\{0,7}[\"'`]"

# Printable ASCII but for quotes and the backslash, and accented letters. Other scripts follow without a space.
_BARE_CHARACTER = r"[!#-&(-\[\]-_a-~\xc0-\u024f]"
_BARE = lazy(rf"{_BARE_CHARACTER}{{0,{JUDGED_CHARS}}}")
_BARE_REST = lazy(rf"{_BARE_CHARACTER}*")
_QUOTED = lazy(rf"({QUOTE})((?:(?!\1)(?:[^\\\n]|\\\\\\\"|\\.)){{0,{JUDGED_CHARS}}}+)(?:(\1)|(\\*\Z))?")
_IN_SQL = lazy(r"(?:PASSWORD '|BY \\*['\"]|(?i:\b(?:user|grant) [^\n]* by) ')\Z")
# Between two strings: the end of a line in a JSON string, or the code that joins them.
_BETWEEN_STRINGS = lazy(r"\\+[nr]|(?=.* ).*\\n|\.concat\(|[?+;][a-z_.$]*[(+= ]")
_HEAD = lazy(r"[\w+/-]{16,}={0,2}")
_NEXT_SETTING = lazy(r"[;&,][A-Za-z_]{2,32}=|;[A-Z][a-z]{2,16}\Z|</")

LEAD_IN_CHARS = 320
_REFERRED_WITHIN = 120

_SPACE = r"[ \t]{0,24}"
_AFTER_SCHEME = r"(?:(?:bearer|basic|token|bot|apikey|api-key) {1,4})?"
_OPENING = rf"(?:\*\*)?(?:b?(?P<quote>{QUOTE}))?{_AFTER_SCHEME}"
_HEDGE = r"(?: now| still| just| set to| probably| actually| currently| either| definitely| literally| always)?"
_IS = r"is|was|(?:will|should|would|might|must|may|could) be"
_VERB = (
    rf"(?: (?:{_IS}|are|ist|lautet|est|es|è|é){_HEDGE} ?:?|['\N{{RIGHT SINGLE QUOTATION MARK}}]s"
    r"| (?:has been |was |is |got )?(?:set|reset|changed|updated|rotated) to:?)"
)
_ABOUT = r"(?: (?:for|of|on|to|in|at|from|i|we|you|he|she|they|that|which|für|de|du|del|para)(?: \S{1,40}){1,6}?)??"
_UNSPACED_VERB = r"是|为|は|\N{FULLWIDTH COLON}"

WORD = lazy(rf"({WORDS}){SUFFIX}")
_ASSIGNED = lazy(
    rf"(?:{QUOTE})?\]?(?:\*\*)?"
    rf"(?:(?:,|\r?\n|\\{{1,4}}n| ){_SPACE}(?:{QUOTE})?value(?:{QUOTE})?)?"  # name: DB_PASSWORD, value: ...
    rf"(?P<sign>{_SPACE}(?:: ?&?(?:str|string|secretstr) ?=|=>|:=|={{1,3}}|:|>)(?:\*\*)?{_SPACE}){_OPENING}"
)
# What may stand between an assignment's sign and the literal: a conversion, or a setting that it is the default for.
_WRAPPED = lazy(
    r"(?:\[\]byte\(|secret(?:str|bytes)?\(|buffer\.from\(|string::from\(|some\(|bytes\(|convertto-securestring "
    rf"|[\w.]{{1,64}} (?:\|\||\?\?|or) )b?(?P<quote>{QUOTE})"
)
_STATED = lazy(rf"(?:{_ABOUT}(?:{_VERB}|:)\s{{1,4}}| ?(?:{_UNSPACED_VERB}){{1,2}}:? ?){_OPENING}")
_ADJACENT = lazy(
    r"(?:(?: to| as| -| ->| \|| [\N{RIGHTWARDS ARROW}\N{EN DASH}\N{EM DASH}]| --body| --value| -b)?[ \t]{1,8}"
    rf"|(?P<call>\(|[\"'], ?|{QUOTE}\)\.(?:fill|type|send_?keys)\()){_OPENING}"
)
_GOES_ON = lazy(r"[a-z!?]")
# A pronoun that stands for the last name: "I rotated the token, and the new one is ..."
_REFERRED = lazy(
    rf" (?:(?:it|one|mine|this|that|value|here)(?: (?:{_IS}|to|or){_HEDGE}:?|['\N{{RIGHT SINGLE QUOTATION MARK}}]?s|:)"
    rf"|try|tried)\s{{1,4}}{_OPENING}"
)
_AFTER_CONDITION = lazy(rf" \? (?:{QUOTE})?\w*\Z")
_LIST_WITHIN = 120
_ITEM = rf"{QUOTE}\w+{QUOTE}, ?"
_LIST_OF_NAMES = lazy(rf"(?:(?<![\[,])(?<!, )\[|\w{QUOTE}, ?{_ITEM})(?:{_ITEM})*{QUOTE}\w*\Z")
_NEXT_COOKIE = lazy(r"; ?[\w.-]{1,64}=")


class SecretName(NamedTuple):
    """What a name such as `api_key` says about its value: the kind of secret, and how doubtful that is."""

    kind: str
    is_vague: bool = False  # The word has everyday meanings too.
    may_be_asset: bool = False


def name_at(text: str, low: str, start: int, word: str) -> SecretName | None:
    """What the word at `start` names, given the words that lead up to it."""
    before = low[max(0, start - _LOOK_BACK) : start]
    if before.endswith(("\\n", "\\t")):
        before = before[:-2] + " "
    is_joined = before[-1:] in ("_", "-", ".") or (before[-1:].isalpha() and text[start].isupper())
    is_inside = before[-1:].isalnum() and not is_joined
    if word.startswith(("passw", "passp", "passc")) or word in _MISSPELT_OR_FOREIGN:
        return SecretName("password")
    if word == "pass" and before.endswith(("store", "key", "require", "master", "db")):
        return SecretName("password")
    if _NO_SECRET().search(before):
        return None
    if word == "key":
        if _SECRET_KEY().search(before):
            return SecretName("api-key")
        # "key" alone, as the name of a field, is nearly always an id.
        return None if is_inside or before[-1:] in ("", '"', "'") else SecretName("api-key", is_vague=True)
    if word == "token":
        is_vague = not (is_joined or is_inside or _SECRET_KEY().search(before))
        return SecretName("token", is_vague, may_be_asset=is_vague or bool(_ASSET().search(before)))
    if is_inside and word not in ("secret", "pwd"):
        return None
    if word == "pat":
        return SecretName("token", is_vague=True) if is_joined or text[start : start + 3].isupper() else None
    if word in ("pass", "pw", "pwd", "psk"):
        return SecretName("password", is_vague=word == "pass" and not is_joined)
    if word in ("authorization", "auth", "bearer"):
        return SecretName("authorization", is_vague=word == "auth")
    return SecretName("cookie" if word == "cookie" else "secret", is_vague=word != "secret")


def name_of_field(key: str) -> SecretName | None:
    """What a JSON field's name says about its value, or None if it names no secret."""
    key = key[-64:]
    low = lowered(key)
    found = _AT_END().search(low)
    return name_at(key, low, found.start(), found[1]) if found else None


def scheme_length(text: str, start: int) -> int:
    """The length of a scheme such as "Bearer " at `start`, which is not part of the secret."""
    found = _SCHEME().match(text, start)
    return len(found[0]) if found else 0


def is_public(name: SecretName, value: str) -> bool:
    """The less a name says that its value is secret, the more shapes are taken to be public."""
    if name.kind == "password":
        return False
    if name.may_be_asset and lookalikes.could_name_an_asset(value):
        return True
    return lookalikes.is_publishable(value) or (
        (name.kind == "token" or name.is_vague) and lookalikes.is_address(value)
    )


def is_secret(name: SecretName, binding: Binding, value: str) -> bool:
    """Whether the value is a secret. The looser its binding to the name, the more it must look like one."""
    if len(value) < 4 or lookalikes.is_placeholder(value) or (binding != "quoted" and lookalikes.is_code(value)):
        return False
    if is_public(name, value):
        return False
    if binding == "remote":
        return lookalikes.is_strong(value) if name.kind == "password" else lookalikes.looks_like_token(value)
    is_loose = binding in LOOSE
    if lookalikes.is_uuid_or_commit(value) and _could_be_an_id(name, binding, value):
        return False
    if name.kind == "password":
        if name.is_vague or binding == "adjacent":
            return len(value) >= 6 and not value.isdigit() and " " not in value and lookalikes.is_no_word(value)
        if binding == "stated" or binding == "expression":
            return lookalikes.is_no_word(value)
        return not lookalikes.is_ordinary(value, may_be_code=binding != "quoted")
    if lookalikes.is_name(value):
        return False
    if name.is_vague:
        return lookalikes.is_random(value, 20 if name.kind != "token" else 16 if is_loose else 12)
    if is_loose:
        return lookalikes.is_random(value, 16 if binding == "adjacent" and name.kind != "authorization" else 12)
    # People choose these by hand, too.
    is_chosen = binding != "expression" and len(value) >= 8 and " " not in value and lookalikes.is_no_word(value)
    return is_chosen or lookalikes.is_random(value, 8)


def _could_be_an_id(name: SecretName, binding: Binding, value: str) -> bool:
    if name.kind == "token" and "-" not in value:  # Many tokens have the shape of a commit hash.
        return False
    return name.is_vague or (binding == "adjacent" and name.kind != "authorization")


def bare_run(text: str, start: int) -> str:
    """The unquoted run of characters at `start`, up to JUDGED_CHARS of them."""
    found = _BARE().match(text, start)
    return found[0] if found else ""


class ValueReader:
    """Reads the values that follow lead-ins in one text: where each ends, and whether it is a secret."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._run = (0, 0)
        self._long_secret = range(0)  # Names inside it need no judging, since it is masked to the end of its run.

    def value(self, name: SecretName, binding: Binding, start: int, quote: tuple[int, int]) -> Iterator[Span]:
        text = self._text
        if quote[0] >= 0 and (quoted := _QUOTED().match(text, quote[0])):
            if quoted[4] is not None:
                yield Span(start, len(text), UNDECIDED)
            elif quoted[3]:
                end = quoted.end(2)
                sure = (
                    binding not in ("adjacent", "remote")
                    or _IN_SQL().search(text, max(0, quote[0] - 120), start) is not None
                )
                # A quote that closes a string, as in input("Password: "), opens no value.
                if text[start : start + 1] in " ),}]" and not lookalikes.is_random(text[start + 1 : end], 6):
                    return
                value = text[start:end]
                if _BETWEEN_STRINGS().match(value):
                    return
                if is_secret(name, "quoted" if sure else binding, value) and not source_code.repeats_name(
                    text, start, value
                ):
                    yield Span(start, end, name.kind)
                return
        yield from self._bare(name, binding, start)

    def _bare(self, name: SecretName, binding: Binding, start: int) -> Iterator[Span]:
        if start in self._long_secret:
            return
        text = self._text
        run = bare_run(text, start)
        end = start + len(run) if len(run) < JUDGED_CHARS else self._end_of_run(start)
        if not text[end : end + 9].strip("\\"):  # Backslashes may be the beginning of a quote.
            yield Span(start, len(text), UNDECIDED)
        following = _NEXT_SETTING().search(run)
        if text[start - 1] == ">" and text[start - 2] != "=" and not following:
            return  # "<password>" with no closing tag is a placeholder.
        whole = run[: following.start()] if following else run
        value = whole.rstrip(".,;:)]}").removesuffix("**") or whole
        if binding in LOOSE:
            value = value.rstrip("?")
        elif binding == "setting" and not following and whole.endswith((",", ")", ";", ".")) and not run.endswith("};"):
            binding = "expression"
        elif binding == "setting" and text[start - 1] in " \t" and text[end : end + 1] == " ":
            binding = "expression"  # "password: see the wiki"
        if is_secret(name, binding, value) and not (len(whole) > len(value) and lookalikes.is_code(whole)):
            if len(text) - end < source_code.LOOK_AHEAD:
                yield Span(start, len(text), UNDECIDED)
            if not source_code.is_code_in_context(text, start, whole, value):
                self._long_secret = range(start, end) if len(whole) == JUDGED_CHARS else self._long_secret
                yield Span(start, end if len(whole) == JUDGED_CHARS else start + len(value), name.kind)
        elif (head := _HEAD().match(value)) and lookalikes.is_random(head[0], 16) and is_secret(name, binding, head[0]):
            is_harmless = is_public(name, value) or source_code.is_code_in_context(text, start, whole, head[0])
            if not is_harmless:
                yield Span(start, start + head.end(), name.kind)  # A key with something else stuck to its end.

    def _end_of_run(self, start: int) -> int:
        """The end is cached, or a long run that is full of names would be read once for each name."""
        if not self._run[0] <= start < self._run[1]:
            rest = _BARE_REST().match(self._text, start)
            self._run = rest.span() if rest else self._run
        return self._run[1]


def find_named(text: str, low: str, reader: ValueReader) -> Iterator[Span]:
    """Find the secrets that follow a name. `low` is the lowered text."""
    found = [(word, name) for word in WORD().finditer(low) if (name := name_at(text, low, word.start(), word[1]))]
    for number, (word, name) in enumerate(found, 1):
        yield from _find_next_to_name(text, low, word, name, reader)
        if not _GOES_ON().match(low, word.end()):
            following = found[number][0].end() if number < len(found) else len(low)
            for lead in _REFERRED().finditer(low, word.end(), min(word.end() + _REFERRED_WITHIN, following)):
                yield from reader.value(name, "remote", lead.end(), lead.span("quote"))
            if name.kind == "cookie":
                for lead in _NEXT_COOKIE().finditer(low, word.end(), min(word.start() + LEAD_IN_CHARS - 1, following)):
                    yield from reader.value(name, "setting", lead.end(), (-1, -1))


def _find_next_to_name(
    text: str, low: str, word: re.Match[str], name: SecretName, reader: ValueReader
) -> Iterator[Span]:
    after = word.end()
    if (assigned := _ASSIGNED().match(low, after)) and not _is_choice(low, word, assigned):
        sign = assigned["sign"]
        is_code = sign.strip() not in ("=", ":", ">") or (sign[0] == " " and not text[after - 1].isupper())
        binding: Binding = "expression" if is_code else "setting"
        yield from reader.value(name, binding, assigned.end(), assigned.span("quote"))
        if not assigned["quote"] and (wrapped := _WRAPPED().match(low, assigned.end())):
            yield from reader.value(name, binding, wrapped.end(), wrapped.span("quote"))
    if stated := _STATED().match(low, after):
        yield from reader.value(name, "stated", stated.end(), stated.span("quote"))
    adjacent = _ADJACENT().match(low, after)
    if adjacent and not (name.is_vague and name.kind == "password") and (adjacent["quote"] or not adjacent["call"]):
        is_flag = low[max(0, word.start() - 2) : word.start()] == "--"
        if "," in (adjacent["call"] or "") and _LIST_OF_NAMES().search(low, max(0, after - _LIST_WITHIN), after):
            return
        yield from reader.value(name, "stated" if is_flag else "adjacent", adjacent.end(), adjacent.span("quote"))


def _is_choice(low: str, word: re.Match[str], assigned: re.Match[str]) -> bool:
    """As in `hidden ? "password" : "email"`."""
    return assigned["sign"] == " : " and bool(_AFTER_CONDITION().search(low, max(0, word.start() - 32), word.start()))
