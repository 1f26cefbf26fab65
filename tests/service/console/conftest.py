from tests.support.console import as_role, look, refund  # noqa: F401
