"""The chance that each arm has the highest score, by quadrature."""

import numpy as np

from banditlab.agents.kernels.compiling import inline, kernel
from banditlab.agents.kernels.vector_math import f32, softplus_and_slope

_CELLS = 32
_REACH = 4.5  # deviations beyond which a draw is as good as never found


@inline
def _log_normal_cdf(z: f32) -> f32:
    """Page's 1977 logistic approximation, within 0.0002 of the normal distribution function."""
    z = min(max(z, f32(-9)), f32(9))
    return -softplus_and_slope(-z * (f32(1.5976) + f32(0.070566) * z * z))[0]


@kernel
def chances_of_winning(
    means: np.ndarray, deviations: np.ndarray, allowed: np.ndarray, draws: int
) -> np.ndarray:
    """Rows × arms, where an arm scores the best of `draws` draws from its own Gaussian.

    The winning score's distribution function is the product of the arms'. Its rise over each cell
    of a grid is shared among the arms in proportion to the rise of their logarithms.
    """
    rows, arms = means.shape
    chances = np.zeros((rows, arms))
    grid, log_cdfs = np.empty(_CELLS, f32), np.zeros((arms, _CELLS + 1), f32)
    log_product, rates = np.empty(_CELLS + 1), np.empty(_CELLS)
    for row in range(rows):
        mean, deviation, out = means[row], deviations[row], chances[row]
        bottom, top, first_width = -np.inf, -np.inf, 0.0
        for arm in range(arms):
            if allowed[row, arm]:
                reach = _REACH * deviation[arm]
                top = max(top, mean[arm] + reach)
                if mean[arm] - reach > bottom:
                    bottom, first_width = mean[arm] - reach, 2 * reach
        span = max(top - bottom, 1e-300)
        # Only near the bottom can a narrow arm win, so the cells are finest there.
        stretch = min(max(first_width / span, 0.01), 1.0)
        growth, edge = (1 + 1 / stretch) ** (1 / (_CELLS - 1)), 1.0
        for cell in range(_CELLS):
            grid[cell] = stretch * (edge - 1)
            edge *= growth
        log_product[:] = 0
        for arm in range(arms):
            if allowed[row, arm]:
                slope = 1 / max(deviation[arm] / span, 1e-9)
                start = f32(min((bottom - mean[arm]) / span * slope, 9.0))
                if start == 0 and not deviation[arm]:
                    start = f32(-_REACH)  # it lies at the bottom, and has not been passed yet
                for cell in range(_CELLS):
                    log_cdfs[arm, cell] = _log_normal_cdf(start + f32(slope) * grid[cell])
                for cell in range(_CELLS):
                    log_product[cell] += log_cdfs[arm, cell]
        below = np.exp(draws * log_product[0])
        for cell in range(_CELLS):
            above = np.exp(draws * log_product[cell + 1])
            rates[cell] = (above - below) / max(log_product[cell + 1] - log_product[cell], 1e-300)
            below = above
        for arm in range(arms):
            if allowed[row, arm]:
                for cell in range(_CELLS):
                    rise = max(log_cdfs[arm, cell + 1] - log_cdfs[arm, cell], f32(0))
                    out[arm] += max(rates[cell], 0.0) * rise
        out /= out.sum()
    return chances
