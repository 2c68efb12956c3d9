"""The checks that every built-in algorithm, world model and environment passes, for use on your own.

Each raises AssertionError with what it expected and what it found.
"""

from oneiro.checks.algorithms import checks_for
from oneiro.checks.environments import check_env
from oneiro.checks.world_models import check_world_model

__all__ = ["check_env", "check_world_model", "checks_for"]
