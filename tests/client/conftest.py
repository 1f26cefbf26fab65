from tests.support.serving import place, serve, served  # noqa: F401
