"""Whether a value looks like a secret, or like the things that stand in a secret's place."""

from deedlog.masking import identifiers
from deedlog.masking.spans import BLANK, lazy

_PLACEHOLDER = lazy(
    r"\$\{|\$\(|\$[A-Z_][A-Z0-9_]*\Z|\$[a-z_]+\Z|\$\d\Z|\$env:|\{\{|[#%]?\{[\w.!:\[\]'\"()]*\}?\Z|(?:%[sdr]\W*)+\Z|--[a-z-]+\Z|%\w+%\Z|%\(\w+\)s"
    r"|<[\w .:/-]*>?\Z|\[[A-Za-z _-]*\]?\Z|[\W_xX]*\Z|(?:~|\.{0,2})/[a-z_.-]+(?:/[\w.-]+)*\Z|[a-z][a-z0-9]{1,9}://|arn:"
    rf"|.*(?:\*\*\*|\.\.\.|\N{{HORIZONTAL ELLIPSIS}}|{BLANK}{{3}}|xxxxx|XXXXX"
    rf"|\$\{{[\w.]{{1,64}}[}}(\[]|\{{\{{\w+\}}\}})"
    r"|(?i:(?:.*[ _-])?(?:your|redacted|placeholder|insert|replace)(?:[ _-]|\Z)|.*[_-]here\Z)"
    r"|[\w%./-]+\.(?:pem|key|crt|p12|json|txt|ya?ml)\Z|\+ ?[\w.$()\[\]]+ ?\+\Z"
    r"|(?:Optional|Union|Annotated|Mapped)\[|(?:[A-Z][a-z]+)+(?:Str|String|Bytes|Field|Type)(?: \| \w+)*\Z"  # A type.
    r"|\[\^?(?:a-z|A-Z|0-9)|\[[A-Z][\w.]+\]::|(?:\\+u[0-9a-fA-F]{4})\Z|(?:\.[a-z]{3,}){2,}\Z"
)
_CODE = lazy(
    r"[!*&(\[{]*(?:\$_[A-Z]+|\$?[a-z_]+|[A-Za-z_]+\d{0,2}(?:(?:\??\.|::|->)[A-Za-z_]\w*)+|[A-Za-z]+(?:_[A-Za-z0-9]+)+)"
    r"(?:[(\[<]\Z|[(\[<][-\w.,:=*$()\[\]<>]*\Z)"
    r"|[A-Za-z_]+(?:[(\[<][A-Za-z_.,=()\[\]<>]*|\(\d+\)?)\Z"
    r"|[!$]?[A-Za-z_]+(?:(?:[?!]?\.|::|->)[A-Za-z_]+\d{0,2})+!?\Z|[A-Za-z]+\|[A-Za-z|]+\Z"
)
_NAMES_A_SECRET = lazy(r"(?i)[a-z_. -]*(?:pass|pwd|secret|token|key|credential)[a-z_. -]*\Z")
_KEY_TYPE = lazy(r"[\w.]*[a-zA-Z0-9](?:Private|Public)Key[A-Za-z]*\Z")
_IDENTIFIER = lazy(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\Z|[0-9a-f]{40}\Z")
_WORDS = lazy(
    r"(?:(?:[A-Z]?[a-z]{2,20}+|[A-Z]{2,12}+(?![a-z])|[aAvVxX](?![A-Za-z]))\d{0,3}+[_./:-]{0,2}+|_|%[sd])++(?:(?<=-)\d{1,4})?\Z"
)
_TOKEN = lazy(r"[\w+/=.~:|%!@#$^&*-]+\Z")
_MEASURE = lazy(
    r"\d{1,4}(?:[-+/.:]\d{0,4}){0,2}(?:-?(?:bits?|bytes?|char\w*|digits?|days?|hours?|times|st|nd|rd|th|[ap]m|%))\Z"
    r"|\d{1,4}(?:[-+/.:]\d{0,4}){1,2}\Z|(?i:(?:sha|md|aes|argon|pbkdf|base|utf|latin|iso|oauth|ipv|uint|int)-?\d+[a-z-]*\Z)"
    r"|-?0[xX][0-9a-fA-F]{1,8}\Z|HTTP/\d|\d{1,3}(?:_\d{3})+\Z|[\w.+-]+@[\w-]+\.(?:com|org|net|io|edu)\Z"
)
_MIXED = lazy(r".*(?:\d|[A-Za-z][!@#$%^&*+=?~]+[A-Za-z]|[@#$%^&+])")
_PHRASE = lazy(r"[A-Za-z]{3,}(?:-[A-Za-z]{3,}){3,}\Z")
_RUN_TOGETHER = lazy(  # As long as few words are, and without their endings.
    r"[a-z]{15,64}\Z(?<!ly|ed|ic|al|ty|ch|ig)(?<!ing|ion|ble|ive|ent|ant|ous|nce|ess|ern)(?<!ions|ents)"
)
_ADDRESS_OR_ID = lazy(r".*(?:@[\w-]+\.[a-z]{2}|://)|[a-z]{2,12}[_-]|/|.*\.[a-z]{2,5}\Z")
_PIECES = lazy(r"[A-Z]?[a-z]+|[A-Z]")

# Types, constants, and the words of forms and error messages.
_ORDINARY = frozenset(
    """
    a an the is are was be to of for in not no yes and or must should please enter can cannot will has have this that
    str string bytes text bool boolean number integer object any unknown optional varchar char none null nil undefined
    float double datetime date list dict tuple callable never void symbol bigint
    true false await async function lambda self value required missing invalid incorrect wrong expired empty blank
    hidden unset changed updated reset correct valid weak strong same forgotten example default denied failed error
    disabled enabled masked hashed encrypted prompt input todo include omit read write inherit unchanged
    passwort kennwort contraseña senha wachtwoord hasło lösenord пароль パスワード 비밀번호 passe
    password passwd pass pwd secret token too short long field least at match does it
    """.split()  # noqa: SIM905
)


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER().match(value)) and not (value.isalpha() and not value.isascii())


def is_code(value: str) -> bool:
    return bool(_CODE().match(value) or _KEY_TYPE().match(value))


def is_identifier(value: str) -> bool:
    """A UUID or a commit hash."""
    return bool(_IDENTIFIER().match(value))


def is_name(value: str) -> bool:
    """Such as "X-Access-Token": words, one of which speaks of secrets."""
    return bool(_NAMES_A_SECRET().match(value) and _WORDS().match(value))


def is_ordinary(value: str, *, may_be_code: bool) -> bool:
    """A label, a sentence, or the name of the variable that holds the secret."""
    words = value.lower().rstrip(".!?:").split()
    if 3 * sum(word in _ORDINARY for word in words) >= len(words):
        return True
    # "supersecret" is a password, and "db_secret" and "dbSecret" are variables.
    is_compound = any(joint in value for joint in "_. ") or (may_be_code and not value.islower())
    return is_compound and bool(_NAMES_A_SECRET().match(value))


def is_random(value: str, least: int) -> bool:
    """Made by a machine, where a name or a path is made of words."""
    if len(value) < least or not _TOKEN().match(value) or _MEASURE().match(value):
        return False
    pieces = _PIECES().findall(value)
    if not pieces:
        return False
    is_constant = "_" in value and value.isupper()
    has_short_pieces = len(pieces) > 3 and sum(map(len, pieces)) < 3 * len(pieces)
    return (not _WORDS().match(value) or (has_short_pieces and not is_constant)) and not identifiers.is_words(value)


def is_no_word(value: str) -> bool:
    """Could not be the next word of a sentence."""
    if len(value) < 4 or _MEASURE().match(value) or identifiers.is_compound(value):
        return False
    return bool(_MIXED().match(value) or _PHRASE().match(value) or _RUN_TOGETHER().match(value)) or (
        value.isalpha() and is_random(value, 8)
    )


def is_strong(value: str) -> bool:
    """Meets the usual rules for a password, as few other things in a sentence do."""
    has_symbol = any(symbol in value for symbol in "!@#$%^&*")
    is_varied = any(map(str.islower, value)) and (has_symbol or any(map(str.isupper, value)))
    is_word = len(value) >= 8 and " " not in value and not _ADDRESS_OR_ID().match(value)
    return is_word and is_varied and any(map(str.isdigit, value)) and is_no_word(value)


def is_issued(value: str) -> bool:
    """Long, random and in both cases, so no digest, and without the prefix of an id."""
    is_mixed = value not in (value.lower(), value.upper())
    return is_mixed and is_random(value, 24) and not _ADDRESS_OR_ID().match(value)
