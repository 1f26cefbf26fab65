"""Finding a conversation again after a crash, when the application has not named it.

Pydantic AI gives such a run a new id each time, so a retry would be another conversation, with other keys. Before its
first protected call, a run notes its id under its opening: who said what. A run with the same opening joins that
conversation, as long as it has had no answer.
"""

from collections.abc import Callable
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from deedlog.adapters.pydantic_ai import run_recorder
from deedlog.adapters.turns import names_in
from deedlog.events.control_events import CallKeyed
from deedlog.memory.runtime import Runtime


def id_for(run_id: str | None) -> str:
    return str(uuid5(NAMESPACE_OID, f"deedlog {run_id}"))


def is_made_for(conversation: str, run_id: str | None) -> bool:
    return conversation == id_for(run_id)


def opening(digest: Callable[[Any], str], user: str | None, deps: object, turn: str) -> str:
    return digest(["opening", user or names_in(deps), turn])


def note(runtime: Runtime, opening: str, conversation: str, user: str | None) -> None:
    runtime.writer.append([CallKeyed(call=opening, occurrence=conversation, user=user)], key=conversation)


def unanswered(runtime: Runtime, opening: str) -> str | None:
    """The conversation that last began this way, if it has neither ended nor gone on."""
    reader = runtime.reader
    newest = next(reader.stream_newest_first(reader.stream_id("call", opening), 1), None)
    if newest is None or not isinstance(newest.body, CallKeyed):
        return None
    lineage = runtime.conversation(newest.body.occurrence).lineage
    return lineage.name if run_recorder.is_unanswered(lineage) else None
