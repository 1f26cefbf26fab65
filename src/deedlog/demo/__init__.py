"""A support agent that is killed just after billing has paid. `--app deedlog.demo:app` finds its systems."""

from deedlog.demo.outside import app

__all__ = ["app"]
