"""Verifies an evidence bundle from docs/how-to/evidence.md alone: standalone_verifier.py BUNDLE PUBLIC_KEY_IN_HEX"""

import json
import sys
from hashlib import sha256, sha512

# Ed25519 works on the curve -x^2 + y^2 = 1 + D x^2 y^2, modulo P. Its base point has the order L.
P = 2**255 - 19
L = 2**252 + 27742317777372353535851937790883648493
D = -121665 * pow(121666, -1, P) % P


def require(condition, problem):
    if not condition:
        raise ValueError(problem)


def add(a, b):
    cross = D * a[0] * b[0] * a[1] * b[1]
    x = (a[0] * b[1] + a[1] * b[0]) * pow(1 + cross, -1, P)
    y = (a[1] * b[1] + a[0] * b[0]) * pow(1 - cross, -1, P)
    return x % P, y % P


def times(number, point):
    total = (0, 1)
    for bit in bin(number)[2:]:
        total = add(add(total, total), point) if bit == "1" else add(total, total)
    return total


def point_from(number):
    """The top bit of 256 says whether x is odd, and the rest is y."""
    is_odd, y = divmod(number, 2**255)
    square = (y * y - 1) * pow(D * y * y + 1, -1, P) % P
    x = pow(square, (P + 3) // 8, P)
    if x * x % P != square:
        x = x * pow(2, (P - 1) // 4, P) % P
    require(y < P and x * x % P == square and (x or not is_odd), "not a point of the curve")
    return x if x % 2 == is_odd else P - x, y


def is_signed(key, signature, message):
    parts = key, signature[:32], signature[32:], sha512(signature[:32] + key + message).digest()
    a, r, s, k = (int.from_bytes(part, "little") for part in parts)
    base = point_from(4 * pow(5, -1, P) % P)
    return len(signature) == 64 and s < L and times(s, base) == add(point_from(r), times(k % L, point_from(a)))


def fields(*values):
    data = b""
    for value in values:
        if isinstance(value, int):
            value = value.to_bytes(8, "big", signed=True)
        value = value.encode() if isinstance(value, str) else value
        data += len(value).to_bytes(4, "big") + value
    return data


def verify(file, key):
    raw, lines = bytes.fromhex, sha256()

    def take():
        line = file.readline(128 * 2**20).rstrip(b"\r\n")
        lines.update(line + b"\n")
        return json.loads(line.decode())

    if file.read(3) != b"\xef\xbb\xbf":
        file.seek(0)
    header = take()
    first, last, link = header["first"], header["last"], raw(header["previous_link"])
    require(header["deedlog_evidence"] == 1 and 1 <= first <= last, "an unusable header")
    require(raw(header["public_key"]) == key, "another signer")
    require(first > 1 or link == sha256(fields(raw(header["log_id"]))).digest(), "another log")
    for seq in range(first, last + 1):
        event = take()
        covered = fields(
            link, seq, event["epoch"], event["ends_batch"], raw(event["stream"]), event["version"], event["schema"],
            event["time_us"], raw(event["body_digest"]), event["type"], raw(event["key_digest"] or ""),
        )  # fmt: skip
        link = sha256(covered).digest()
        require(event["seq"] == seq and link == raw(event["link"]), f"event {seq} does not follow")
        if event["absent"] is None:
            require(sha256(event["body"].encode()).hexdigest() == event["body_digest"], f"body {seq} is altered")
        else:
            require(event["body"] is None and event["absent"] in ("erased", "withheld"), f"body {seq} is unexplained")
    message = fields("deedlog evidence", 1, first, last, link, lines.digest())
    seal = take()
    require(list(seal) == ["signature"] and is_signed(key, raw(seal["signature"]), message), "a bad signature")
    require(not any(line.strip() for line in file), "something follows the signature")
    return f"OK: events {first} to {last}"


if __name__ == "__main__":
    try:
        with open(sys.argv[1], "rb") as bundle:
            print(verify(bundle, bytes.fromhex(sys.argv[2])))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        sys.exit(f"FAILED: {error!r}")
