"""The `deedlog` command."""

from deedlog.cli.app import main

__all__ = ["main"]
