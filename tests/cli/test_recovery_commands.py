import pytest

import deedlog
from tests.support.processes import command, command_json
from tests.support.world import said

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_the_store(store, tmp_path, monkeypatch):
    monkeypatch.setenv("DEEDLOG_STORE", store)
    monkeypatch.chdir(tmp_path)


def test_the_runbook(place, store, tmp_path, billing, monkeypatch):
    monkeypatch.setenv("DEEDLOG_WITNESS", str(tmp_path / "witness.db"))
    refund = billing.refund(deedlog.Provider("billing"))
    with deedlog.open(store) as mem:
        mem.conversation("c").append(said("hi"))
        assert "Verified" in command("backup", "b", "--restore-point", "lsn 7").stdout
        mem.run("r").call(refund, order=1842, cents=4800)
    assert command_json("verify", "b", "--max-age", "1h")["ok"]
    assert "--replace" in command("restore", "b", status=2).stderr
    assert "lsn 7" in command("restore", "b", "--replace").stdout
    with deedlog.open(store) as mem, pytest.raises(deedlog.EffectHeld):
        mem.run("r").call(refund, order=1842, cents=4800)
    assert "attempt_lost" in command("backfill", status=1).stdout
    assert command_json("release", "--all", "--reason", "checked")["still_held"] == ["order-1842-refund"]
    assert command_json("release", "order-1842-refund", "--reason", "checked")["still_held"] == []
    command("retire-witness", "--reason", "moving")
    assert all(kind in command("log").stdout for kind in ("store.restored", "effect.held", "witness.retired"))


def test_a_damaged_backup_is_status_1_and_a_missing_one_2(mem, tmp_path):
    mem.conversation("c").append(said("hi"))
    mem.backup(tmp_path / "b")
    next((tmp_path / "b").glob("*.zst")).write_bytes(b"")
    assert "FAILED" in command("verify", "--store", "b", status=1).stdout
    assert "damaged" in command("restore", "b", "--store", "new", status=1).stderr
    assert "no backup" in command("verify", "nowhere", status=2).stderr
    assert not (tmp_path / "new").exists()


def test_signed_heads_and_evidence(place, mem, tmp_path):
    for text in "ab":
        mem.conversation("c").append(said(text))
    deedlog.generate_key(tmp_path / "key")
    (tmp_path / "heads").write_text(command("sign", "--signing-key", "key").stdout)
    mem.evidence(tmp_path / "bundle", key=tmp_path / "key")
    assert command_json("verify", "bundle", "--public-key", "key.pub")["events"] == 2
    place.cut_back(1)
    assert "signed head" in command("verify", "--signed", "heads", "--public-key", "key.pub", status=1).stdout
