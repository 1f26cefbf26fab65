"""Drill your own workflow: kill it at every state boundary, restore its backups, and score how it recovers."""

from deedlog.testing.api import drill
from deedlog.testing.filing import verify_scorecards
from deedlog.testing.result import DrillFailed, DrillResult

__all__ = ["DrillFailed", "DrillResult", "drill", "verify_scorecards"]
