"""Clients of `deedlog serve`, blocking and for asyncio. They need no extra, and raise the same errors as a memory."""

from deedlog.client.client import AsyncClient, Client
from deedlog.service.problems import Forbidden, NotAuthenticated, RateLimited, ServiceError

__all__ = ["AsyncClient", "Client", "Forbidden", "NotAuthenticated", "RateLimited", "ServiceError"]
