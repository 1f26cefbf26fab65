"""What workflows did and were allowed to do."""

from deedlog.projections.effect import EFFECTS
from deedlog.projections.observed import OBSERVED
from deedlog.projections.projection import Projection
from deedlog.projections.run import RUNS, RUNS_BY_CONVERSATION

EXECUTION_VIEW = Projection("execution", 2, (RUNS, RUNS_BY_CONVERSATION, EFFECTS, OBSERVED))
