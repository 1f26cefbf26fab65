"""The list of commands, and `main`, which turns every error into a message and an exit status.

To add a command, write a function in one of the `*_commands` modules, list it in `_COMMANDS`, and give it an
example in `examples`. Its docstring is its help. Import an extra only inside the function, so that `deedlog --help`
needs none.
"""

import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from deedlog.cli import (
    audit_commands,
    check_commands,
    conversation_commands,
    decision_commands,
    demo_command,
    drill_command,
    examples,
    gateway_command,
    options,
    output,
    read_commands,
    recall_commands,
    recovery_commands,
    relay_commands,
    replay_commands,
    report_commands,
    retention_commands,
    service_commands,
    transfer_commands,
    worker_commands,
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
    "Start here": {
        "demo": demo_command.demo,
        "list": read_commands.list_,
        "show": read_commands.show,
        "approvals": decision_commands.approvals,
        "approve": decision_commands.approve,
    },
    "Decide": {
        "deny": decision_commands.deny,
        "revoke": decision_commands.revoke,
        "settle": decision_commands.settle,
        "receipt": decision_commands.receipt,
        "acknowledge": decision_commands.acknowledge,
    },
    "Serve": {"serve": service_commands.serve, "gateway": gateway_command.gateway, "mcp": service_commands.mcp},
    "Run workflows, and limit them": {
        "worker": worker_commands.worker,
        "start": worker_commands.start,
        "cancel": worker_commands.cancel,
        "undo": worker_commands.undo,
        "caps": worker_commands.caps,
        "pause": worker_commands.pause,
        "resume": worker_commands.resume,
    },
    "Read the log": {
        "log": replay_commands.log,
        "replay": replay_commands.replay,
        "diff": replay_commands.diff,
        "usage": report_commands.usage,
        "sql-views": report_commands.sql_views,
    },
    "Conversations": {
        "fork": conversation_commands.fork,
        "tree": conversation_commands.tree,
        "compare": conversation_commands.compare,
        "context": conversation_commands.context,
        "why": conversation_commands.why,
    },
    "Recall": {
        "remember": recall_commands.remember,
        "recall": recall_commands.recall,
        "facts": recall_commands.facts,
        "retract": recall_commands.retract,
        "notes": recall_commands.notes,
        "extract": recall_commands.extract,
        "index": recall_commands.index,
    },
    "Import and export": {
        "import": transfer_commands.import_,
        "export": transfer_commands.export,
        "copy": transfer_commands.copy,
    },
    "Check and repair": {
        "doctor": check_commands.doctor,
        "verify": audit_commands.verify,
        "reconcile": check_commands.reconcile,
        "rebuild": check_commands.rebuild,
        "guards": check_commands.guards,
        "drill": drill_command.drill,
    },
    "Sign evidence": {
        "keygen": audit_commands.keygen,
        "sign": audit_commands.sign,
        "evidence": audit_commands.evidence,
    },
    "Back up and recover": {
        "backup": recovery_commands.backup,
        "restore": recovery_commands.restore,
        "backfill": recovery_commands.backfill,
        "release": recovery_commands.release,
        "retire-witness": recovery_commands.retire_witness,
        "export-key": recovery_commands.export_key,
        "rotate-key": recovery_commands.rotate_key,
    },
    "Archive and erase": {
        "archive": retention_commands.archive,
        "unarchive": retention_commands.unarchive,
        "hold": retention_commands.hold,
        "forget": retention_commands.forget,
    },
    "Kafka": {"relay": relay_commands.relay, "consume": relay_commands.consume},
}
_TOKEN_COMMANDS: dict[str, Callable[..., None]] = {
    "create": service_commands.create,
    "list": service_commands.list_,
    "revoke": service_commands.revoke,
    "reinstate": service_commands.reinstate,
}


def _help(command: Callable[..., None]) -> str:
    """The docstring with each paragraph on one line, since Typer would keep its line breaks and add the terminal's."""
    return "\n\n".join(" ".join(each.split()) for each in (command.__doc__ or "").split("\n\n"))


app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, epilog=examples.epilog("")
)
for panel, commands in _COMMANDS.items():
    for name, command in commands.items():
        decides = name in ("approve", "deny", "revoke", "settle", "acknowledge", "release")
        kind = decision_commands.DecisionCommand if decides else None
        app.command(name, cls=kind, rich_help_panel=panel, help=_help(command), epilog=examples.epilog(name))(command)

_tokens = typer.Typer(no_args_is_help=True, help="Make, list and revoke the tokens of `deedlog serve`.")
for name, command in _TOKEN_COMMANDS.items():
    _tokens.command(name, help=_help(command), epilog=examples.epilog(f"token {name}"))(command)
app.add_typer(_tokens, name="token", rich_help_panel="Serve", epilog=examples.epilog("token"))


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
    """A hint for a user who named no store, and so does not know the default one that the error names."""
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
        # Not printed by Typer, because a usage error repeats the arguments, and a URL among them may hold a password.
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
