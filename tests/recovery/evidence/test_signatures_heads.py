import json

import msgspec
import pytest

import deedlog
from deedlog.events.errors import InvalidInput, NewerFormat
from deedlog.recovery.signatures import BadSignature, check_heads, generate_key, is_signed, sign_head
from deedlog.replay.verification import verify
from tests.recovery.evidence.standalone_verifier import fields
from tests.support.world import said


@pytest.fixture
def head(key):
    with deedlog.open(":memory:") as mem:
        mem.conversation("c").append(said("a"))
        return msgspec.to_builtins(sign_head(mem._runtime.reader, key))


def problems(mem, signed, public_key):
    known = dict.fromkeys(check_heads(signed, public_key), "a signed head")
    return [each.kind for each in verify(mem._runtime.reader, known).problems]


def test_a_log_cut_short_is_caught(mem, place, key, public_key):
    signed = [sign_head(mem._runtime.reader, key)]
    for text in "abc":
        mem.conversation("c").append(said(text))
        signed.append(sign_head(mem._runtime.reader, key))
    assert problems(mem, signed, public_key) == []
    place.cut_back(2)
    assert mem.verify().ok and problems(mem, signed, public_key) == ["cut_short"]


def test_a_log_rewritten_from_scratch_is_caught(place, key, public_key):
    with deedlog.open(place.location) as mem:
        mem.conversation("c").extend(map(said, "ab"))
        signed = sign_head(mem._runtime.reader, key)
    place.wipe()
    with deedlog.open(place.location) as mem:
        mem.conversation("c").extend(map(said, "axy"))
        assert mem.verify().ok and problems(mem, signed, public_key) == ["other_history"]


def test_the_signed_bytes_are_as_documented(head, public_key):
    log_id, link, signer = (bytes.fromhex(head[name]) for name in ("log_id", "link", "public_key"))
    data = fields("deedlog head", 1, "default", log_id, 1, 1, link, head["time"], signer)
    assert is_signed(public_key, head["signature"], data)


def test_no_field_can_be_changed(head, public_key):
    for name, value in head.items():
        other = value - 1 if isinstance(value, int) else value[:-1] + "01"[value[-1] == "0"]
        with pytest.raises(BadSignature):
            check_heads(head | {name: other}, public_key)


def test_the_key_inside_is_not_believed(head, tmp_path):
    other = generate_key(tmp_path / "other")
    for forged in (head, head | {"public_key": other}):
        with pytest.raises(BadSignature):
            check_heads(forged, other)
    with pytest.raises(InvalidInput, match="public key"):
        check_heads(head, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_are_read_however_they_were_saved(head, public_key, tmp_path, encoding):
    lines = (json.dumps(head, indent=indent) + "\r\n" for indent in (None, 2))
    (tmp_path / "heads").write_bytes(b"".join(line.encode(encoding) for line in lines))
    assert check_heads(tmp_path / "heads", public_key) == [check_heads(head, public_key)[0]] * 2


@pytest.mark.parametrize("text", ["", "[]", "{", "1", "{}", "[" * 9999, '{"\\ud800": 1}', '{"format": 2}'], ids=len)
def test_a_file_without_whole_heads_is_no_pass(public_key, tmp_path, text):
    (tmp_path / "heads").write_text(text)
    with pytest.raises(NewerFormat if "format" in text else InvalidInput):
        check_heads(tmp_path / "heads", public_key)
