from typing import Annotated

import typer

from deedlog.cli import options, output
from deedlog.recovery import store_copy
from deedlog.service.formatting import plural


def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A folder or a postgresql:// URL.")],
    destination: Annotated[str, typer.Argument(metavar="TO", help="The same. It is created if need be.")],
    tenant: Annotated[str | None, typer.Option(help="Only this tenant; all if left out.")] = None,
    json: options.Json = False,
) -> None:
    """Copy a store, with the same sequence numbers and links. Run it again to copy the rest."""
    with output.progress_bar("Copying") as progress:
        results = store_copy.copy(source, destination, tenant, progress=progress)
    if json:
        output.say_json(results)
        return
    output.say_table(
        ("tenant", "copied", "head", "link"), ((r.tenant, f"{r.copied:,}", f"{r.head:,}", r.link[:16]) for r in results)
    )
    if behind := sum(result.behind for result in results):
        output.say(f"The source grew by {plural(behind, 'event')} meanwhile. Stop its writers, and copy again.")
