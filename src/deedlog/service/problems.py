"""Errors as problem+json (RFC 9457), and back into the same errors at the client."""

from datetime import timedelta
from typing import Any

from msgspec import Struct

from deedlog.events import errors
from deedlog.events.errors import DeedlogError

MEDIA_TYPE = "application/problem+json"
_TYPE_PREFIX = "urn:deedlog:error:"


class NotAuthenticated(DeedlogError):
    """The request has no token, or one that is not good any more."""


class Forbidden(DeedlogError):
    """The token's role or user does not allow this."""


class RateLimited(DeedlogError):
    """The token has made too many requests, or holds too many streams open."""

    retry_after: timedelta


class ServiceError(DeedlogError):
    """The service failed, or gave an answer that cannot be understood."""


class Problem(Struct, frozen=True, kw_only=True):
    """An error. `title` is its name in Python, and `details` holds its fields. `retry_after` is in seconds."""

    type: str
    title: str
    status: int
    detail: str
    retry_after: float | None = None
    details: dict[str, Any] = {}


# The first that fits.
_STATUSES: tuple[tuple[int, tuple[type[DeedlogError], ...]], ...] = (
    (401, (NotAuthenticated,)),
    (403, (Forbidden, errors.ApproverRefused, errors.WrongUser, errors.ReadOnly)),
    (404, (errors.NotFound,)),
    (410, (errors.Erased,)),
    (413, (errors.LimitExceeded,)),
    (400, (errors.InvalidInput,)),
    (429, (RateLimited,)),
    (507, (errors.StoreFull,)),
    (500, (errors.CorruptLog, errors.NewerFormat, errors.ViewFailed, errors.MissingExtra, ServiceError)),
    (503, (errors.StoreError, errors.ProviderUnavailable)),
)
_KINDS = {
    kind.__name__: kind
    for kind in (*vars(errors).values(), NotAuthenticated, Forbidden, RateLimited, ServiceError)
    if isinstance(kind, type) and issubclass(kind, DeedlogError)
}


def problem_of(error: DeedlogError, status: int | None = None) -> Problem:
    title = next(kind.__name__ for kind in type(error).__mro__ if _KINDS.get(kind.__name__) is kind)
    details = dict(vars(error))
    wait = details.pop("retry_after", None)
    return Problem(
        type=_TYPE_PREFIX + title,
        title=title,
        status=status or next((code for code, kinds in _STATUSES if isinstance(error, kinds)), 409),
        detail=str(error),
        retry_after=None if wait is None else wait.total_seconds(),
        details=details,
    )


def error_of(problem: Problem) -> DeedlogError:
    wait = {} if problem.retry_after is None else {"retry_after": timedelta(seconds=problem.retry_after)}
    error = _KINDS.get(problem.title, ServiceError)(problem.detail)
    vars(error).update(problem.details | wait)
    return error
