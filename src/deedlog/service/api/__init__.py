"""The handlers of the operations in `service.operations`. A handler's docstring is its description in the schema."""

from litestar.handlers import HTTPRouteHandler

from deedlog.service.api import (
    administration,
    approvals,
    audit,
    contexts,
    conversations,
    effects,
    lists,
    recall,
    replies,
    runs,
)

HANDLERS = {
    module.__name__.rpartition(".")[2]: [each for each in vars(module).values() if isinstance(each, HTTPRouteHandler)]
    for module in (lists, conversations, contexts, replies, recall, runs, effects, approvals, audit, administration)
}
