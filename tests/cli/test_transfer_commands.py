import gzip
import json

import pytest

import deedlog
from tests.support.processes import command, command_json
from tests.transcripts.samples import chat, chatgpt, lines, node
from tests.transcripts.test_importer import DATA, needs_data

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def exported(store, *arguments):
    return command("export", "--store", store, *arguments).stdout


@needs_data
def test_real_runs_come_back_exactly(store):
    path = DATA / "tau-bench" / "airline.jsonl"
    assert command("import", path, "--store", store).stdout == "50 conversations: 1,384 messages added.\n"
    found = [json.loads(line) for line in exported(store, "--format", "openai").splitlines()]
    assert {tuple(each) for each in found} == {("id", "messages")}
    given = [json.loads(line)["traj"] for line in path.read_bytes().splitlines()]
    assert json.dumps([each["messages"] for each in found]) == json.dumps(given)


def test_an_export_imports_again_under_the_same_ids(store):
    with deedlog.open(store) as mem:
        mem.conversation("odd").extend([{"no role": "\ud83d"}, {"role": "user", "n": -(2**70)}])
        mem.conversation("odd").fork("fork", at=1)
        mem.conversation("empty").describe({"title": "Nothing yet"})
        mem.conversation("hers", user="ann").append({"role": "user", "content": "Private"})
    text = exported(store)
    assert command_json("import", "-", "--store", store, input=text)["added"] == 0
    command("import", "-", "--store", "other", input=text)
    assert exported("other") == text
    with deedlog.open("other") as mem:
        assert mem.conversation("hers").state().user == "ann"


def test_a_broken_record_is_named_and_the_rest_arrives(store, tmp_path):
    (path := tmp_path / "chats.gz").write_bytes(gzip.compress(lines(chat("a"), "{oops", chat("b")).encode()))
    done = command("import", "missing", path.name, "--store", store, status=1)
    assert done.stdout == "2 conversations: 2 messages added; 2 records skipped.\n"
    assert "missing: cannot be read" in done.stderr and "chats.gz, line 2: is not JSON" in done.stderr
    with path.open("rb") as packed:
        assert command_json("import", "-", "--store", store, stdin=packed, status=1)["added"] == 0


def test_no_store_is_made_for_input_that_gives_nothing(tmp_path):
    assert "Nothing was written" in command("import", "-", input="hello\n", status=2).stderr
    private = json.dumps([chatgpt("x", "a", node("a", "root"), is_do_not_remember=True)])
    assert "is_do_not_remember" in command("import", "-", input=private).stderr
    assert not (tmp_path / ".deedlog").exists()


def test_every_format_at_an_offset(store):
    command("import", "-", "--store", store, input=lines(chat("early", "late", id="c")))
    for format in ("openai", "markdown", "events"):
        text = exported(store, "--format", format, "--at", 1)
        assert ("early" in text, "late" in text) == (True, False)
    command("export", "--store", store, "--conversation", "other", status=2)
    command("export", "--store", store, "--conversation", "c", "--format", "events", status=2)
