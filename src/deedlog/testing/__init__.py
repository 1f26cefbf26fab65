"""Drill your own workflow: kill it at every state boundary, restore its backups, and score how it recovers."""

from deedlog.testing.engine import drill
from deedlog.testing.scorecard import DrillFailed, DrillResult
from deedlog.testing.scorecard_files import verify_scorecards

__all__ = ["DrillFailed", "DrillResult", "drill", "verify_scorecards"]
