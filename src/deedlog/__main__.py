"""`python -m deedlog` is the `deedlog` command."""

from deedlog.cli import main

main()
