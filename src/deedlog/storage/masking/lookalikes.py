"""Telling secrets from values that only look like them: names in programs, public addresses and placeholders."""

from itertools import pairwise

from deedlog.storage.masking.policy import BLANK, lazy

# The 250 commonest pairs of letters in the words of source code: each first letter, then those that follow it.
# They make up 96% of the pairs in such words, and 37% of those in a random string.
_FOLLOWERS = """
    abcdgiklmnprstuvy baeilorsu cacehiklorstuy dadeilorsu eacdefglmnpqrstvwx faefiloru gaeghinorsu haeiort
    iabcdefglmnoprstvxz keis ladeilostuy mabeimopsu nacdefgiklnostuv oabcdfgiklmnoprstuvw paehiloprstuy qu
    racdegiklmnorstuvy sacehiklopstuy tacehilorstuy uabcdegilmnprst vaeio waehinors xeipt yips ze
"""
_COMMON_PAIRS = frozenset((row[0], letter) for row in _FOLLOWERS.split() for letter in row[1:])

_LONGEST = 120
_NAME_PIECES = lazy(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_LONG_PART = lazy(r"[A-Za-z0-9]{8,}")
_SHORT_PARTS = lazy(r"(?:_*(?:[A-Za-z][a-z]{0,8}|[A-Z]{2,9}|(?<=_)\d)\d{0,4}(?![^_]))+\Z")
_DIGIT_INSIDE = lazy(r"\d[A-Za-z]{1,3}(?![a-z])")
_PROGRAM_NAME = lazy(r"[A-Za-z_$][\w$]*\Z")
# Numbers that are part of a term. Any other number is likelier to be part of a password.
_TERM = lazy(
    r"(?i:sha|md|aes|argon|pbkdf|base|utf_?|oauth|ipv|u?int|float|bytes|pkcs|http|socks|ec|fido|str)"
    r"(?:[1-8]|1[026]|32|58|64|128|256|384|512)(?!\d)"
    r"|(?i:x509|(?:x|ed)(?:25519|448)|secp\d{3}[kr]1|(?:rfc|erc)\d{2,4}|auth0|neo4j|k8s|i18n|web3)"
    r"|(?:(?<![A-Za-z])[vsb]|(?<=[a-z])[VSB])(?:[0-9]|64(?:[a-z]{3,6})?)(?![\da-z])|[23]D(?![a-z])|2(?i:fa)"
)
_HOLDER = r"(?i:password|passwd|pass|pwd|pw|secret|token|key|hash|value|arg)"
_FOR_SECRET = lazy(rf"(?=[a-z])[A-Za-z_]*{_HOLDER}_?[0-2]\Z|(?:[^\W_]{{1,9}}_)+{_HOLDER}\Z")
# Words that programmers put in names, and that people seldom put in passwords.
_PROGRAMMING_WORDS = frozenset(
    """
    api arg args argument array attr auth body buf buffer bytes callback cfg class column conf config confirm constant
    context credential credentials ctx current data decoded default dict encoded encrypted entry enum env error field
    file flow form func function getter handler hash hashed header id impl info input item kind length like list loader
    manager mgr model name obj object option optional options opts param parameter params path pattern payload plain
    plaintext policy prop property provider raw ref regex req request required resolved response result rule rules
    saved schema settings source spec state status stored str string supplied text type val validator value var variable
    pass passwd password passphrase pw pwd secret token key
    """.split()  # noqa: SIM905
)

# Identifiers that look random but are made to be shown: blockchain addresses, publishable keys, symbols.
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_B58 = "[1-9A-HJ-NP-Za-km-z]"

_PUBLISHABLE = lazy(
    r"(?:pk_(?:live|test)_|pk-lf-|sb_publishable_|phc_|pk\.eyJ|public-token-(?:live|test)-)[\w.=$-]+\Z"
    r"|AAAA(?:B3NzaC1yc2E|C3NzaC1lZDI1NTE5|E2VjZHNh)[\w+/=]+\Z"  # An SSH public key.
    r"|(?:age|npub)1[02-9ac-hj-np-z]{58}\Z|(?:xpub|ypub|zpub)\w{107}\Z"
)
_ADDRESS = lazy(
    r"(?:[\w-]{1,16}[:/]){0,4}0x[0-9a-fA-F]{40}(?:[:/]\d+)?\Z"  # Ethereum and its kin, also after a chain's name.
    r"|0x[0-9a-fA-F]{1,64}(?:::\w+){2}\Z"  # A coin on Sui or Aptos.
    r"|(?:bc|tb|bcrt|ltc|bnb|cosmos|osmo|inj|sei|celestia|terra|addr|addr_test|stake|asset|erd|[XP]-avax)1"
    r"[02-9ac-hj-np-z]{38,110}\Z|(?:bitcoincash:)?[qp][02-9ac-hj-np-z]{41}\Z"
    r"|ibc/[0-9A-F]{64}\Z|[\w.-]{2,64}\.(?:near|eth|sol)\Z"
    r"|(?:\w{1,12}[:-])?[GC][A-D][A-Z2-7]{54}\Z"  # Stellar, whose secret keys begin with S.
    r"|[EU]Q[A-D][\w-]{45}\Z"  # TON.
    rf"|(?:tz[1-3]|KT1){_B58}{{33}}\Z|solana:\w+[:/][\w:]+\Z"
)
# A secret can have these shapes too: Bitcoin, Litecoin, Dogecoin, Tron, XRP, Polkadot, Monero, Algorand, and a hash.
_LIKELY_ADDRESS = lazy(
    rf"(?:[13LMDT]{_B58}{{33}}|1{_B58}{{32}}|r{_B58}{{32,33}}|[15C-J]{_B58}{{46,47}}|[48]{_B58}{{94}}"
    r"|[A-Z2-7]{58}|0x[0-9a-fA-F]{62,64})\Z"
)
_SOLANA = lazy(rf"{_B58}{{32,44}}\Z")
_SYMBOL = lazy(
    r"(?=.*(?:USD|EUR|ETH|BTC|SOL|DAI|BNB|LP|ERC|UNI))\$?[A-Za-z0-9]{1,11}(?:[-_./:+][A-Za-z0-9]{1,11}){0,4}\Z"
    r"|\$?\d{0,7}[a-z]{0,4}[A-Z]{2,10}\d{0,4}(?:\.[a-z]{1,3})?\Z"
)

# What stands in a secret's place in templates, documentation and code.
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
_UUID_OR_COMMIT = lazy(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\Z|[0-9a-f]{40}\Z")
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


def is_words(value: str) -> bool:
    """Whether it can be read as words, however they are joined. A random part after some words is still random."""
    if len(value) > _LONGEST:
        return False
    parts = _LONG_PART().findall(_TERM().sub("_", value))
    return _is_mostly_words(value) and all(
        _is_mostly_words(part) and not _DIGIT_INSIDE().search(part) for part in parts
    )


def _is_mostly_words(value: str) -> bool:
    pieces = _NAME_PIECES().findall(value)
    has_one_case = value.isupper() or value.islower()
    # Among words, a run of capitals is an acronym.
    words = [piece.lower() for piece in pieces if len(piece) > 2 and piece.isalpha()]
    words = words if has_one_case else [word for word in words if word.upper() not in pieces]
    pairs = [pair in _COMMON_PAIRS or word in _PROGRAMMING_WORDS for word in words for pair in pairwise(word)]
    if len(pairs) < 3 or sum(map(len, words)) < 0.6 * sum(map(len, pieces)):
        return False
    return sum(pairs) >= 0.75 * len(pairs) and sum(piece.isdigit() for piece in pieces) <= 2


def is_plain_identifier(value: str) -> bool:
    """An identifier of words, with no number but in terms such as `sha256`."""
    if not _PROGRAM_NAME().match(value):
        return False
    rest = _TERM().sub("_", value)
    if any(map(str.isdigit, rest)) or "$" in rest[1:]:
        return False
    has_one_case = rest.islower() or rest.isupper() or rest.istitle()
    return max(map(len, rest.split("_"))) <= (9 if has_one_case else 5) or is_words(rest)


def is_compound(value: str) -> bool:
    """A plain identifier of several words."""
    return is_plain_identifier(value) and len(_NAME_PIECES().findall(value)) > 1 and (is_words(value) or "_" in value)


def is_technical(value: str) -> bool:
    """An identifier that needs no code around it to be known as one, such as `userInput` or `_Handle`."""
    if value.lower() in _PROGRAMMING_WORDS or (value.isupper() and is_variable_for_secret(value)):
        return True
    if not is_compound(value) and not (value.startswith("_") and is_plain_identifier(value)):
        return False
    is_constant = value.isupper() and "_" in value and is_words(value)
    return (
        is_constant
        or value.startswith("_")
        or any(piece.lower() in _PROGRAMMING_WORDS for piece in _NAME_PIECES().findall(value))
    )


def is_variable_for_secret(value: str) -> bool:
    """Such as `password2` or `db2_password`, which could also be a poor password."""
    return bool(_FOR_SECRET().match(value))


def could_be_identifier(value: str) -> bool:
    """Any identifier that a person might have typed, numbers and all."""
    return bool(_PROGRAM_NAME().match(value)) and bool(
        len(value) <= 7 or _SHORT_PARTS().match(value) or is_words(value) or is_plain_identifier(value)
    )


def is_publishable(value: str) -> bool:
    """A key that its issuer marks as public, whatever name it is given."""
    return bool(_PUBLISHABLE().match(value))


def is_address(value: str) -> bool:
    """The address of a wallet or a contract, in a shape that no issuer gives to its tokens."""
    return bool(_ADDRESS().match(value))


def could_name_an_asset(value: str) -> bool:
    """A symbol, a transaction's hash, or an address in a shape that a private key or an API token may have too."""
    if _SOLANA().match(value) and not value.islower():
        number = 0
        for digit in value:
            number = 58 * number + _BASE58.index(digit)
        if len(value) - len(value.lstrip("1")) + (number.bit_length() + 7) // 8 == 32:
            return True
    return bool(_LIKELY_ADDRESS().match(value) or _SYMBOL().match(value))


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER().match(value)) and not (value.isalpha() and not value.isascii())


def is_code(value: str) -> bool:
    return bool(_CODE().match(value) or _KEY_TYPE().match(value))


def is_uuid_or_commit(value: str) -> bool:
    """A UUID or a commit hash."""
    return bool(_UUID_OR_COMMIT().match(value))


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
    """Whether the value has at least `least` characters and looks generated, not made of words like a name or path."""
    if len(value) < least or not _TOKEN().match(value) or _MEASURE().match(value):
        return False
    pieces = _PIECES().findall(value)
    if not pieces:
        return False
    is_constant = "_" in value and value.isupper()
    has_short_pieces = len(pieces) > 3 and sum(map(len, pieces)) < 3 * len(pieces)
    return (not _WORDS().match(value) or (has_short_pieces and not is_constant)) and not is_words(value)


def is_no_word(value: str) -> bool:
    """Whether the value could not be the next word of a sentence."""
    if len(value) < 4 or _MEASURE().match(value) or is_compound(value):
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


def looks_like_token(value: str) -> bool:
    """Long, random and in both cases, so no digest, and without the prefix of an id."""
    is_mixed = value not in (value.lower(), value.upper())
    return is_mixed and is_random(value, 24) and not _ADDRESS_OR_ID().match(value)
