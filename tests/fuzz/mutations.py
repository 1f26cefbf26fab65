"""Damage to bytes, and damage to the values inside them, which gets past a parser's first checks."""

import copy
import json

_ODD_VALUES = (
    *(
        None,
        True,
        False,
        0,
        -1,
        1,
        2,
        0.5,
        1e308,
        float("nan"),
        float("inf"),
        2**31,
        2**63 - 1,
        -(2**63),
        2**63,
        10**30,
    ),
    *("", " ", "\0", "\ud83d", "é" * 3, "x" * 1100, "../..", "0", "ff", "user", "assistant", "tool", "message"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2026-02-30", "2026-03-01T09:00:00"),
    *([], {}, [[]], [None], [{}], {"": ""}, {"type": "text"}, {"role": "user"}, [{"type": "tool_use"}]),
)
_ODD_BYTES = (
    *(b"\0", b"\n", b"\r", b'"', b"\\", b"{", b"}", b"[", b"]", b",", b":", b"-", b"=", b"\xff\xfe", b"\xef\xbb\xbf"),
    *(b"\xed\xa0\xbd", b"\\ud83d", b"\\u0000", b"1e999", b"9" * 20, b"9" * 5000, b"[" * 3000, b'{"a":' * 200),
)


def of_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 1, 2, 5))):
        start = rng.randint(0, len(data))
        end = min(start + rng.choice((0, 1, 1, 4, 30, 300)), len(data))
        match rng.randrange(7):
            case 0 | 1 if start < len(data):
                data[start] ^= 1 << rng.randrange(8)
            case 2:
                del data[start:]
            case 3:
                data[start:start] = data[start:end] * rng.choice((1, 2, 20))
            case 4:
                data[start:end] = rng.randbytes(rng.choice((0, end - start)))
            case _:
                data[start:end] = rng.choice(_ODD_BYTES)
    return bytes(data)


def of_value(rng, value, odd=_ODD_VALUES):
    holder = [copy.deepcopy(value)]
    for _ in range(rng.choice((1, 1, 2, 4))):
        places = list(_places(holder))
        (parent, key), (other, other_key) = rng.choice(places), rng.choice(places)
        match rng.randrange(8):
            case 0 if parent is not holder:
                del parent[key]
            case 1 if isinstance(parent, list) and parent is not holder:
                parent.insert(rng.randint(0, len(parent)), copy.deepcopy(parent[key]))
            case 2 | 3:  # As when an id names its own parent.
                parent[key] = copy.deepcopy(other[other_key])
            case 4 if type(parent[key]) is int:
                parent[key] += rng.choice((-1, 1))
            case _:
                parent[key] = copy.deepcopy(rng.choice(odd))
    return holder[0]


def of_lines(rng, data):
    """Of a file with a JSON value on each line."""
    if rng.random() < 0.3:
        return of_bytes(rng, data)
    lines = of_value(rng, [json.loads(line) for line in data.splitlines()])
    return b"".join(_encoded(line) + b"\n" for line in (lines if isinstance(lines, list) else [lines]))


def _encoded(value):
    return json.dumps(value, separators=(",", ":")).encode()


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
