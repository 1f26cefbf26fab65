"""The `deedlog` command."""

from deedlog.cli.entry_point import main

__all__ = ["main"]
