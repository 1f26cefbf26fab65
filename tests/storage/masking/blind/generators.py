"""Made-up secrets for the forms, drawn at run time."""

import base64
import json
import random
import string
import uuid
from collections.abc import Iterator

from tests.storage.masking.examples import Case

_ALNUM = string.ascii_letters + string.digits
_ALPHABETS = {
    "hex": "0123456789abcdef",
    "alnum": _ALNUM,
    "upper": string.ascii_uppercase + string.digits,
    "urlsafe": _ALNUM + "-_",
    "base64": _ALNUM + "+/",
    "digits": string.digits,
}
_SYMBOLS = "!@#$%^&*-_+=?"
_WORDS = """
    summer winter autumn spring dragon falcon monkey tiger otter badger coffee
    mango pepper biscuit waffle purple orange silver maple cedar river harbor
    thunder sunshine rocket guitar trombone castle lantern marble pickle walnut
    chelsea boston denver lisbon bailey charlie oscar molly welcome phoenix
    compass meadow glacier penguin cactus velvet anchor pirate
""".split()  # noqa: SIM905
_LEET = {"a": "4", "e": "3", "i": "1", "o": "0", "s": "5"}


def _chars(alphabet: str, n: int, rng: random.Random) -> str:
    return "".join(rng.choices(alphabet, k=n))


def _b64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _human_password(rng: random.Random) -> str:
    a, b, c = rng.sample(_WORDS, 3)
    year, number = rng.randint(1975, 2026), rng.randint(1, 999)
    symbol = rng.choice("!!!!@#$&*")
    leet = a[0].upper() + "".join(_LEET.get(ch, ch) if rng.random() < 0.7 else ch for ch in a[1:])
    weighted = [
        (f"{a.title()}{year}{symbol}", 22),
        (f"{a.title()}{symbol}{number}", 12),
        (f"{leet}{symbol}{number % 100}", 16),
        (f"{a.title()}{b.title()}{number}", 14),
        (f"{a.title()}{b.title()}{number % 100}{symbol}", 10),
        (f"{a}{number}", 12),
        (f"{a}_{b}{number % 100}", 6),
        (f"{a}-{b}-{c}-{number % 100}", 5),
        (f"{a}{b}{c}", 3),
    ]
    shapes, weights = zip(*weighted, strict=True)
    return rng.choices(shapes, weights)[0]


def _random_password(rng: random.Random) -> str:
    classes = (string.ascii_lowercase, string.ascii_uppercase, string.digits, _SYMBOLS)
    chars = [rng.choice(group) for group in classes]
    chars += rng.choices(_ALNUM + _SYMBOLS, k=rng.randint(12, 20) - len(chars))
    rng.shuffle(chars)
    return "".join(chars)


def _jwt(rng: random.Random) -> str:
    alg, signature_bytes = rng.choice([("HS256", 32), ("ES256", 64), ("RS256", 256)])
    header = {"alg": alg, "typ": "JWT"}
    if alg != "HS256":
        header["kid"] = _chars(_ALPHABETS["hex"], 16, rng)
    issued = rng.randint(1_700_000_000, 1_780_000_000)
    claims = {"sub": _chars(_ALNUM, 12, rng), "iat": issued, "exp": issued + 3600}
    if rng.random() < 0.5:
        claims["iss"] = "https://auth.example.com/"
    parts = [json.dumps(p, separators=(",", ":")).encode() for p in (header, claims)]
    return ".".join(map(_b64url, [*parts, rng.randbytes(signature_bytes)]))


def _pem_body(rng: random.Random) -> str:
    body = base64.b64encode(rng.randbytes(rng.choice([121, 256, 610, 1192]))).decode()
    return "\n".join(body[i : i + 64] for i in range(0, len(body), 64))


def secret(kind: str, rng: random.Random) -> str:
    """Return a secret of this kind. In "name:N", N counts characters.

    "base64:N" has no padding: a template that wants it puts "=" after the marker.
    """
    if kind == "pw":
        return _human_password(rng)
    if kind == "pw-random":
        return _random_password(rng)
    if kind == "uuid":
        return str(uuid.UUID(int=rng.getrandbits(128), version=4))
    if kind == "jwt":
        return _jwt(rng)
    if kind == "pem":
        return _pem_body(rng)
    name, _, length = kind.partition(":")
    if name in _ALPHABETS and length.isdecimal() and int(length) > 0:
        return _chars(_ALPHABETS[name], int(length), rng)
    raise ValueError(f"unknown kind of secret: {kind!r}")


def drawn(seed: int, forms: list[tuple[str, str]]) -> Iterator[Case]:
    rng = random.Random(seed)
    for form, kind in forms:
        made = secret(kind, rng)
        yield Case(form, form.replace("§", made), made)
