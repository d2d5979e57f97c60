"""Whether an agent has already learned some of a log's rows, which would flatter it there."""

import numpy as np

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.agents.batches import round_hashes
from banditlab.data.typing.targets import class_indices
from banditlab.offline.pairing import Pairing

_MOST_ROWS, _THRESHOLD = 200_000, -3.5


def has_learned(pairing: Pairing) -> bool:
    agent, log = pairing.agent, pairing.log
    if not isinstance(agent, Agent):
        return False
    if access.was_fitted(agent, log.digest):
        return True
    arms = class_indices(log.arm_names, pairing.arm_names)[log.actions]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(arms >= 0))[:_MOST_ROWS]
    hashes = round_hashes(*pairing.rounds(rows, arms[rows]), log.rewards[rows])
    return _are_too_alike(access.remembered(agent), hashes)


def _are_too_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Where contexts are few, equal rows prove nothing. But for separate samples, two rows from
    different ones are at most as often equal as two from the same one: the unbiased maximum mean
    discrepancy (Gretton et al. 2012) is about 0 or above."""
    n, m = len(first), len(second)
    if min(n, m) < 2:
        return False
    cells = np.unique(np.append(first, second), return_inverse=True)[1]
    a, b = (np.bincount(x, minlength=cells.max() + 1).astype(float) for x in np.split(cells, [n]))
    if n == m >= 30 and len(a) > 2 and (a == b).all():
        return True
    discrepancy = a @ (a - 1) / n / (n - 1) + b @ (b - 1) / m / (m - 1) - 2 * a @ b / n / m
    chance_of_equal = (a + b) @ (a + b - 1) / (n + m) / (n + m - 1)
    return bool(discrepancy < _THRESHOLD * (1 / n + 1 / m) * np.sqrt(2 * chance_of_equal))
