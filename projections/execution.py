"""What workflows did and were allowed to do."""

from deedlog.projections.effect import EFFECTS
from deedlog.projections.observed import OBSERVED
from deedlog.projections.projection import Projection
from deedlog.projections.run import RUNS

EXECUTION_VIEW = Projection("execution", 1, (RUNS, EFFECTS, OBSERVED))
