"""A client of `deedlog serve`. It needs no extra, and raises the same errors as a memory does."""

from deedlog.client.client import Client
from deedlog.service.problems import Forbidden, NotAuthenticated, RateLimited, ServiceError

__all__ = ["Client", "Forbidden", "NotAuthenticated", "RateLimited", "ServiceError"]
