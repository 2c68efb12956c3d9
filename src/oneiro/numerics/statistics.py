"""Statistics for reported scores."""

import math
import statistics
from collections.abc import Sequence

from scipy.special import stdtrit


def mean_interval(samples: Sequence[float]) -> tuple[float, float] | None:
    """Return Student's 95% interval for the mean, or None for a single sample."""
    if len(samples) < 2:
        return None
    mean = statistics.fmean(samples)
    margin = float(stdtrit(len(samples) - 1, 0.975)) * statistics.stdev(samples) / math.sqrt(len(samples))
    return mean - margin, mean + margin
