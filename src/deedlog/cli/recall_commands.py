"""Commands for facts and search: remember, retract, recall, facts, notes, extract and index."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from deedlog.cli import options, output
from deedlog.cli.output import say, say_block, say_table
from deedlog.events.errors import InvalidInput
from deedlog.memory import memory
from deedlog.memory.runtime import runtime_of
from deedlog.recall.passages import PROSE_CHARS
from deedlog.recall.results import Hit
from deedlog.service.formatting import brief, moment, plural

_MOST_CHARS_SHOWN = 2 * PROSE_CHARS  # A whole passage, since the words that matched can be anywhere in it.

User = Annotated[str | None, typer.Option("--user", help="Whose memory. Without it, what belongs to no user.")]
Topic = Annotated[str | None, typer.Option("--topic", help="A topic has one current fact.")]
On = Annotated[str | None, typer.Option("--on", metavar="TIME", help="What held at that time.")]
History = Annotated[bool, typer.Option("--history", help="Include facts that no longer hold.")]


def remember(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The fact.")],
    user: User = None,
    topic: Topic = None,
    kind: Annotated[str, typer.Option(help="fact, preference or ruled_out.")] = "fact",
    importance: Annotated[float | None, typer.Option(help="From 0 to 1; 0.5 if left out.")] = None,
    source: Annotated[
        list[int] | None, typer.Option(metavar="SEQ", help="A message behind it. May be repeated.")
    ] = None,
    replaces: Annotated[
        list[int] | None, typer.Option(metavar="SEQ", help="A fact that it retires. May be repeated.")
    ] = None,
    conversation: Annotated[str | None, typer.Option(help="Where it was learned.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="From when it holds, if not now.")] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it stops holding; never if left out.")
    ] = None,
    key: Annotated[str | None, typer.Option(help="Makes a retry safe.")] = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Record a fact. It retires the older one on its topic."""
    start, end = _time(since), _time(expires)
    with memory.open(store, tenant) as mem:
        done = mem.remember(
            text,
            user=user,
            topic=topic,
            kind=kind,
            importance=importance,
            sources=source or (),
            conversation=conversation,
            since=start,
            expires=end,
            replaces=replaces or (),
            key=key,
        )
    if json:
        output.say_json(done)
        return
    status = "" if done.fact.status == "current" else f" It is {done.fact.status}."
    say(f"{'Remembered as' if done.is_new else 'Known already, as'} {done.seq}.{status}")
    say(*(f"It retires {fact.seq}: {brief(fact.text)}" for fact in done.retired))
    say(
        *(f"It resembles {f.seq}: {brief(f.text)} (if that is wrong now, add --replaces {f.seq})" for f in done.similar)
    )


def retract(
    seq: Annotated[int, typer.Argument(metavar="SEQ", min=0, help="The fact's number, from `deedlog facts`.")],
    user: User = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Retire a fact that nothing replaces. It stays in history."""
    with options.writing(store, tenant) as mem:
        fact = mem.retract(seq, user=user)
    output.say_json(fact) if json else say(f"Retired {fact.seq}: {brief(fact.text)}")


def recall(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="A question, or some words.")],
    user: User = None,
    conversation: Annotated[
        str | None, typer.Option(help="Only this conversation and what it was forked from.")
    ] = None,
    all_users: Annotated[bool, typer.Option("--all-users", help="Search everyone's memory.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=0, help="At most this many, best first.")] = 10,
    after: Annotated[str | None, typer.Option(metavar="CURSOR", help="Another page of the same search.")] = None,
    on: On = None,
    history: History = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show what each score is made of.")] = False,
    budget: Annotated[int | None, typer.Option(min=0, help="Pack the hits into so many tokens, for a model.")] = None,
    at: options.At = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Find the messages and current facts that answer a question."""
    when = _time(on)
    with options.reading(store, tenant, at, app) as mem:
        found = mem.recall(
            query,
            user=user,
            conversation=conversation,
            all_users=all_users,
            limit=limit,
            on=when,
            history=history,
            after=after,
        )
    if found.degraded:
        output.complain(f"Degraded. {found.degraded}" + " Run `deedlog index` to finish it." * found.partial)
    if budget is not None:
        packed = found.pack(budget)
        output.say_json(packed) if json else say_block("".join(each["content"] for each in packed.messages))
    elif json:
        output.say_json(found)
    elif not found.hits:
        unnamed = user is None and conversation is None and not all_users
        say("Nothing found." + " Without --user, only what belongs to no user is searched." * unnamed)
    else:
        say(f"{'Confident' if found.confident else 'Not confident'} ({found.confidence:.2f}).")
        for hit in found.hits:
            _say_hit(hit, all_users, explain)
        if found.next:
            say("", f"More: --after {found.next}")


def facts(
    user: User = None,
    topic: Topic = None,
    on: On = None,
    history: History = False,
    at: options.At = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """List what holds for a user."""
    when = _time(on)
    with options.reading(store, tenant, at) as mem:
        found = mem.facts(user=user, topic=topic, on=when, history=history)
    rows = ((each.seq, each.status, each.kind, moment(each.since), each.topic, each.text) for each in found)
    header = ("seq", "status", "kind", "since", "topic", "text")
    if_none = "No facts." + " Without --user, only what belongs to no user is listed." * (user is None)
    output.say_json(found) if json else say_table(header, rows, if_none)


def notes(
    folder: Annotated[Path | None, typer.Argument(metavar="FOLDER", help="Without it, MEMORY.md is printed.")] = None,
    user: User = None,
    at: options.At = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Write a user's current facts as MEMORY.md and daily notes."""
    with options.reading(store, tenant, at) as mem:
        if folder is None:
            files = mem.notes(user=user)
            output.say_json(files) if json else say_block(files["MEMORY.md"].rstrip())
        else:
            paths = list(map(str, mem.export_notes(folder, user=user)))
            output.say_json(paths) if json else say(f"Wrote {plural(len(paths), 'file')} to {folder}.")


def extract(
    conversation: Annotated[str | None, typer.Argument(metavar="CONVERSATION", help="All of them if left out.")] = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Have the extractor of your --app read the messages that it has not seen, and record its facts."""
    settings = options.load_app(app, store, tenant).recall
    if settings is None or settings.extractor is None:
        raise InvalidInput("There is no extractor. Name a deedlog.Recall(extractor=...) with --app.")
    with memory.open(store, tenant, create=False, recall=replace(settings, background=False)) as mem:
        if conversation is not None:
            done = mem.extract(conversation)
        elif backlog := runtime_of(mem).extraction:
            with output.progress_bar("Extracting") as progress:
                done = backlog.drain(progress)
        else:
            raise InvalidInput("An extractor that is a function reads one conversation at a time. Name one.")
    rows = (
        (each.seq, each.fact.user, each.fact.text, ", ".join(str(old.seq) for old in each.retired)) for each in done
    )
    output.say_json(done) if json else say_table(("seq", "user", "text", "retires"), rows, "No new facts.")


def index(
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Throw it away first, vectors included.")] = False,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Bring the search index up to date, and embed what waits for a vector."""
    with options.reading(store, tenant, app=app) as mem, output.progress_bar("Indexing") as progress:
        found = mem.index(rebuild=rebuild, progress=progress)
    if json:
        output.say_json(found)
    else:
        vectors = f" Vectors of {found.model}; {found.backlog:,} waiting." if found.model else ""
        say(f"{plural(found.documents, 'document')} in {found.engine}.{vectors}")
    if found.degraded:
        output.complain(f"Degraded. {found.degraded}")
    raise typer.Exit(bool(found.degraded))


def _say_hit(hit: Hit, with_user: bool, explain: bool) -> None:
    who = (hit.speaker or hit.role) if hit.kind == "message" else hit.kind
    mark = "OUTDATED" if hit.outdated else "POSSIBLY OUTDATED" if hit.possibly_outdated else None
    outdated = mark and mark + f", see {hit.corrected_by}" * bool(hit.corrected_by)
    part = hit.span and f"characters {hit.span[0]:,} to {hit.span[1]:,}"
    about = (moment(hit.time), with_user and hit.user, who, hit.topic, hit.conversation, part, outdated)
    text = brief(hit.text, _MOST_CHARS_SHOWN)
    say("", f"[{hit.seq}] {hit.score:.2f}  {'  '.join(map(str, filter(None, about)))}", f"    {text}")
    if explain:
        reasons = sorted(hit.why.items(), key=lambda each: -each[1])
        say("  = " + ", ".join(f"{name} {points:.2f}" for name, points in reasons))


def _time(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(f"{text!r:.80} is not a time like 2026-03-01 or 2026-03-01T09:30Z.") from None
