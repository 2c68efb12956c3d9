"""The checks that every built-in algorithm and environment passes, for use on your own.

Each raises AssertionError with what it expected and what it found.
"""

from oneiro.checks.algorithms import ALGORITHM_CHECKS
from oneiro.checks.environments import check_env

__all__ = ["ALGORITHM_CHECKS", "check_env"]
