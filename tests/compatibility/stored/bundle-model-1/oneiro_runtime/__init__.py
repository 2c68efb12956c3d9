"""Runs a bundle. A copy of this folder is in every bundle, as `oneiro_runtime`.

It needs only NumPy and the format's own runtime, so its imports are relative and reach nothing else of oneiro.
"""

from .agent import Agent
from .files import BundleError, Files
from .model import Model

__all__ = ["Agent", "BundleError", "Files", "Model"]
