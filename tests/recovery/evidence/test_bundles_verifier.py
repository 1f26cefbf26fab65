"""Our verifier and the standalone one must agree."""

import json
import subprocess
import sys
import tracemalloc

import pytest
from msgspec.structs import replace

import deedlog
from deedlog.recovery import bundles
from deedlog.recovery.bundles import is_bundle, verify_bundle, write_bundle
from deedlog.recovery.signatures import generate_key
from tests.recovery.evidence import standalone_verifier
from tests.support.world import said


@pytest.fixture
def path(tmp_path, key, monkeypatch):
    """Five events: the third is erased, and the fifth withheld."""
    with deedlog.open(":memory:") as mem:
        mem.conversation("c").extend(map(said, ["a", 'é\u2028"\n', "c", "d"]), key="k")
        mem.conversation("other").append(said("e"))
        log = mem._runtime.reader.log
        read = log.read
        monkeypatch.setattr(log, "read", lambda *at: [replace(e, body=None) if e.seq == 3 else e for e in read(*at)])
        write_bundle(mem._runtime.reader, tmp_path / "bundle", key, conversation="c")
    return tmp_path / "bundle"


def passes_standalone(path, public_key):
    command = [sys.executable, "-I", "-S", standalone_verifier.__file__, path, public_key]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout + done.stderr).startswith("FAILED" if done.returncode else "OK"), done.stderr
    return done.returncode == 0


def edited(lines, at, **changes):
    data = json.dumps(json.loads(lines[at]) | changes, separators=(",", ":"), ensure_ascii=False).encode()
    return [*lines[:at], data, *lines[at + 1 :]]


TAMPERING = {
    "a body edited": (lambda ls: edited(ls, 2, body="{}"), "body of event 2"),
    "an envelope edited": (lambda ls: edited(ls, 2, time_us=1), "Event 2 does not follow"),
    "a body dropped": (lambda ls: edited(ls, 2, body=None), "Event 2 must have"),
    "a body called erased": (lambda ls: edited(ls, 2, body=None, absent="erased"), "signature does not hold"),
    "withheld called erased": (lambda ls: edited(ls, 5, absent="erased"), "signature does not hold"),
    "another tenant": (lambda ls: edited(ls, 0, tenant="other"), "signature does not hold"),
    "another log": (lambda ls: edited(ls, 0, log_id="0" * 32), "log's id"),
    "the end trimmed": (lambda ls: edited(ls[:5] + ls[6:], 0, last=4), "signature does not hold"),
    "the start trimmed": (
        lambda ls: edited(ls[:1] + ls[2:], 0, first=2, previous_link=json.loads(ls[1])["link"]),
        "signature does not hold",
    ),
    "an event removed": (lambda ls: ls[:2] + ls[3:], "Event 2 is missing"),
    "no signature": (lambda ls: ls[:-1], "cut short"),
    "an event added": (lambda ls: [*ls, ls[1]], "added after"),
    "a remark added": (lambda ls: edited(ls, 6, approved=True), "not the signature"),
    "an empty range": (lambda ls: edited([ls[0], ls[6]], 0, last=0), "no events"),
    "a vast range": (lambda ls: edited(ls, 0, last=2**62), "not event 6"),
    "a vast number": (lambda ls: edited(ls, 1, epoch=2**70), "not event 1"),
    "a later format": (lambda ls: edited(ls, 0, deedlog_evidence=2), "later version"),
    "deep nesting": (lambda ls: [b'{"a":' + b"[" * 60_000], "not the header"),
    "not UTF-8": (lambda ls: [ls[0], ls[1].replace(b"salt", b"\xff")], "not event 1"),
    "half a character": (lambda ls: [ls[0], ls[1].replace(b"salt", b"\\ud800")], "not event 1"),
    "nothing": (lambda ls: [], "cut short"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TAMPERING)
def test_tampering_is_caught_and_named(path, public_key, name):
    tamper, problem = TAMPERING[name]
    path.write_bytes(b"\n".join(tamper(path.read_bytes().splitlines())))
    result = verify_bundle(path, public_key)
    assert not result.ok and problem in result.problems[0]
    assert not passes_standalone(path, public_key)


@pytest.mark.slow
@pytest.mark.parametrize(("mark", "line_end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_a_good_bundle_passes_under_its_own_key_alone(path, public_key, tmp_path, mark, line_end):
    path.write_bytes(mark + path.read_bytes().replace(b"\n", line_end))
    result, other = verify_bundle(path, public_key), generate_key(tmp_path / "other")
    assert (result.ok, result.signer, result.bodies, result.erased, result.withheld) == (True, public_key, 3, 1, 1)
    assert is_bundle(path) and not is_bundle(tmp_path / "other") and not is_bundle(tmp_path)
    assert passes_standalone(path, public_key)
    assert not verify_bundle(path, other).ok and not passes_standalone(path, other)


def test_without_a_key_it_is_no_pass(path):
    result = verify_bundle(path, None)
    assert (result.ok, result.signer, len(result.problems)) == (False, None, 1) and "unchecked" in result.problems[0]


def test_no_byte_can_be_changed(path, public_key):
    data = path.read_bytes()
    for at in range(0, len(data) - 1, 3):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        assert not verify_bundle(path, public_key).ok, at


def test_an_endless_line_is_not_read_whole(path, public_key, monkeypatch):
    monkeypatch.setattr(bundles, "MOST_LINE_BYTES", 100_000)
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[0] + b"x" * 20_000_000)
    tracemalloc.start()
    problems, (_, peak) = verify_bundle(path, public_key).problems, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "too long" in problems[0] and peak < 2_000_000
