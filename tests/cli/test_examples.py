"""The help: where it starts, and the examples that end it."""

import pytest
import typer

from deedlog.cli.examples import EXAMPLES
from tests.support import command_lines

COMMANDS = dict(command_lines.commands())
FIRST = ["demo", "list", "show", "approvals", "approve"]


@pytest.fixture
def help_of(monkeypatch, capsys):
    def printed(name):
        command_lines.root().main([*name.split(), "--help"], standalone_mode=False)
        return capsys.readouterr().out

    monkeypatch.setenv("COLUMNS", "80")
    return printed


def test_no_example_is_of_a_command_that_has_gone():
    assert EXAMPLES.keys() == COMMANDS.keys()


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_ends_with_examples_that_are_real_calls_of_the_command(help_of, name):
    lines = [line.strip() for line in help_of(name).rpartition("╯")[2].splitlines()]
    shown = [line for line in lines if line.startswith("deedlog ")]
    assert shown == EXAMPLES[name] != [], "Each example has to fit on one line."
    for line in shown:
        (arguments,) = command_lines.invocations(line)
        assert command_lines.parse(arguments).split()[: len(name.split())] == name.split()


def test_a_newcomer_sees_five_commands_first_and_last(help_of):
    panel = help_of("").split("╭")[2].splitlines()
    assert "Start here" in panel[0]
    assert [line.split()[1] for line in panel[1:-1] if line[2] != " "] == FIRST
    assert [line.split()[1] for line in EXAMPLES[""]] == FIRST


@pytest.mark.parametrize(
    "line",
    [
        "deedlog aprove ap-1",
        "deedlog approve",
        "deedlog approve ap-1 ap-2",
        "TOKEN=$(deedlog token create bot --rol agent)",
        "docker compose exec service deedlog export --format pdf > out",
        "deedlog demo && deedlog list \\\n  -n many",
    ],
)
def test_a_wrong_example_would_be_noticed(line):
    with pytest.raises((AssertionError, typer.TyperException)):
        [command_lines.parse(each) for each in command_lines.invocations(line)]
