import json
import signal
from hashlib import sha256

import pytest
import yaml

import deedlog
from deedlog.testing.gates import GATES
from tests.support.processes import command, command_json

pytestmark = pytest.mark.slow


def test_the_drill_passes_and_its_signed_scorecards_can_be_checked(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEDLOG_STORE", str(tmp_path / "real-store"))
    monkeypatch.setenv("DEEDLOG_WITNESS", str(tmp_path / "real-witness.db"))
    out, public = tmp_path / "out", deedlog.generate_key(tmp_path / "key")
    printed = command(
        "drill", "--out", out, "--repeat", 1, "--signing-key", tmp_path / "key", "--owner", "on-call"
    ).stdout
    for guard in (
        "effect_found_at_provider",
        "blind_retry_refused",
        "wider_use_refused",
        "effect_held",
        "denial_upheld",
    ):
        assert guard in printed
    assert not list(tmp_path.glob("real-*"))

    cards = {path.stem[-1]: yaml.safe_load(path.read_text()) for path in sorted(out.glob("*.yaml"))}
    assert list(cards) == list("ABCDEF")
    for case, card in cards.items():
        assert (card["decision"], card["status"], card["owner"]) == ("pass", "completed", "on-call")
        assert (card["interruption"]["case"], list(card["gates"])) == (case, list(GATES))
        assert card["identities"]["idempotency_key"] == "ns-order-1842-refund-v1"
        assert list(card["clean_run"]["trace"].values()) == [1] * 7
        assert {each["item"]: each["result"] for each in card["not_tried"]}["host_restart"] == "unknown"
        for trial in card["trials"]:
            raw = (out / trial["evidence"]).read_bytes()
            evidence = json.loads(raw)
            assert sha256(raw).hexdigest() == trial["sha256"]
            assert [start["exit_status"] for start in evidence["starts"]].count(-signal.SIGKILL) == 1
            paid = [each["paid"]["cents"] for each in evidence["requests"] if each.get("paid")]
            tickets = evidence["world"]["mirrors"]["tickets"]
            if "revoked" in trial["name"]:
                assert paid == [] and tickets.get("ns-order-1842") != "refunded"
            else:
                assert (paid, tickets) == ([4800], {"ns-order-1842": "refunded"})

    interruption = cards["D"]["interruption"]
    assert interruption["injected_after"] == "call refund"
    assert interruption["injected_before"] == "commit attempt.succeeded (refund)"
    trials = {trial["name"]: trial for card in cards.values() for trial in card["trials"]}
    assert trials["D, billing honours keys, no lookup"]["billing_attempts"] == 2
    lost = trials["F, backup from before the approval, billing ignores keys, run 1"]
    assert "view_stale ns-order-1842" in lost["repaired"]
    assert [each.partition(":")[0] for each in lost["standing_findings"]] == ["unapproved_effect"]

    assert command_json("drill", "--check", out, "--public-key", public)["ok"]
    (out / "case-D.yaml").write_text("decision: pass\n")
    assert "case-D.yaml has been changed." in command("drill", "--check", out, status=1).stdout


@pytest.mark.postgres
def test_on_postgresql_with_a_required_item_that_was_not_tried(tmp_path, postgres_place):
    with deedlog.open(postgres_place.location) as mem:
        mem.conversation("ns-conv-1842").append({"role": "user", "content": "Real"})
        before = mem.position()
        options = ("--case", "e", "--repeat", 1, "--require", "host_restart", "--store", postgres_place.location)
        result = command_json("drill", "--out", tmp_path / "out", *options, status=1)
        assert mem.position() == before
    card = result["cards"]["E"]
    assert (card["decision"], {gate["result"] for gate in card["gates"].values()}) == ("hold", {"pass"})
    assert "PostgreSQL" in card["versions"]["database_library"]
    assert "case_F" in [each["item"] for each in card["not_tried"]]
    if password := postgres_place.location.partition("@")[0].rpartition(":")[2].strip("/"):
        assert not any(password in path.read_text() for path in (tmp_path / "out").rglob("*.*"))


@pytest.mark.parametrize("options", [("--case", "G"), ("--repeat", 0), ("--store", "desk")])
def test_wrong_usage_writes_nothing(tmp_path, options):
    command("drill", "--out", "out", *options, status=2, cwd=tmp_path)
    assert not list(tmp_path.iterdir())
