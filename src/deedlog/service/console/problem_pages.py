"""Errors as pages for people: what went wrong, whether anything was saved, and the way back."""

from urllib.parse import urlsplit

from deedlog.service import sessions
from deedlog.service.console import signin
from deedlog.service.console.renderer import Html, here, own_address, render
from deedlog.service.problems import Problem
from deedlog.service.routes import Request

# By status. The error's own message is for programmers, so the page has it only as a detail.
_WORDS = {
    400: ("That did not work", "The address or the form held something that the console cannot use."),
    403: ("Not allowed", "Your role does not allow this, or the page is from an earlier sign-in."),
    404: ("Not found", "There is nothing at this address that you may see."),
    405: ("Nothing to show", "This address only takes a form."),
    409: ("That could not be done", "Something may have changed since the page was loaded, or be out of reach."),
    410: ("Erased", "What was here has been erased."),
    413: ("Too long", "The form held more text than the server takes."),
    429: ("Too fast", "There have been too many requests. Wait a moment, and try again."),
    503: ("Not available", "The server cannot reach the store, or something that the store needs. Try again soon."),
    507: ("The disk is full", "The store has no room left. Tell whoever runs this server."),
}
_FAILED = ("The server failed", "The fault is not yours. Tell whoever runs this server.")
_HIDDEN = ("csrf", "back", "shown", "amount", "attempt", "pause", "token", "then")
_NOT_TYPED = (*_HIDDEN, "verdict", "repair", "full", "archives", "scope")


def problem_page(request: Request, problem: Problem, headers: dict[str, str]) -> Html:
    is_form = request.scope["method"] == "POST"
    fields: dict[str, str] = request.scope["state"].get("fields", {})
    typed = "\n".join(text for name, text in fields.items() if text and name not in _NOT_TYPED) if is_form else None
    back = own_address(fields.get("back"), _came_from(request))
    if problem.status == 401:
        then = back if is_form else here(request)
        then = "/" if then.startswith("/signin") else own_address(then)
        response = signin.form(
            request, 401, cause=problem.detail.removeprefix(sessions.NOT_BEGUN), then=then, typed=typed
        )
    else:
        title, words = _WORDS.get(problem.status, _FAILED if problem.status >= 500 else _WORDS[400])
        again = own_address(here(request)) if not is_form and (problem.status == 429 or problem.status >= 500) else None
        response = render(
            request,
            "problem",
            problem.status,
            problem=problem,
            title=title,
            words=words,
            typed=typed,
            back=back,
            again=again,
        )
    response.headers.update(headers)
    return response


def _came_from(request: Request) -> str:
    try:
        source = urlsplit(request.header(b"referer") or "")
    except ValueError:
        return "/"
    address = own_address(source.path + (f"?{source.query}" if source.query else ""))
    return "/" if address == here(request) else address
