import json

import typer
from typer.testing import CliRunner

from deedlog.cli import audit_commands
from deedlog.recovery.bundles import verify_bundle
from deedlog.recovery.signatures import check_heads
from tests.support.world import said


def run(command, *arguments):
    app = typer.Typer()
    app.command()(command)
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_from_a_new_key_to_a_verified_bundle(mem, store, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEEDLOG_STORE", store)
    monkeypatch.setenv("DEEDLOG_SIGNING_KEY", "key")
    for name in "abab":
        mem.conversation(name).append(said("hello"))
    public_key = json.loads(run(audit_commands.keygen, "key", "--json"))["public_key"]
    (line,) = run(audit_commands.sign).splitlines()
    assert check_heads(json.loads(line), "key.pub")[0].seq == 4
    written = run(audit_commands.evidence, "out", "--from", "2", "--to", "3", "--conversation", "a")
    assert "2 to 3; bodies: 1 included, 0 erased, 1 withheld" in written

    audit_commands.say_bundle(verify_bundle("out", public_key))
    assert capsys.readouterr().out.startswith("OK: 2 events")
    audit_commands.say_bundle(verify_bundle("out", None))
    assert capsys.readouterr().out.startswith("FAILED.\n  The signer is unchecked")
