"""Both paths of the gated network in one call, since a round is mostly the cost of calls."""

import numpy as np

from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.linear import moments
from banditlab.agents.kernels.mlp import last_hidden_layer


@kernel
def deep_shares(wide_variance: np.ndarray, noise: np.ndarray, gate: float) -> np.ndarray:
    """Rows × arms. The gate is judged on rounds that were played, so it says nothing of a context
    that is novel for an arm. There the share falls with the wide path's leverage."""
    shares = np.empty(wide_variance.shape)
    for row, arm in np.ndindex(shares.shape):
        shares[row, arm] = gate / (1 + wide_variance[row, arm] / noise[arm]) ** 2
    return shares


@kernel
def blend(
    features: np.ndarray,
    mu: np.ndarray,
    weight_variance: np.ndarray,
    sizes: np.ndarray,
    deep_weights: np.ndarray,
    deep_covariances: np.ndarray,
    units: np.ndarray,
    wide_weights: np.ndarray,
    wide_covariances: np.ndarray,
    noise: np.ndarray,
    gate: float,
) -> np.ndarray:
    """The outputs' mean and variance. The deep path reads `features`, and the wide one `units`."""
    hidden = last_hidden_layer(mu, weight_variance, sizes, features)
    found = moments(wide_weights, wide_covariances, units)
    deep = moments(deep_weights, deep_covariances, hidden[0])
    shares = deep_shares(found[1], noise, gate)
    for row, arm in np.ndindex(shares.shape):
        variance = deep[1, row, arm]
        for j in range(hidden.shape[2]):
            variance += deep_weights[arm, j] ** 2 * hidden[1, row, j]
        found[0, row, arm] += shares[row, arm] * (deep[0, row, arm] - found[0, row, arm])
        found[1, row, arm] += shares[row, arm] * (variance - found[1, row, arm])
    return found
