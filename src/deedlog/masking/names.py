"""Names that say that their value is a secret, and what each asks of the value."""

from typing import Literal, NamedTuple

from deedlog.masking import looks, public
from deedlog.masking.spans import lazy, lowered

# How a value is tied to its name, from the surest to the least sure.
Tie = Literal["quoted", "setting", "expression", "stated", "adjacent", "remote"]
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


class Name(NamedTuple):
    kind: str
    is_vague: bool = False  # The word has everyday meanings too.
    may_be_asset: bool = False


def named(text: str, low: str, start: int, word: str) -> Name | None:
    """What the word at `start` names, given the words that lead up to it."""
    before = low[max(0, start - _LOOK_BACK) : start]
    if before.endswith(("\\n", "\\t")):
        before = before[:-2] + " "
    is_joined = before[-1:] in ("_", "-", ".") or (before[-1:].isalpha() and text[start].isupper())
    is_inside = before[-1:].isalnum() and not is_joined
    if word.startswith(("passw", "passp", "passc")) or word in _MISSPELT_OR_FOREIGN:
        return Name("password")
    if word == "pass" and before.endswith(("store", "key", "require", "master", "db")):
        return Name("password")
    if _NO_SECRET().search(before):
        return None
    if word == "key":
        if _SECRET_KEY().search(before):
            return Name("api-key")
        # "key" alone, as the name of a field, is nearly always an id.
        return None if is_inside or before[-1:] in ("", '"', "'") else Name("api-key", is_vague=True)
    if word == "token":
        is_vague = not (is_joined or is_inside or _SECRET_KEY().search(before))
        return Name("token", is_vague, may_be_asset=is_vague or bool(_ASSET().search(before)))
    if is_inside and word not in ("secret", "pwd"):
        return None
    if word == "pat":
        return Name("token", is_vague=True) if is_joined or text[start : start + 3].isupper() else None
    if word in ("pass", "pw", "pwd", "psk"):
        return Name("password", is_vague=word == "pass" and not is_joined)
    if word in ("authorization", "auth", "bearer"):
        return Name("authorization", is_vague=word == "auth")
    return Name("cookie" if word == "cookie" else "secret", is_vague=word != "secret")


def of_field(key: str) -> Name | None:
    key = key[-64:]
    low = lowered(key)
    found = _AT_END().search(low)
    return named(key, low, found.start(), found[1]) if found else None


def scheme_length(text: str, start: int) -> int:
    """Of "Bearer " and the like, which are not part of the secret."""
    found = _SCHEME().match(text, start)
    return len(found[0]) if found else 0


def is_public(name: Name, value: str) -> bool:
    """The less a name says that its value is secret, the more shapes are taken to be public."""
    if name.kind == "password":
        return False
    if name.may_be_asset and public.could_name_an_asset(value):
        return True
    return public.is_publishable(value) or ((name.kind == "token" or name.is_vague) and public.is_address(value))


def is_secret(name: Name, tie: Tie, value: str) -> bool:
    if len(value) < 4 or looks.is_placeholder(value) or (tie != "quoted" and looks.is_code(value)):
        return False
    if is_public(name, value):
        return False
    if tie == "remote":
        return looks.is_strong(value) if name.kind == "password" else looks.is_issued(value)
    is_loose = tie in LOOSE
    if looks.is_identifier(value) and _could_be_an_id(name, tie, value):
        return False
    if name.kind == "password":
        if name.is_vague or tie == "adjacent":
            return len(value) >= 6 and not value.isdigit() and " " not in value and looks.is_no_word(value)
        if tie == "stated" or tie == "expression":
            return looks.is_no_word(value)
        return not looks.is_ordinary(value, may_be_code=tie != "quoted")
    if looks.is_name(value):
        return False
    if name.is_vague:
        return looks.is_random(value, 20 if name.kind != "token" else 16 if is_loose else 12)
    if is_loose:
        return looks.is_random(value, 16 if tie == "adjacent" and name.kind != "authorization" else 12)
    # People choose these by hand, too.
    is_chosen = tie != "expression" and len(value) >= 8 and " " not in value and looks.is_no_word(value)
    return is_chosen or looks.is_random(value, 8)


def _could_be_an_id(name: Name, tie: Tie, value: str) -> bool:
    if name.kind == "token" and "-" not in value:  # Many tokens have the shape of a commit hash.
        return False
    return name.is_vague or (tie == "adjacent" and name.kind != "authorization")
