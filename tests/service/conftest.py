from tests.support.serving import serve, served  # noqa: F401
