"""The gated model's posteriors: a blend of its two paths' outputs."""

import numpy as np

from banditlab.agents.kernels.gated import blend, deep_shares
from banditlab.agents.kernels.linear import scatter
from banditlab.agents.models.networks.layers import HiddenLayers
from banditlab.agents.models.networks.network import Network
from banditlab.agents.models.regression import Regression
from banditlab.agents.models.shallow import Shallow, ShallowPosterior


class _Blend(ShallowPosterior):
    def __init__(self, wide: Shallow, share: float) -> None:
        super().__init__(wide)
        # Leverage is measured against the noise. Without any, no context counts as novel.
        self.gate = (self.noise if wide.likelihood.has_noise else self.noise * np.inf), share


class LastLayerPosterior(_Blend):
    def __init__(self, wide: Shallow, share: float, hidden: HiddenLayers, deep: Regression) -> None:
        super().__init__(wide, share)
        self.hidden, self.deep = hidden, deep

    def _moments(self, x: np.ndarray) -> np.ndarray:
        wide, deep, hidden = self.regression, self.deep, self.hidden
        if len(wide.weights) == 1:  # candidates, which BLAS takes together
            units, variances = hidden.moments(x)
            found, by_deep = wide.moments(self.inputs(x)), deep.moments(units)
            by_deep[1] += variances @ deep.weights[:, :-1].T ** 2
            return found + deep_shares(found[1], *self.gate) * (by_deep - found)
        deep_path = x, hidden.mu, hidden.variance, hidden.config.sizes, deep.weights, deep.addresses
        return blend(*deep_path, self.inputs(x), wide.weights, wide.addresses, *self.gate)

    def _outputs(
        self, x: np.ndarray, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        (units, variances), weights = self.hidden.moments(x), self.deep.weights[:, :-1]
        normals = rng.standard_normal((draws, *weights.shape))
        by_hidden = np.tensordot(normals * weights, np.sqrt(variances), (2, 1))
        deep = self.deep.sample(units, draws, rng)
        wide = self.regression.sample(self.inputs(x), draws, rng)
        shares = deep_shares(wide.variance, *self.gate)
        by_deep = deep.departures + by_hidden.transpose(0, 2, 1)
        departures = np.sqrt(1 - shares) * wide.departures + np.sqrt(shares) * by_deep
        return wide.mean + shares * (deep.mean - wide.mean) + width * departures


class OutputPosterior(_Blend):
    """The wide path keeps its whole variance, since it alone knows where an arm has been played."""

    def __init__(self, wide: Shallow, share: float, network: Network) -> None:
        super().__init__(wide, share)
        self.network = network

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        mean, variance, shares = self._wide_moments(x)
        variance = variance + (shares * self.network.std(x, rng)) ** 2
        return self.likelihood.moments(mean + shares * self.network.mean(x), variance)[1]

    def draw(
        self, x: np.ndarray, decisions: int, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        by_network = self.network.draw(x, decisions, draws, rng)
        if len(x) > 1:
            by_wide, shares = self._wide_outputs(x, decisions * draws, width, rng)
        else:
            mean, variance, shares = self._wide_moments(x)
            spread = width * np.sqrt(variance)
            by_wide = scatter(mean, spread, rng.standard_normal(by_network.shape))
        return by_wide.reshape(by_network.shape) + shares * by_network

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
        mean, variance, shares = self._wide_moments(x)
        outputs, spread = self.network.moments(x)
        by_wide = width * np.sqrt(variance)
        return mean + shares * outputs, np.hypot(by_wide, shares * spread)

    def _moments(self, x: np.ndarray) -> np.ndarray:
        mean, variance, shares = self._wide_moments(x)
        return np.array([mean + shares * self.network.mean(x), variance])

    def _outputs(
        self, x: np.ndarray, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        by_wide, shares = self._wide_outputs(x, draws, width, rng)
        return by_wide + shares * self.network.sample(x, draws, rng)

    def _wide_moments(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The wide path's part of the mean, its variance, and the network's share."""
        moments = super()._moments(x)
        shares = deep_shares(moments[1], *self.gate)
        return (1 - shares) * moments[0], moments[1], shares

    def _wide_outputs(
        self, x: np.ndarray, draws: int, width: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        wide = self.regression.sample(self.inputs(x), draws, rng)
        shares = deep_shares(wide.variance, *self.gate)
        return (1 - shares) * wide.mean + width * wide.departures, shares
