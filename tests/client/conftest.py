from tests.support.service import place, serve, served  # noqa: F401
