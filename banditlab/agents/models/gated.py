"""A model with a wide path and a deep one, and a gate that learns how far to trust the deep."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from banditlab.agents.features.wide import Block
from banditlab.agents.memory import History
from banditlab.agents.models.gate import Gate
from banditlab.agents.models.gated_posteriors import LastLayerPosterior, OutputPosterior
from banditlab.agents.models.layer import Layer, LayerConfig
from banditlab.agents.models.model import Model, Posterior, require_finite
from banditlab.agents.models.networks.layers import HiddenLayers, Layers
from banditlab.agents.models.networks.network import Objective
from banditlab.agents.models.shallow import Shallow, ShallowConfig
from banditlab.agents.models.training import Trainer, TrainerConfig


@dataclass(frozen=True)
class GatedConfig:
    shallow: ShallowConfig
    trainer: TrainerConfig

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "Gated":
        network, hidden, deep = self.trainer.network, None, None
        if network.has_plain_hidden_layers:
            hidden = HiddenLayers.zeros(Layers([features, *network.hidden]))
            blocks = [Block(network.hidden[-1], 1.0)]
            deep = LayerConfig(blocks, self.shallow.noise_pseudocount).build(arms)
        trainer = Trainer(self.trainer, features, arms, rng)
        return Gated(self.shallow.build(features, arms, rng), Gate.shut(2), trainer, hidden, deep)

    def size(self, features: int, arms: int) -> int:
        network = self.trainer.network
        last_layer = arms * network.hidden[-1] ** 2 if network.has_plain_hidden_layers else 0
        return self.shallow.size(features, arms) + network.size(features, arms) + last_layer


@dataclass(frozen=True)
class Gated(Model):
    """The deep path is a network's hidden layers, under a last layer with full covariance.

    It reads them as they were at the last refit, so that the last layer's sums stay valid. Any
    other kind of network gives the deep path's outputs itself.
    """

    wide: Shallow
    gate: Gate
    trainer: Trainer
    hidden: HiddenLayers | None
    deep: Layer | None

    def update(
        self, history: History, count: int, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        wide, likelihood, deep = self.wide, self.wide.likelihood, self.deep
        if not wide.rounds_at_refit:
            return self, np.full(count, likelihood.location)
        x = (new := history[-count:]).contexts
        layer, by_wide = wide.layer.update(wide.inputs(x), new, likelihood)
        if self.hidden and deep:
            deep, by_deep = deep.update(self.hidden(x), new, likelihood)
        else:
            by_deep = by_wide.copy()
            by_deep[0] = self.trainer.network.mean(x)[np.arange(count), new.arms]
            require_finite(by_deep.sum())
        errors = likelihood.slope(by_deep[0], likelihood.targets(new.rewards))
        self.trainer.note_errors(new.slots, errors)
        expected = likelihood.expected(*by_wide + self._share * (by_deep - by_wide))
        gate = self.gate.added(np.array([by_wide[0], by_deep[0]]), new, likelihood, recency=4)
        return replace(self, wide=replace(wide, layer=layer), gate=gate, deep=deep), expected

    def refit(self, history: History, rng: np.random.Generator) -> Self:
        wide, hidden, deep = self.wide.refit(history, rng), self.hidden, self.deep
        restarts = wide.likelihood is not self.wide.likelihood
        if wide.rounds_at_refit and hidden and deep:
            hidden = hidden.copied_from(self.trainer.network.state.tensors)
            deep = deep.refit(hidden, history, wide.likelihood, restarts)
        self.trainer.keep_only(history)
        gate = Gate.shut(2) if restarts else self.gate.for_history(len(history))
        return replace(self, wide=wide, gate=gate, hidden=hidden, deep=deep)

    def train(self, history: History, count: int, rng: np.random.Generator) -> None:
        self.trainer.train(history, count, self._targets, self._objective(history), rng)

    def pretrain(self, history: History, held_out: History, rng: np.random.Generator) -> Self:
        self.trainer.pretrain(history, held_out, self._targets, self._objective(history), rng)
        return replace(self, gate=self.gate.faded(0.0))  # its past no longer tells

    def posterior(self) -> Posterior:
        if self.hidden and self.deep:
            return LastLayerPosterior(self.wide, self._share, self.hidden, self.deep.regression)
        return OutputPosterior(self.wide, self._share, self.trainer.frozen())

    @cached_property
    def _share(self) -> float:
        """The deep path's."""
        return float(self.gate.shares(self.wide.likelihood)[1])

    def _targets(self, x: np.ndarray, rounds: History) -> np.ndarray:
        return self.wide.likelihood.targets(rounds.rewards)

    def _objective(self, history: History) -> Objective:
        # One variance for all arms: a noiseless arm's own would drown the others' gradients.
        noise = self.wide.layer.noise
        variance = self.trainer.config.temperature * noise.sum() / len(noise)
        return Objective(self.wide.likelihood, variance, history.total_weight)
