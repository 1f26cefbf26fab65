"""The client, its async twin and deedlog.aio have the local API's methods and parameters.

What the client may lack is listed in one place: the table "Only in process" of docs/how-to/service.md.
"""

import inspect
import re
from pathlib import Path

import pytest

import deedlog
from deedlog import aio
from deedlog.client import AsyncClient, Client, administration, conversation_handle, run_handle
from deedlog.conversations.reply_writer import ReplyWriter
from deedlog.memory import view_handles
from deedlog.memory.memory import Memory
from deedlog.service import api, operations

# The local class, its twin in deedlog.aio, the client's class and that one's twin.
FAMILIES = [
    (Memory, aio.Memory, Client, AsyncClient),
    (deedlog.Conversation, aio.Conversation, conversation_handle.Conversation, conversation_handle.AsyncConversation),
    (deedlog.Run, aio.Run, run_handle.Run, run_handle.AsyncRun),
    (view_handles.Record, aio.Record, administration.Record, administration.AsyncRecord),
    (view_handles.StoredView, aio.StoredView, administration.StoredView, administration.AsyncStoredView),
    (ReplyWriter, aio.ReplyWriter, conversation_handle.ReplyWriter, conversation_handle.AsyncReplyWriter),
]
ONLY_IN_THE_CLIENT = {"identity", "findings", "share", "unshare"}
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family[0].__name__)


def only_in_process():
    """Names of methods, and of parameters with "=" after them."""
    text = (Path(__file__).parents[2] / "docs/how-to/service.md").read_text()
    rows = text.partition("| Only in process |")[2].partition("\n\n")[0].splitlines()[2:]
    return {name for row in rows for name in re.findall(r"`(\w+=?)`", row.split("|")[1])}


def methods(kind, without=()):
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [(each.name, each.kind, each.default) for each in found if f"{each.name}=" not in without]

    members = inspect.getmembers(kind, inspect.isfunction)
    return {name: parameters(each) for name, each in members if name[0] != "_" and name not in without}


@each_family
def test_the_client_lacks_only_what_the_docs_list(family):
    local, _, remote, _ = family
    assert methods(remote, ONLY_IN_THE_CLIENT) == methods(local, only_in_process())


@each_family
def test_each_async_twin_has_the_methods_of_its_blocking_class(family):
    local, local_twin, remote, remote_twin = family
    assert methods(local_twin) == methods(local)
    assert methods(remote_twin) == methods(remote)


def test_the_docs_list_nothing_that_is_gone():
    known = set()
    for name, parameters in (each for family in FAMILIES for each in methods(family[0]).items()):
        known |= {name, *(f"{each[0]}=" for each in parameters)}
    assert only_in_process() <= known


def test_every_operation_has_one_handler_of_its_name():
    defined = [name.lower() for name, each in vars(operations).items() if isinstance(each, operations.Operation)]
    assert sorted(each.operation_id for group in api.HANDLERS.values() for each in group) == sorted(defined)
