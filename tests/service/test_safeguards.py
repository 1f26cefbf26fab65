import os
import re
from pathlib import Path

import pytest

import deedlog
from deedlog.memory.runtime import runtime_of
from tests.support.console import visit
from tests.support.world import said


@pytest.fixture
def folder(mem, tmp_path):
    mem.conversation("c").append(said("hello"))
    mem.backup(tmp_path / "backup")
    return tmp_path / "backup"


def metric(served, name):
    return float(re.search(rf"^deedlog_{name}{{.*}} (.*)$", served.http(served.admin).get("/metrics").text, re.M)[1])


def flip_a_byte(path):
    before, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("harm", [flip_a_byte, Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_backup_whose_data_is_harmed_is_red_without_anyone_asking(serve, store, clock, folder, harm):
    served = serve(store, clock=clock, backups=folder)
    page = visit(served.browser(served.admin), "/store")
    assert (page.alarms, metric(served, "backup_ok")) == ("", 1)
    harm(next(folder.glob("*.zst")))
    assert (metric(served, "backup_ok"), metric(served, "backup_timestamp_seconds")) == (0, 0)
    assert "cannot be relied on" in page.press("Verify now").alarms


def test_verify_now_reads_files_that_do_not_seem_to_have_changed(serve, store, clock, folder, monkeypatch):
    monkeypatch.setattr("deedlog.service.safeguards._stamp", str)
    served = serve(store, clock=clock, backups=folder)
    page = visit(served.browser(served.admin), "/store")
    flip_a_byte(next(folder.glob("*.zst")))
    assert "does not match its digest" in page.press("Verify now").alarms


def test_a_backup_that_is_too_old_is_red_until_the_next(serve, store, mem, clock, folder):
    clock.advance(hours=27)
    served = serve(store, clock=clock, backups=folder)
    pages = served.browser(served.admin)
    assert ("too old" in visit(pages, "/store").alarms, metric(served, "backup_ok")) == (True, 0)
    mem.backup(folder)
    assert (visit(pages, "/store").alarms, metric(served, "backup_ok")) == ("", 1)


@pytest.mark.parametrize("kind", ["named", "named only in the log", "default"])
def test_a_witness_that_is_gone_is_red(serve, store, tmp_path, billing, kind):
    witness = None if kind == "default" else str(tmp_path / "witness")
    with deedlog.open(store, witness=witness) as mem:
        mem.run("r").call(billing.refund(), order=1, cents=1)
        path = Path(runtime_of(mem).detector.witness.label)
    served = serve(store, witness=witness if kind == "named" else None)
    pages = served.browser(served.admin)
    assert (visit(pages, "/store").alarms, metric(served, "witness_ok")) == ("", 1)
    path.unlink()
    page = visit(pages, "/store")
    assert ("might go unnoticed" in page.alarms, "notices a rollback" in page.text) == (True, False)
    assert metric(served, "witness_ok") == 0
