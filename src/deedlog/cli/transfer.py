"""Commands that bring conversations in and take them out."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from deedlog.cli import options, output
from deedlog.cli.output import plural
from deedlog.events.errors import InvalidInput, KeyConflict, NotFound
from deedlog.importers import loading, openai_chat, records
from deedlog.importers.transcript import Broken
from deedlog.memory import opening

_MOST_PROBLEMS_SAID = 20


def import_(
    paths: Annotated[list[Path], typer.Argument(help="Files of OpenAI chat messages, or - for standard input.")],
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Bring transcripts in. Importing again adds only what is new."""
    totals = {"conversations": 0, "added": 0, "already_present": 0}
    problems: list[dict[str, Any]] = []
    with ExitStack() as stack, output.progress_bar("Importing") as progress:
        # Opened by the first good record, so that unusable input leaves no store behind.
        memory = cache(lambda: stack.enter_context(opening.open(store, tenant)))
        for path in paths:
            with _opened(path) as (raw, size):
                for item in openai_chat.read(records.read_records(raw), "stdin" if str(path) == "-" else path.stem):
                    try:
                        if isinstance(item, Broken):
                            raise InvalidInput(item.problem)
                        loaded = loading.load(memory(), item)
                    except (InvalidInput, KeyConflict) as error:
                        problems.append({"file": str(path), "line": item.line, "problem": str(error)})
                        continue
                    totals["conversations"] += 1
                    totals["added"] += loaded.added
                    totals["already_present"] += loaded.present
                    progress(raw.tell() if size and not raw.closed else size, size)
    for each in problems[:_MOST_PROBLEMS_SAID]:
        output.complain(f"{each['file']}, line {each['line']}: {each['problem']}")
    if json:
        output.say_json(totals | {"problems": problems})
    elif totals["conversations"]:
        present = f", {totals['already_present']:,} already there" * bool(totals["already_present"])
        skipped = f"; {plural(len(problems), 'record')} skipped" * bool(problems)
        added = f"{plural(totals['added'], 'message')} added"
        output.say(f"{plural(totals['conversations'], 'conversation')}: {added}{present}{skipped}.")
    if not totals["conversations"]:
        raise InvalidInput("No conversation could be imported. Nothing was written.")
    raise typer.Exit(bool(problems))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[io.BufferedReader, int]]:
    try:
        raw = open(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else path.open("rb")  # noqa: SIM115
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    with raw:
        yield raw, path.stat().st_size if path.is_file() else 0


class Format(StrEnum):
    OPENAI = "openai"


def export(
    format: Annotated[Format, typer.Option(help="openai: a line of JSON for each conversation.")] = Format.OPENAI,
    conversation: Annotated[list[str] | None, typer.Option(help="Only this conversation. May be repeated.")] = None,
    at: options.At = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Write conversations to standard output, every message as it went in."""
    with options.reading(store, tenant, at) as mem:
        for name in conversation or ():
            if not mem.conversation(name).version():
                raise NotFound(f"There is no conversation {name!r:.200}. See `deedlog list`.")
        for name in conversation or [state.id for state in mem.conversations()]:
            output.say_json({"id": name, "messages": mem.conversation(name).messages()})
