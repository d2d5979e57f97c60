"""A Bayesian network blended with other models, by how well each predicted unseen rounds."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import logit

from banditlab.agents.features.wide import WideConfig
from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.memory import History
from banditlab.agents.models.gate import Gate
from banditlab.agents.models.gated import Gated, GatedConfig
from banditlab.agents.models.layer import LayerConfig
from banditlab.agents.models.members import Lesson, Linear, Member, Predictor
from banditlab.agents.models.model import Model, Posterior
from banditlab.agents.models.shallow import ShallowPosterior
from banditlab.agents.models.softmax import Softmax
from banditlab.agents.models.training import Trainer, TrainerConfig
from banditlab.agents.models.trees import Trees
from banditlab.agents.rewards import RewardSummary


@dataclass(frozen=True)
class MixtureConfig:
    network: GatedConfig
    members: tuple[str, ...]
    softmax: TrainerConfig

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "Mixture":
        shallow = self.network.shallow
        linear: WideConfig = replace(shallow.wide, linear_share=1.0, radial=False)
        builders: dict[str, Any] = {
            "linear": lambda: Linear(
                linear.build(), LayerConfig(linear.blocks, shallow.noise_pseudocount).build(arms)
            ),
            "trees": lambda: Trees.empty(features, arms),
            "softmax": lambda: Softmax(Trainer(self.softmax, features, arms, rng), arms),
        }
        network = self.network.build(features, arms, rng)
        return Mixture(
            self,
            network,
            [builders[name]() for name in self.members],
            Gate.shut(1 + len(self.members)),
        )

    def size(self, features: int, arms: int) -> int:
        return self.network.size(features, arms)


@dataclass(frozen=True)
class Mixture(Model):
    config: MixtureConfig
    network: Gated
    members: list[Member]
    gate: Gate

    @cached_property
    def trust(self) -> np.ndarray:
        """The network's share of the output, and then each member's."""
        likelihood, names = self.network.wide.likelihood, self.config.members
        # The gate sees only the arms that were played. On the others, a line is the worse guide.
        unfit = "linear" if self._is_exclusive(self.network) else "softmax" * likelihood.has_noise
        return self.gate.shares(likelihood, 1 + names.index(unfit) if unfit in names else None)

    def update(
        self, history: History, count: int, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        network, expected = self.network.update(history, count, rng)
        if not network.wide.rounds_at_refit:
            return self, expected
        likelihood, new = network.wide.likelihood, history[-count:]
        x, played = new.contexts, (np.arange(count), new.arms)
        outputs = np.array(
            [
                likelihood.outputs(expected),
                *(member.predictor()(x)[played] for member in self.members),
            ]
        )
        lesson = self._lesson(network, history, rng)
        members = [member.update(lesson, count) for member in self.members]
        gate = self.gate.added(outputs, new, likelihood, recency=2)
        return type(self)(self.config, network, members, gate), likelihood.rewards(
            self.trust @ outputs
        )

    def refit(self, history: History, rng: np.random.Generator) -> Self:
        network, members = self.network.refit(history, rng), self.members
        restarts = network.wide.likelihood is not self.network.wide.likelihood
        if network.wide.rounds_at_refit:
            members = [
                member.refit(self._lesson(network, history, rng), restarts) for member in members
            ]
        gate = Gate.shut(1 + len(members)) if restarts else self.gate.for_history(len(history))
        return type(self)(self.config, network, members, gate)

    def train(self, history: History, count: int, rng: np.random.Generator) -> None:
        self.network.train(history, count, rng)

    def pretrain(self, history: History, held_out: History, rng: np.random.Generator) -> Self:
        network, lesson = (
            self.network.pretrain(history, held_out, rng),
            self._lesson(self.network, history, rng),
        )
        members = [member.pretrain(lesson, held_out) for member in self.members]
        return type(self)(self.config, network, members, self.gate.faded(0.0))

    def posterior(self) -> Posterior:
        trusted = zip(self.trust[1:].tolist(), self.members, strict=True)
        members = [(share, member.predictor()) for share, member in trusted if share > 0.01]
        return _MixturePosterior(self.network, members)

    def _lesson(self, network: Gated, history: History, rng: np.random.Generator) -> Lesson:
        return Lesson(history, network.wide.likelihood, self._is_exclusive(network), rng)

    def _is_exclusive(self, network: Gated) -> bool:
        names = self.config.members
        if "softmax" not in names or network.wide.likelihood.has_noise:
            return False
        return self.gate.helps(1 + names.index("softmax"))


class _MixturePosterior(ShallowPosterior):
    """The network's posterior, moved to the mixture's mean."""

    least_logits: np.ndarray | float = -np.inf

    def __init__(self, network: Gated, members: list[tuple[float, Predictor]]) -> None:
        super().__init__(network.wide)
        self.network: Any = network.posterior()
        self.shares, self.predictors = (
            np.array([share for share, _ in members]),
            [x for _, x in members],
        )

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
        """A rate is drawn about its shrunk logit, which is the scale that the members are on."""
        if self.likelihood.has_noise:
            return super().gaussians(x, width)
        means, deviations = _shrunk(self._moments(x), self.likelihood.offset, width)
        return np.maximum(means, self.least_logits), deviations

    def with_unpaid_raised(self, rewards: RewardSummary) -> Self:
        """Such an arm counts as if it had also had two plays at the best arm's rate.

        Among others like it, the pooled prior would write it off for good after three failures.
        This needs shrunk logits, whose draws have a bounded width: wider ones would win too often.
        """
        plays, means, _ = rewards.moments
        if means.min() > rewards.low:
            return self
        rates = (plays > 0) * (means - rewards.low) / (rewards.high - rewards.low)
        raised = copy.copy(self)
        raised.least_logits = logit((rates <= 0) * 2 * rates.max() / (plays + 3))
        return raised

    def _moments(self, x: np.ndarray) -> np.ndarray:
        return self._mixed(self.network._moments(x), x)

    def _outputs(
        self, x: np.ndarray, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        own = self.network._moments(x)
        shift = self._mixed(own.copy(), x)[0] - own[0]
        return self.network._outputs(x, draws, width, rng) + shift

    def _mixed(self, moments: np.ndarray, x: np.ndarray) -> np.ndarray:
        if not self.predictors:
            return moments
        outputs = np.array([predictor(x) for predictor in self.predictors])
        if self.likelihood.has_noise:
            return _mix_amounts(moments, outputs, self.shares, self.noise)
        return _mix_chances(moments, outputs, self.shares, self.likelihood.offset)


@kernel
def _mix_amounts(
    moments: np.ndarray, outputs: np.ndarray, shares: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Shares were judged on rounds that were played, so they fall where a context is novel."""
    for row, arm in np.ndindex(moments[0].shape):
        own, familiarity = moments[0, row, arm], 1 / (1 + moments[1, row, arm] / noise[arm]) ** 2
        for member in range(len(shares)):
            moments[0, row, arm] += familiarity * shares[member] * (outputs[member, row, arm] - own)
    return moments


@kernel
def _mix_chances(
    moments: np.ndarray, outputs: np.ndarray, shares: np.ndarray, offset: float
) -> np.ndarray:
    """Average chances. In an average of logits, one sure member could veto an untried arm.

    Members learn more slowly than the network's last layers, so each is believed only up to two
    of the network's deviations above its mean. The network's own logit counts as if it were shrunk
    by its variance, which is the probit approximation.
    """
    for row, arm in np.ndindex(moments[0].shape):
        mean, variance = moments[0, row, arm] + offset, moments[1, row, arm]
        stretch, highest = np.sqrt(1 + np.pi / 8 * variance), mean + 2 * np.sqrt(variance)
        chance = own = 1 / (1 + np.exp(-mean / stretch))
        for member in range(len(shares)):
            believed = min(outputs[member, row, arm] + offset, highest)
            chance += shares[member] * (1 / (1 + np.exp(-believed)) - own)
        chance = min(max(chance, 1e-12), 1 - 1e-12)
        moments[0, row, arm] = stretch * np.log(chance / (1 - chance)) - offset
    return moments


@kernel
def _shrunk(moments: np.ndarray, offset: float, width: float) -> tuple[np.ndarray, np.ndarray]:
    stretch = np.sqrt(1 + np.pi / 8 * moments[1])
    return (moments[0] + offset) / stretch, width * np.sqrt(moments[1]) / stretch
