"""Means over seeds, with their uncertainty."""

import numpy as np
from scipy.special import stdtr, stdtrit

FEW_SEEDS = 3  # so few are shown one by one


def mean_and_interval(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean along the first axis and its 95% Student's t interval, NaN for one sample."""
    count, mean = len(samples), samples.mean(axis=0)
    if count < 2:
        return mean, mean * np.nan, mean * np.nan
    half_width = stdtrit(count - 1, 0.975) * samples.std(axis=0, ddof=1) / np.sqrt(count)
    return mean, mean - half_width, mean + half_width


def paired_p_value(differences: np.ndarray) -> float:
    """Two-sided, by Student's t. One pair can show nothing."""
    if len(differences) < 2 or not differences.any():
        return 1.0
    error = differences.std(ddof=1) / np.sqrt(len(differences))
    return (
        float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / error)) if error else 0.0
    )


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted so that the chance of any false finding among them is bounded (Holm 1979)."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
