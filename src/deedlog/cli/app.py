"""The list of commands, and how a command ends: never with a traceback."""

import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from deedlog.cli import (
    branches,
    checking,
    copying,
    deciding,
    demo,
    drilling,
    explaining,
    keys,
    listing,
    options,
    output,
    recalling,
    recovering,
    relaying,
    replaying,
    retaining,
    serving,
    showing,
    signing,
    tokens,
    transfer,
    verifying,
)
from deedlog.events import errors
from deedlog.events.values import describe

_UNUSABLE_INPUT = (
    errors.InvalidInput,
    errors.NotFound,
    errors.MissingExtra,
    errors.ReadOnly,
    errors.StoreNotFound,
    errors.NotAStore,
    errors.NewerFormat,
)

_COMMANDS: dict[str, dict[str, Callable[..., None]]] = {
    "Start": {
        "demo": demo.demo,
        "import": transfer.import_,
        "export": transfer.export,
        "copy": copying.copy,
    },
    "Serve": {"serve": serving.serve, "mcp": serving.mcp},
    "Read": {
        "list": listing.list_,
        "show": showing.show,
        "log": replaying.log,
        "replay": replaying.replay,
        "diff": replaying.diff,
    },
    "Conversations": {
        "fork": branches.fork,
        "tree": branches.tree,
        "compare": branches.compare,
        "context": explaining.context,
        "why": explaining.why,
    },
    "Recall": {
        "remember": recalling.remember,
        "recall": recalling.recall,
        "facts": recalling.facts,
        "retract": recalling.retract,
        "notes": recalling.notes,
        "index": recalling.index,
    },
    "Decide": {
        "approvals": deciding.approvals,
        "approve": deciding.approve,
        "deny": deciding.deny,
        "revoke": deciding.revoke,
        "settle": deciding.settle,
        "acknowledge": deciding.acknowledge,
    },
    "Check and repair": {
        "verify": verifying.verify,
        "reconcile": checking.reconcile,
        "rebuild": checking.rebuild,
        "guards": checking.guards,
        "doctor": checking.doctor,
    },
    "Back up and recover": {
        "backup": recovering.backup,
        "restore": recovering.restore,
        "backfill": recovering.backfill,
        "release": recovering.release,
        "retire-witness": recovering.retire_witness,
        "export-key": keys.export_key,
        "rotate-key": keys.rotate_key,
        "drill": drilling.drill,
    },
    "Kafka": {"relay": relaying.relay, "consume": relaying.consume},
    "For auditors": {"keygen": signing.keygen, "sign": signing.sign, "evidence": signing.evidence},
    "Archive and erase": {
        "archive": retaining.archive,
        "unarchive": retaining.unarchive,
        "hold": retaining.hold,
        "forget": retaining.forget,
    },
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in _COMMANDS.items():
    for name, command in commands.items():
        decides = name in ("approve", "deny", "revoke", "settle", "acknowledge", "release")
        app.command(name, cls=deciding.DecisionCommand if decides else None, rich_help_panel=panel)(command)
app.add_typer(tokens.group, name="token", rich_help_panel="Serve")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.say(f"deedlog {version('deedlog')}")
        raise typer.Exit


@app.callback()
def _deedlog(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A memory for AI agents that can be trusted with money.

    Exit status: 0 fine; 1 a check found something, or part of the work failed; 2 wrong usage or unusable input.
    """


def _hint(error: errors.DeedlogError) -> str:
    """Whoever named no store has never heard of the default one."""
    is_default = f"{os.sep}{options.STORE}." in str(error) and not os.path.exists(options.STORE)
    return " Name yours with --store or DEEDLOG_STORE." * (isinstance(error, errors.StoreNotFound) and is_default)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # Its pool warns of every try to reconnect.
    try:
        try:
            sys.exit(int(app(prog_name="deedlog", standalone_mode=False) or 0))
        finally:
            sys.stdout.flush()
    except typer.TyperException as error:
        # Said by us, because a usage error repeats the arguments, and a URL among them may hold a password.
        if words := getattr(error, "format_message", error.__str__)():
            context = getattr(error, "ctx", None)
            words = " ".join(words.split())
            stop = "" if words.endswith((".", "?", "?)")) else "."
            output.complain(f"{words}{stop} See `{context.command_path if context else 'deedlog'} --help`.")
        sys.exit(2)
    except errors.DeedlogError as error:
        output.complain(f"{error}{_hint(error)}")
        sys.exit(2 if isinstance(error, _UNUSABLE_INPUT) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        # Keeps the interpreter's own last flush from failing too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            output.complain(describe(error))
        sys.exit(1)
    except Exception as error:
        if os.environ.get("DEEDLOG_DEBUG"):
            raise
        output.complain(f"Unexpected {describe(error)}. Set DEEDLOG_DEBUG=1 to see where.")
        sys.exit(1)
