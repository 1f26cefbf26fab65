"""A MkDocs hook that adds every type of event to reference/events.md, from its class."""

import html
import inspect

from deedlog.events.bodies import Body
from deedlog.events.codec import BODY_TYPES


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "reference/events.md":
        return markdown
    return "\n\n".join([markdown, *(part for name in sorted(BODY_TYPES) for part in _section(BODY_TYPES[name]))])


def _section(kind):
    yield f"## {kind.TYPE}"
    yield html.escape(inspect.getdoc(kind), quote=False)
    if stream := getattr(kind, "STREAM", None):
        yield f"Stream: `{stream[0]}`, named by `{stream[1]}`."
    if fields := [name for name in kind.__struct_fields__ if name not in Body.__struct_fields__]:
        yield f"Fields: {', '.join(f'`{name}`' for name in fields)}."
