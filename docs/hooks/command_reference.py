"""A MkDocs hook that adds every command to reference/commands.md, as the program itself describes it."""

import html
import re
from itertools import groupby

from typer.main import get_command

from deedlog.cli.entry_point import app
from deedlog.cli.examples import EXAMPLES


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "reference/commands.md":
        return markdown
    commands = get_command(app).commands
    panels = list(dict.fromkeys(each.rich_help_panel for each in commands.values()))
    names = sorted(commands, key=lambda name: panels.index(commands[name].rich_help_panel))
    parts = [markdown]
    for panel, members in groupby(names, lambda name: commands[name].rich_help_panel):
        parts += [f"## {panel}", *(part for name in members for part in _section(name, commands[name]))]
    return "\n\n".join(parts)


def _section(name, command):
    yield f"### deedlog {name}"
    yield _text(command.help)
    yield "\n".join(["```sh", *EXAMPLES[name], "```"])
    if command.params:
        yield "\n".join(["| Takes | Meaning |", "|---|---|", *map(_row, command.params)])
    for word, inner in getattr(command, "commands", {}).items():
        yield from _section(f"{name} {word}", inner)


def _row(parameter):
    is_option = parameter.param_type_name == "option"
    names = [*parameter.opts, *parameter.secondary_opts] if is_option else [parameter.metavar or parameter.name]
    value = ""
    if is_option and not parameter.is_flag:
        value = f" {parameter.metavar or parameter.opts[0].lstrip('-').upper()}"
    notes = [_text(parameter.help)]
    if choices := re.fullmatch(r"<(.*\|.*)>", parameter.display_type_rich(ctx=None) or ""):
        notes.append(f"One of {', '.join(f'`{each}`' for each in choices[1].split('|'))}.")
    if parameter.required:
        notes.append("Required.")
    elif parameter.default not in (None, "") and parameter.default is not False:
        notes.append(f"Default: `{getattr(parameter.default, 'value', parameter.default)}`.")
    if parameter.envvar:
        notes.append(f"Variable: `{parameter.envvar}`.")
    shown = ", ".join(f'<code style="white-space: nowrap">{html.escape(each + value)}</code>' for each in names)
    return f"| {shown} | {' '.join(notes)} |"


def _text(words):
    """Help as Markdown. It is plain text, apart from what stands in backticks."""
    return re.sub(r"(`[^`]*`)|[<*|]", lambda found: found[1] or f"&#{ord(found[0])};", words)
