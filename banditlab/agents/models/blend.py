"""A weighted average of several models of the rewards. A `Gate` learns the weights."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.linear import scatter
from banditlab.agents.memory import History
from banditlab.agents.models.gate import Gate
from banditlab.agents.models.likelihoods import Likelihood, likelihood_for
from banditlab.agents.models.members import Lesson, Member, MemberConfig, Predictor, Trained
from banditlab.agents.models.model import Model, Posterior
from banditlab.agents.models.training import Trainer


@dataclass(frozen=True)
class BlendConfig:
    members: tuple[MemberConfig, ...]
    """The first is the base. Its `layer` gives the noise, and how new a context is to an arm."""
    likelihood: str

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "Blend":
        members = [member.build(features, arms, rng) for member in self.members]
        return Blend(self, members, Gate.shut(len(members)), Likelihood(), np.zeros(arms))

    def size(self, features: int, arms: int) -> int:
        return sum(member.size(features, arms) for member in self.members)


@dataclass(frozen=True)
class Blend(Model):
    """It works in outputs, which the likelihood turns into rewards."""

    config: BlendConfig
    members: list[Member]
    gate: Gate
    likelihood: Likelihood
    plays: np.ndarray
    """Each arm's in all. Forgetting old rewards gives no reason to look for prizes again."""
    is_fitted: bool = False
    """Not until two rewards have differed."""

    @cached_property
    def shares(self) -> np.ndarray:
        """2 × members: of the mean, and of the variance, which only some members have."""
        has_noise, members = self.likelihood.has_noise, self.members
        unfit = [has_noise and member.assumes_one_winner for member in members]
        certain = [not member.has_last_layer for member in members]
        of_mean = self.gate.shares(has_noise, unfit)
        return np.array(
            [of_mean, self.gate.shares(has_noise, certain) if any(certain) else of_mean]
        )

    @property
    def noise(self) -> np.ndarray:
        base: Any = self.members[0]
        return base.layer.noise

    @property
    def trainer(self) -> Trainer | None:
        return next((x.trainer for x in self.members if hasattr(x, "trainer")), None)

    def update(
        self, history: History, count: int, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        likelihood, members = self.likelihood, self.members.copy()
        if not self.is_fitted:
            return self, np.full(count, likelihood.location)
        new, lesson = history[-count:], self._lesson(history, rng)
        x, moments = new.contexts, np.zeros((len(members), 3, 1, count))
        for index, member in enumerate(members):
            members[index], moments[index, :2, 0] = member.update(lesson, new, x)
        mixed = _mix(moments, self.shares, self._novelty[new.arms])
        gate = self.gate.added(moments[:, 0, 0], new, likelihood)
        blend = type(self)(
            self.config,
            members,
            gate,
            likelihood,
            self.plays + np.bincount(new.arms, new.weights, len(self.plays)),
            True,
        )
        return blend, likelihood.expected(mixed[0, 0], mixed[1, 0])

    def refit(self, history: History, rng: np.random.Generator) -> Self:
        likelihood = likelihood_for(self.config.likelihood, history.summary)
        if not history.summary.scale:
            return replace(self, likelihood=likelihood)
        restarts = not (self.is_fitted and self.likelihood.is_near(likelihood))
        gate = Gate.shut(len(self.members)) if restarts else self.gate.for_history(len(history))
        blend = replace(self, gate=gate, likelihood=likelihood if restarts else self.likelihood)
        lesson = blend._lesson(history, rng)
        members = [member.refit(lesson, restarts) for member in self.members]
        return replace(
            blend,
            members=members,
            plays=np.maximum(self.plays, history.summary.plays),
            is_fitted=True,
        )

    def train(self, history: History, count: int, rng: np.random.Generator) -> None:
        lesson = self._lesson(history, rng)
        for member in self._trained:
            member.train(lesson, count)

    def pretrain(self, history: History, held_out: History, rng: np.random.Generator) -> Self:
        for member in self._trained:
            member.pretrain(self._lesson(history, rng), held_out)
        return replace(self, gate=self.gate.faded(0.0))  # its past no longer tells

    def posterior(self) -> Posterior:
        shares, predictors, arms = self.shares.copy(), {}, len(self.plays)
        spreads = np.zeros((len(self.members), arms))
        by_prize, halves = np.zeros(len(self.members)), np.ones(len(self.members))
        for index, member in enumerate(self.members):
            if (predictor := member.predictor(share := shares[0, index])) is None:
                shares[0, index] = 0
                continue
            predictors[index] = predictor
            if predictor.temperature:
                spreads[index] = share * predictor.temperature * self.noise
                # Rewards with two values hide no third.
                by_prize[index] = self.likelihood.has_noise * tuned.PRIZE_VARIANCE
                halves[index] = tuned.SATURATION * predictor.usual_variance
            elif index:
                spreads[index] = share**2
        reach = tuned.REACH * math.sqrt(self.plays.sum()) / max(arms, tuned.FEWEST_SHARERS)
        networks = spreads, by_prize, halves, self.plays / max(reach, 1), tuned.SHARE_ANYWHERE
        return _Blended(self.likelihood, predictors, shares, self._novelty, networks)

    @property
    def _trained(self) -> list[Trained]:
        return [member for member in self.members if isinstance(member, Trained)]

    @property
    def _novelty(self) -> np.ndarray:
        """What turns the base's variance into leverage. Without noise, no context counts as new."""
        return self.likelihood.has_noise / self.noise

    def _lesson(self, history: History, rng: np.random.Generator) -> Lesson:
        is_exclusive = not self.likelihood.has_noise and any(
            self.gate.helps(index, [x.has_last_layer for x in self.members])
            for index, member in enumerate(self.members)
            if member.assumes_one_winner
        )
        return Lesson(history, self.likelihood, self.noise, is_exclusive, rng)


@kernel
def _mix(moments: np.ndarray, shares: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """From each member's 3 × rows × arms moments to the blend's mean, variance and familiarity.

    Shares were judged on rounds that were played, so they say nothing of a context that is new to
    an arm, and there they go back to the base.
    """
    members, _, rows, arms = moments.shape
    found = np.empty((3, rows, arms))
    for row, arm in np.ndindex(rows, arms):
        mean, variance = moments[0, 0, row, arm], moments[0, 1, row, arm]
        familiarity = 1 / (1 + variance * novelty[arm]) ** 2
        for member in range(1, members):
            own, base = moments[member, :, row, arm], moments[0, :, row, arm]
            mean += familiarity * shares[0, member] * (own[0] - base[0])
            variance += familiarity * shares[1, member] * (own[1] - base[1])
        found[0, row, arm], found[1, row, arm], found[2, row, arm] = mean, variance, familiarity
    return found


@kernel
def _with_networks(
    moments: np.ndarray,
    shares: np.ndarray,
    novelty: np.ndarray,
    spreads: np.ndarray,
    by_prize: np.ndarray,
    halves: np.ndarray,
    plays: np.ndarray,
    anywhere: float,
) -> np.ndarray:
    """`_mix`, plus the variance from the networks' weights, whose factors replace it in `moments`.

    It is added outside the shares, since the gate shuts a network out just when it is needed. It
    grows with the noise, and an arm may be far noisier than it seems, if it hides a rare prize.
    It has missed a prize that comes once in `reach` plays with chance exp(-plays / reach).

    Args:
        by_prize: For each member, the factor that a prize would add to its `spreads`.
        plays: Each arm's, over the reach. A share of them counts `anywhere`, and the rest only
            where they were made.
    """
    found, rounds = _mix(moments, shares, novelty), plays.sum()
    for row in range(found.shape[1]):
        nearby = moments[0, 2, row].sum()
        for arm in range(len(plays)):
            here = rounds * moments[0, 2, row, arm] / nearby if nearby > 0 else plays[arm]
            missed = math.exp(-anywhere * plays[arm] - (1 - anywhere) * here)
            for member in range(1, len(moments)):
                factor = spreads[member, arm] + missed * by_prize[member] / (
                    halves[member] + moments[member, 2, row, arm]
                )
                found[1, row, arm] += factor * moments[member, 2, row, arm]
                moments[member, 2, row, arm] = factor
    return found


@kernel
def _for_draws(mixed: np.ndarray, width: float, strength: float) -> None:
    """Turn the variances into deviations. Log odds shrink as they grow less sure."""
    for row, arm in np.ndindex(mixed[0].shape):
        variance = max(mixed[1, row, arm], 0.0)
        shrinkage = 1 / math.sqrt(1 + strength * variance)
        mixed[0, row, arm] *= shrinkage
        mixed[1, row, arm] = width * shrinkage * math.sqrt(variance)


@dataclass
class _Blended(Posterior):
    likelihood: Likelihood
    predictors: dict[int, Predictor]
    shares: np.ndarray
    novelty: np.ndarray
    networks: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]
    """The last arguments of `_with_networks`."""
    is_gaussian = True

    def __post_init__(self) -> None:
        self.is_bounded = not self.likelihood.has_noise
        self.is_rowwise = all(predictor.is_rowwise for predictor in self.predictors.values())

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.likelihood.moments(*self._mixed(self._moments(x))[:2])[0]

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        mean, variance, _ = self._mixed(moments := self._moments(x))
        return self.likelihood.moments(mean, variance + np.square(self._gaps(moments)).sum(0))[1]

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        moments, mixed, departures = self._departures(x, draws, rng)
        by_gaps = np.tensordot(rng.standard_normal((draws, len(moments))), self._gaps(moments), 1)
        return self.as_rewards(mixed[0] + departures + by_gaps)

    def draw(
        self, x: np.ndarray, decisions: int, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        shape = decisions, draws, len(x), len(self.novelty)
        if len(x) == 1:
            return scatter(*self.gaussians(x, width), rng.standard_normal(shape))
        _, mixed, departures = self._departures(x, decisions * draws, rng)
        deviations = np.sqrt(mixed[1].clip(1e-300))
        _for_draws(mixed, width, self.is_bounded * tuned.SHRINKAGE)
        return (mixed[0] + mixed[1] / deviations * departures).reshape(shape)

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
        mixed = self._mixed(self._moments(x))
        _for_draws(mixed, width, self.is_bounded * tuned.SHRINKAGE)
        return mixed[0], mixed[1]

    def as_rewards(self, values: np.ndarray) -> np.ndarray:
        return self.likelihood.rewards(values)

    def _moments(self, x: np.ndarray) -> np.ndarray:
        moments = np.zeros((self.shares.shape[1], 3, len(x), len(self.novelty)))
        for index, predictor in self.predictors.items():
            predictor.fill(x, moments[index])
        return moments

    def _mixed(self, moments: np.ndarray) -> np.ndarray:
        return _with_networks(moments, self.shares, self.novelty, *self.networks)

    def _gaps(self, moments: np.ndarray) -> np.ndarray:
        """Each member's deviation for the error of its form, judged by how far it is from the base.

        `predict` and `sample` state it. Decisions do better with a colder posterior.
        """
        factors = np.sqrt(tuned.DISAGREEMENT * self.likelihood.has_noise * self.shares[0])
        return factors[:, None, None] * (moments[:, 0] - moments[0, 0])

    def _departures(
        self, x: np.ndarray, draws: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`_moments`, `_mixed`, and draws × rows × arms from its mean that have its variance."""
        moments = np.zeros((self.shares.shape[1], 3, len(x), len(self.novelty)))
        drawn = {at: y.drawn(x, moments[at], draws, rng) for at, y in self.predictors.items()}
        mixed = self._mixed(moments)
        total, familiarity = np.zeros((draws, *mixed[0].shape)), mixed[2]
        for index, (by_layer, by_network) in drawn.items():
            share = familiarity * self.shares[1, index] + (1 - familiarity) * (index == 0)
            total += np.sqrt(share) * by_layer + np.sqrt(moments[index, 2]) * by_network
        return moments, mixed, total
