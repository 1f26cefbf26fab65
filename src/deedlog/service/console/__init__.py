"""The console: pages rendered on the server. They work without scripts; one small script makes the slider live."""

from litestar.handlers import HTTPRouteHandler

from deedlog.service.console import pages, signin, timelines

HANDLERS = [
    each
    for module in (signin, pages, timelines)
    for each in vars(module).values()
    if isinstance(each, HTTPRouteHandler)
]
