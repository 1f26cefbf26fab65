"""`deedlog drill`, which runs the recovery drill or checks the scorecards of an earlier one."""

from typing import Annotated

import typer

from deedlog.cli import options, output
from deedlog.events.errors import InvalidInput

_REPEAT, _FRAMEWORK = 3, "none"


def drill(
    out: Annotated[str | None, typer.Option(metavar="FOLDER", help="Where to write scorecards and evidence.")] = None,
    case: Annotated[list[str] | None, typer.Option(metavar="A..F", help="Only this case; may be repeated.")] = None,
    repeat: Annotated[int, typer.Option(metavar="N", help="Runs of each case with each kind of billing.")] = _REPEAT,
    framework: Annotated[str, typer.Option(help="What runs the agent, such as langchain or worker.")] = _FRAMEWORK,
    compare: Annotated[bool, typer.Option("--compare", help="Also kill the same agent without deedlog.")] = False,
    # No environment variable, since that names the store with the real data.
    store: Annotated[
        str | None, typer.Option(metavar="URL", help="A scratch PostgreSQL database; it gains a tenant for each trial.")
    ] = None,
    topic: Annotated[
        str | None, typer.Option(metavar="URL", help="Also roll forward from Kafka, on scratch topics named after it.")
    ] = None,
    key: Annotated[
        str | None, typer.Option("--signing-key", metavar="FILE", help="The private key to sign the scorecards with.")
    ] = None,
    owner: Annotated[str | None, typer.Option(help="Who answers for the result; your login name if left out.")] = None,
    require: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="Hold if this, such as host_restart, was not tried.")
    ] = None,
    check: Annotated[str | None, typer.Option(metavar="FOLDER", help="Check an earlier drill's files instead.")] = None,
    public_key: Annotated[str | None, typer.Option(metavar="KEY", help="With --check: who must have signed.")] = None,
    json: options.Json = False,
) -> None:
    """Kill a refund at each step, restore its backups, and score the recovery. It uses scratch stores only.

    It ignores DEEDLOG_STORE, DEEDLOG_TENANT, DEEDLOG_WITNESS, DEEDLOG_ARCHIVES, DEEDLOG_TOPIC and DEEDLOG_SIGNING_KEY,
    and never writes over an earlier drill. It deletes its scratch topics, but on PostgreSQL its tenants stay.

    The frameworks langchain, openai-agents, pydantic-ai and gateway run plain tools under rules, with default settings
    and new call ids whenever the model is asked. Only they can be compared. The trials without deedlog are judged by
    billing's records, the ticket and the reply, and are no part of the scorecards. The frameworks none, worker,
    langgraph and openai-agents-session run declared effects.
    """
    if check is not None:
        is_varied = compare or (repeat, framework) != (_REPEAT, _FRAMEWORK)
        if out or case or store or topic or key or owner or require or is_varied:
            raise InvalidInput("--check runs no drill, and takes only --public-key and --json.")
        raise typer.Exit(not _check(check, public_key, json))
    if out is None or public_key is not None:
        raise InvalidInput("Give --out FOLDER to run the drill, or --check FOLDER [--public-key KEY] to check one.")
    from deedlog.testing.northstar import comparison, entry

    workflow, version = entry.agent_on(framework)
    unprotected = entry.unprotected_agent_on(framework) if compare else None
    with output.progress_bar("Drilling") as progress:
        result = entry.run(
            out,
            only=case or (),
            repeat=repeat,
            store=store,
            topic=topic,
            key=key,
            owner=owner,
            require=require or (),
            workflow=workflow,
            framework=version,
            progress=progress,
        )
    without = list(comparison.run(unprotected, list(result.cards), repeat)) if unprotected else []
    if json:
        decision = "pass" if result.ok else "hold"
        found = {"ok": result.ok, "decision": decision, "folder": str(result.folder), "cards": result.cards}
        output.say_json(found | ({"without_deedlog": without} if without else {}))
    else:
        output.say_block(f"{result}\n\n{comparison.table(without, result)}" if without else str(result))
    raise typer.Exit(not result.ok)


def _check(folder: str, public_key: str | None, json: bool) -> bool:
    from deedlog.testing import verify_scorecards

    problems = verify_scorecards(folder, public_key)
    if json:
        output.say_json({"ok": not problems, "signature_checked": public_key is not None, "problems": problems})
    elif problems:
        output.say("FAILED.", *(f"  {problem}" for problem in problems))
    else:
        signature = "The signature holds." if public_key else "No signature was checked; give --public-key for that."
        output.say(f"OK: every file matches its hash, and every card passes and is in date. {signature}")
    return not problems
