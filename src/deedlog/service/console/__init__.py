"""The console: pages rendered on the server. They work without scripts; one small script makes the slider live."""

from litestar.handlers import HTTPRouteHandler

from deedlog.service.console import browsing, checks, inbox, session, stories

HANDLERS = [
    each
    for module in (session, browsing, stories, inbox, checks)
    for each in vars(module).values()
    if isinstance(each, HTTPRouteHandler)
]
