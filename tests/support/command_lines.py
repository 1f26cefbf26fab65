"""Command lines as a reader would type them: finding the `deedlog` ones in shell text, and parsing them for real."""

import re
import shlex
from functools import cache

from typer.main import get_command

from deedlog.cli.entry_point import app

_OPERATORS = "();|&<>"


@cache
def root():
    return get_command(app)


def commands(group=None, path=""):
    """Every command and group, by the words after `deedlog`, in the order of the help."""
    yield path, (group := group or root())
    for name, each in getattr(group, "commands", {}).items():
        yield from commands(each, f"{path} {name}".strip())


def invocations(script):
    """The arguments of each `deedlog` in a script, also inside `$(...)` and after `docker compose exec SERVICE`."""
    for line in script.replace("\\\n", " ").splitlines():
        if not re.search(r"\bdeedlog ", line):
            continue
        lexer = shlex.shlex(re.sub(r"\b\d(?=>)", "", line), posix=True, punctuation_chars=_OPERATORS)
        lexer.whitespace_split = True
        arguments, before = None, ""
        for word in [*lexer, ";"]:
            if word and not word.strip(_OPERATORS):
                if arguments:
                    yield arguments
                arguments = None
            elif arguments is not None:
                arguments.append(word)
            elif word == "deedlog" and (before == "-m" or not before.startswith("-")):
                arguments = []
            before = word


def parse(arguments, *, is_whole=True):
    """Parse as the command would, and run nothing. Gives the command's name, or raises the error of its usage.

    Arguments that are not `is_whole` only mention a command, so they may lack what it requires.
    """
    command, path, arguments = root(), [], list(arguments)
    while arguments and not arguments[0].startswith("-") and hasattr(command, "commands"):
        assert arguments[0] in command.commands, f"There is no command {arguments[0]!r}."
        path.append(arguments[0])
        command = command.commands[arguments.pop(0)]
    if is_whole and not {"--help", "--version"} & {*arguments}:
        command.make_context(" ".join(["deedlog", *path]), arguments)
    else:
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)} | {"--help"}
        own = arguments[: arguments.index("--")] if "--" in arguments else arguments
        unknown = [each for each in own if re.match(r"--?[a-z]", each) and each.partition("=")[0] not in known]
        assert not unknown, f"`deedlog {' '.join(path)}` has no option {unknown[0]}."
    return " ".join(path)
