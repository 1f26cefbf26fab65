"""The help as one piece, and what is said about wrong usage."""

from datetime import timedelta

import pytest
from typer.main import get_command

import deedlog
from deedlog.cli.entry_point import app
from tests.support.processes import command, command_json


def parameters(group):
    for name, each in group.commands.items():
        yield from parameters(each) if hasattr(each, "commands") else ((name, one) for one in each.params)


PARAMETERS = list(parameters(get_command(app)))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_every_parameter_is_explained():
    assert [(name, each.name) for name, each in PARAMETERS if not each.help] == []


def test_arguments_are_named_in_capitals():
    named = [(name, each.metavar or each.name) for name, each in PARAMETERS if each.param_type_name == "argument"]
    assert named
    assert [each for each in named if not each[1].isupper()] == []


@pytest.mark.parametrize("option", ["--key", "--signing-key", "--expires", "--limit"])
def test_an_option_takes_the_same_in_every_command(option):
    assert len({(each.metavar, *each.opts) for _, each in PARAMETERS if option in each.opts}) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("list", "Name yours with --store or DEEDLOG_STORE."),
        ("list -z", "-z. See `deedlog list --help`."),
        ("settle k --reason r", "--performed or --not-performed"),
        ("forget --user u --give-up", "--give-up goes only with --finish"),
        ("forget --finish --dry-run", "--dry-run only without it"),
        ("drill --check d --framework langgraph", "--check runs no drill"),
        ("drill --check d --repeat 9", "--check runs no drill"),
        ("verify case.jsonl --public-key k --max-age 1d", "--max-age is for a backup"),
    ],
)
def test_wrong_usage_is_explained(arguments, words):
    assert words in command(*arguments.split(), status=2).stderr


@pytest.mark.slow
def test_a_store_that_was_named_gets_no_hint():
    assert "--store" not in command("list", "--store", "elsewhere", status=2).stderr


def test_a_bucket_with_too_short_a_name_is_not_blamed_on_its_prefix():
    with deedlog.open(":memory:") as mem, pytest.raises(deedlog.InvalidInput, match="bucket's name"):
        mem.archive("s3://b/p", older_than=timedelta(0))


@pytest.mark.slow
def test_answers_say_what_they_cover():
    deedlog.generate_key("key")
    with deedlog.open(".deedlog") as mem, open("heads", "w") as heads:
        for name in "ab":
            mem.conversation(name).append({"role": "user", "content": "Hello"})
        mem.remember("We deploy on Fabric", user="u")
        heads.write(command("sign", "--signing-key", "key").stdout)
    assert len(command_json("list", "-n", 1)) == 1
    assert "Without --user" in command("facts").stdout
    assert "every signed head" in command("verify", "--signed", "heads", "--public-key", "key.pub").stdout
