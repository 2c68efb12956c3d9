"""The checks that every built-in algorithm, world model and environment passes, for use on your own.

Each raises AssertionError with what it expected and what it found.
"""

from oneiro.checks.algorithms import ALGORITHM_CHECKS, WORLD_MODEL_CHECKS
from oneiro.checks.environments import check_env
from oneiro.checks.offline import OFFLINE_CHECKS
from oneiro.checks.world_models import check_world_model

__all__ = ["ALGORITHM_CHECKS", "OFFLINE_CHECKS", "WORLD_MODEL_CHECKS", "check_env", "check_world_model"]
