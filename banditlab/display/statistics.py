"""Means over seeds, with their uncertainty."""

import numpy as np
from scipy.special import stdtrit

FEW_SEEDS = 3  # so few are shown one by one


def mean_and_interval(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean along the first axis and its 95% Student's t interval, NaN for one sample."""
    count, mean = len(samples), samples.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan, mean * np.nan
    half_width = stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(count)
    return mean, mean - half_width, mean + half_width
