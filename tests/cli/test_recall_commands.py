import pytest

import deedlog
from tests.support.processes import command, command_json
from tests.support.recall import say

pytestmark = pytest.mark.slow

APP = """import deedlog
def embed(texts):
    raise OSError("the key is restricted")
app = deedlog.Recall(embedder=deedlog.Embedder("mine", embed))
"""


def test_the_commands(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "myapp.py").write_text(APP)
    user = ("--user", "u")
    command("recall", "anything", status=2)
    command("remember", "We deploy on Heroku", "--topic", "platform", *user)
    assert "It retires 1" in command("remember", "We deploy on \x1b[2JFabric", "--topic", "platform", *user).stdout
    found = command_json("recall", "where do we deploy?", *user)
    assert ([hit["seq"] for hit in found["hits"]], found["confident"]) == ([2], True)
    printed = command("recall", "deploy", "--history", "--explain", "--app", "myapp:app", *user)
    assert "OUTDATED, see 2" in printed.stdout and "\x1b" not in printed.stdout and "restricted" in printed.stderr
    assert "FAILS" in command("doctor", "--probe", "--app", "myapp:app", status=1).stdout
    assert "2 documents" in command("index", "--rebuild").stdout
    assert command_json("recall", "deploy", "--at", 1, "--budget", 100, *user)["seqs"] == [1]
    assert "Fabric" in command("notes", *user).stdout
    command("retract", 2, *user)
    assert command("facts", "--history", *user).stdout.count("retired") == 2


def test_pages_passages_and_corrections(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with deedlog.open("desk") as mem:
        say(mem, "Some words. " * 150 + "I'm allergic to peanuts", "I meant cashews", conversation="c")
    asked = ("recall", "What am I allergic to?", "--user", "u", "--store", "desk", "-n", 1)
    first = command(*asked).stdout
    second = command(*asked, "--after", first.split()[-1]).stdout
    assert "cashews" in first and "OUTDATED, see 2" in second and "peanuts" in second and " to 1,823" in second


@pytest.mark.postgres
def test_on_postgres(postgres_place):
    store = ("--store", postgres_place.location)
    command("remember", "We deploy on Fabric", *store)
    assert command_json("recall", "deploy", *store)["confident"]
