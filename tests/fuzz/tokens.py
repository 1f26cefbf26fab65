"""Cursors, evidence bundles and signed heads. None that was changed in meaning may be accepted."""

import base64
import json

import deedlog
from tests.fuzz import mutations
from tests.support.world import Clock, said


def _memory(tenant="default"):
    mem = deedlog.open(":memory:", tenant, clock=Clock())
    mem.conversation("c").extend(map(said, "abcde"))
    mem.forget(seq=5)
    return mem


def cursors(folder):
    chat, foreign = (_memory(tenant).conversation("c") for tenant in ("default", "other"))
    sound, others = chat.page(limit=2).next, [foreign.page(limit=2).next, chat.page(limit=1, role="user").next]

    def attempt(rng):
        text = rng.choice((sound, sound, sound, *others))
        cursor = rng.choice(
            (
                base64.urlsafe_b64encode(mutations.of_bytes(rng, base64.urlsafe_b64decode(text))).decode(),
                mutations.of_bytes(rng, text.encode()).decode(errors="surrogateescape"),
                mutations.of_value(rng, text),
            )
        )
        try:
            chat.page(**{rng.choice(("after", "before")): cursor})
        except deedlog.InvalidCursor:
            return "refused"
        # Base64 has two alphabets, and allows padding.
        assert cursor is None or base64.b64decode(cursor, b"-_") == base64.urlsafe_b64decode(sound)
        return "accepted"

    return attempt


def bundles(folder):
    public_key, path = deedlog.generate_key(folder / "key"), folder / "bundle.jsonl"
    with _memory() as mem:
        mem.evidence(path, key=folder / "key")
    sound = path.read_bytes()

    def attempt(rng):
        path.write_bytes(data := mutations.of_lines(rng, sound))
        report = deedlog.verify_evidence(path, public_key=public_key)
        assert report.ok != bool(report.problems)
        assert not report.ok or _values(data) == _values(sound), "a changed bundle passes"
        return "accepted" if report.ok else "refused"

    return attempt


def signed_heads(folder):
    public_key, path, mem = deedlog.generate_key(folder / "key"), folder / "heads.jsonl", _memory()
    head = mem.sign_head(folder / "key")
    fields = {name: getattr(head, name) for name in head.__struct_fields__}

    def attempt(rng):
        path.write_bytes(data := mutations.of_lines(rng, json.dumps(fields).encode()))
        try:
            assert mem.verify(signed=path, public_key=public_key).ok
        except deedlog.DeedlogError:
            return "refused"
        text = data.translate(None, b"\0\xef\xbb\xbf\xff\xfe")  # What byte order marks and UTF-16 add.
        assert all(str(value).encode() in text for value in fields.values()), "a changed head passes"
        return "accepted"

    return attempt


def _values(data):
    return [json.loads(line) for line in data.splitlines() if line.strip()]
