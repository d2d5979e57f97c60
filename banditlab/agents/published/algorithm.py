"""What the published agents share: they learn each round as it comes, with no guards."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from banditlab.agents import tuned
from banditlab.agents.base import Agent
from banditlab.agents.batches import round_hashes
from banditlab.agents.features.scaler import Scaler, ScalerConfig
from banditlab.agents.inputs import Inputs
from banditlab.agents.knowledge import Advance, Knowledge, Snapshot
from banditlab.agents.memory import History, Memory, Observations
from banditlab.agents.models.model import Posterior, warn_of_failure
from banditlab.agents.policies.policy import Policy
from banditlab.agents.rewards import RewardSummary
from banditlab.agents.settings import AgentOptions, OwnNetworkOptions
from banditlab.agents.state import GROWING

_HASHES_KEPT = 2048


class PublishedNetworkOptions(OwnNetworkOptions, AgentOptions):
    @model_validator(mode="after")
    def _a_device_needs_a_network(self) -> Self:
        if self.device != "cpu" and self.network is None:
            raise ValueError("this agent's default network is compiled, so device needs network=")
        return self


class Setting(NamedTuple):
    options: Any
    inputs: Inputs


@dataclass
class Algorithm(Knowledge):
    config: Setting
    rewards: RewardSummary
    hashes: np.ndarray = field(
        metadata=GROWING, kw_only=True, default_factory=partial(np.zeros, 0, np.uint64)
    )
    """Of its latest rounds, so that it is not evaluated on them unawares."""

    @classmethod
    @abstractmethod
    def start(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> tuple[Any, ...]:
        """The first values of a subclass's own fields."""

    @abstractmethod
    def update(self, new: Observations, rng: np.random.Generator) -> None:
        """Learn one round. Replace any array that a posterior holds, and do not change it."""

    @abstractmethod
    def posterior(self) -> Posterior: ...

    @abstractmethod
    def policy(self) -> Policy: ...

    @classmethod
    def build(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> "Algorithm":
        shared = Setting(options, inputs), RewardSummary.empty(inputs.outputs)
        return cls(*shared, *cls.start(options, inputs, rng))

    def learn(self, rounds: Observations, rng: np.random.Generator, advance: Advance) -> None:
        self.hashes = np.append(self.hashes, round_hashes(*rounds[:3]))[-_HASHES_KEPT:]
        for index in range(len(rounds.arms)):
            new = rounds.take(slice(index, index + 1))
            self.rewards = self.rewards.added(new.arms, new.rewards, new.weights)
            try:
                self.update(new, rng)
            except FloatingPointError as error:
                warn_of_failure(error)
            advance(1)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.posterior(), self.policy(), self.rewards)

    def remembered(self) -> np.ndarray:
        return self.hashes


@dataclass
class ReplayAlgorithm(Algorithm):
    """One that trains a network on past rounds.

    The papers standardise each data set beforehand. A live agent cannot, so it scales the features
    by those that it has seen.
    """

    memory: Memory
    scaler: Scaler

    @classmethod
    def build(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> Algorithm:
        memory = Memory(inputs.features, inputs.outputs, options.memory)
        shared = Setting(options, inputs), RewardSummary.empty(inputs.outputs), memory
        scaler = ScalerConfig(inputs.is_image, is_off=bool(inputs.as_given))
        return cls(*shared, scaler.build(inputs.features), *cls.start(options, inputs, rng))

    def remember(self, new: Observations) -> History | None:
        """Return all the rounds if it is time to train, which at first is often."""
        self.memory.add(1, *(column[0] for column in new))
        rounds, period = self.memory.added, self.config.options.period
        if rounds % period and (rounds > period or rounds.bit_count() > 1):
            return None
        history = self.memory.history()
        if rounds <= period or (rounds // period).bit_count() == 1:
            self.scaler = self.scaler.for_history(history, settle=rounds >= tuned.SETTLED_AFTER)
        return history.through(self.scaler, self.rewards)

    def snapshot(self) -> Snapshot:
        return super().snapshot()._replace(scaler=self.scaler)


class PublishedAgent(Agent):
    algorithm: ClassVar[type[Algorithm]]

    @classmethod
    def _build(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> Knowledge:
        return cls.algorithm.build(options, inputs, rng)

    @classmethod
    def _least_size(cls, options: Any, inputs: Inputs) -> int:
        if getattr(options, "network", None) is not None:
            return 0
        widths = [inputs.features, *getattr(options, "hidden", ())]
        return getattr(options, "q", 1) * sum(a * b for a, b in pairwise(widths))
