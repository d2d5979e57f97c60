"""The best policy that keeps some limits on its mean outcomes, where every arm's means are known.

It is a linear programme whose solution mixes a few policies, each of which plays the arm with the
highest reward less priced outcomes. The simplex method finds them one at a time (Dantzig and Wolfe
1960), which is far quicker than giving a solver a variable for every row and arm.
"""

from typing import NamedTuple

import numpy as np

_MOST_STEPS, _PENALTY = 1000, 1e6


class Mix(NamedTuple):
    shares: np.ndarray
    """Rows × arms: the chance of playing each."""
    prices: np.ndarray
    """For each outcome, the reward that one more unit of it would buy."""


def best_mix(
    rewards: np.ndarray,
    outcomes: np.ndarray,
    limits: np.ndarray,
    allowed: np.ndarray,
    tolerance: float = 1e-7,
) -> Mix:
    """Where no policy keeps the limits, it is one that passes them least.

    Args:
        rewards: Rows × arms, as is `allowed`.
        outcomes: Outcomes × rows × arms.
        tolerance: How far its reward may fall short, as a share of the rewards' range.
    """
    rows, count = np.arange(len(rewards)), len(limits)
    excess = np.where(allowed, outcomes - limits[:, None, None], 0)
    units = np.abs(excess).max(axis=(1, 2)).clip(1e-300)
    excess, unit = excess / units[:, None, None], np.ptp(rewards[allowed]) or 1.0
    rewards = np.where(allowed, (rewards - rewards[allowed].min()) / unit, -np.inf)

    def best_at(prices: np.ndarray) -> tuple[np.ndarray, float, np.ndarray | None]:
        """A policy as a column of the programme, with its reward and its arms."""
        arms = (rewards - np.einsum("k,kra->ra", prices, excess)).argmax(axis=1)
        return np.append(excess[:, rows, arms].mean(axis=1), 1), rewards[rows, arms].mean(), arms

    # Other columns leave some of a limit unspent, or pass it at a penalty.
    *axes, totals = np.eye(count + 1)
    unspent, passed = [(x, 0.0, None) for x in axes], [(-x, -_PENALTY, None) for x in axes]
    first = best_at(np.zeros(count))
    basis = [*((passed if first[0][k] > 0 else unspent)[k] for k in range(count)), first]
    for step in range(_MOST_STEPS + 1):
        inverse = np.linalg.inv(np.column_stack([column for column, *_ in basis]))
        weights, duals = (inverse @ totals).clip(0), [value for _, value, _ in basis] @ inverse
        entering = max([*unspent, *passed, best_at(duals[:-1])], key=lambda x: x[1] - duals @ x[0])
        falls = inverse @ entering[0]
        if entering[1] - duals @ entering[0] < tolerance or step == _MOST_STEPS:
            break
        basis[np.where(falls > 1e-12, weights / falls.clip(1e-12), np.inf).argmin()] = entering
    shares = np.zeros(rewards.shape)
    for weight, (*_, arms) in zip(weights, basis, strict=True):
        if arms is not None:
            shares[rows, arms] += weight
    return Mix(shares, duals[:-1].clip(0) * unit / units)
