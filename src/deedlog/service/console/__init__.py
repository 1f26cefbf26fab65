"""The console: pages rendered on the server. They work without scripts; one small script makes some of them live."""

from litestar.handlers import HTTPRouteHandler

from deedlog.service.console import (
    contexts,
    decisions,
    findings,
    inbox,
    lists,
    log,
    reading,
    search,
    signin,
    store,
    timeline_pages,
)

HANDLERS = [
    each
    for module in (signin, lists, log, timeline_pages, reading, contexts, inbox, decisions, findings, search, store)
    for each in vars(module).values()
    if isinstance(each, HTTPRouteHandler)
]
