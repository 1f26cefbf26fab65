"""The console: pages rendered on the server. They work without scripts; one small script makes some of them live."""

from litestar.handlers import HTTPRouteHandler

from deedlog.service.console import (
    contexts,
    decisions,
    event_pages,
    finding_pages,
    inbox,
    lists,
    reading,
    search_page,
    signin,
    store_page,
    timeline_pages,
)

_MODULES = (
    signin, lists, event_pages, timeline_pages, reading, contexts, inbox, decisions, finding_pages, search_page,
    store_page,
)  # fmt: skip
HANDLERS = [each for module in _MODULES for each in vars(module).values() if isinstance(each, HTTPRouteHandler)]
