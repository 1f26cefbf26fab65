"""`deedlog demo`, which plays `deedlog.demo` and suggests commands to try on its store."""

import shlex
import shutil
import sys
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from deedlog.cli import options, output


def demo(
    store: Annotated[
        str | None, typer.Option(envvar="DEEDLOG_STORE", help="An empty store; a new deedlog-demo folder if left out.")
    ] = None,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Watch an agent get killed just after a payment, and still refund only once."""
    from deedlog.demo import play

    names = ("deedlog-demo" if number == 1 else f"deedlog-demo-{number}" for number in count(1))
    store = store or next(name for name in names if not Path(name).exists())
    result = play(store, tenant, (lambda _: None) if json else output.say_block)
    if json:
        output.say_json(result)
    else:
        shown = store if Path(store).is_dir() else result["store"]
        settings = f"DEEDLOG_STORE={shlex.quote(shown)}" + f" DEEDLOG_TENANT={tenant}" * (tenant != options.TENANT)
        output.say("", "The store is still there. Try:", f"  export {settings}")
        tries = {
            "log": "every event",
            "show cancel-1842": "the run, step by step",
            f"replay --at {result['killed_at']}": "all three views at the moment of the kill",
            "reconcile --app deedlog.demo:app": "the log against billing and the tickets",
            "guards": "what kept it from paying twice",
            "verify": "the hash chain",
        }
        output.say_table((), ((f"  {_program()} {command}", f"# {what}") for command, what in tries.items()))
    raise typer.Exit(not result["ok"])


def _program() -> str:
    """How to call this same deedlog again, which may be in an environment that is not activated."""
    script, on_path = Path(sys.argv[0]).absolute(), shutil.which("deedlog")
    if on_path and Path(on_path).absolute() == script:
        return "deedlog"
    if script.name != "deedlog":
        return f"{shlex.quote(sys.executable)} -m deedlog"
    return shlex.quote(str(script.relative_to(Path.cwd()) if Path.cwd() in script.parent.parents else script))
