"""Other libraries' agents, adapted to the harness. See requirements.txt."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces


class Standardised:
    """Gives a peer the features that it expects, from a running mean and deviation.

    Columns that have held only 0 and 1 are left alone.
    """

    def __init__(self, agent: Any, width: int) -> None:
        self.agent, self.count = agent, 0
        self.mean, self.squares = np.zeros((2, width))
        self.binary = np.ones(width, bool)

    def act(self, context: np.ndarray) -> int:
        self.count += 1
        gap = context - self.mean
        self.mean += gap / self.count
        self.squares += gap * (context - self.mean)
        self.binary &= (context == 0) | (context == 1)
        return self.agent.act(self._scaled(context))

    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        self.agent.update(self._scaled(context), action, reward)

    def _scaled(self, context: np.ndarray) -> np.ndarray:
        deviation = np.sqrt(self.squares / self.count) + 1e-9
        return np.append(np.where(self.binary, context, (context - self.mean) / deviation), 1)


def mabwiser(observations: Space, actions: spaces.Discrete, seed: int, alpha: float) -> Any:
    width = spaces.flatdim(observations)
    with_constant = spaces.Box(-np.inf, np.inf, (width + 1,))
    return Standardised(MabwiserLinUCB(with_constant, actions, seed, alpha), width)


def vowpal_wabbit(observations: Space, actions: spaces.Discrete, seed: int, flags: str) -> Any:
    return Standardised(
        VowpalWabbit(observations, actions, seed, flags), spaces.flatdim(observations)
    )


def best_wabbit(observations: Space, actions: spaces.Discrete, seed: int) -> Any:
    """The best of four settings."""
    return vowpal_wabbit(observations, actions, seed, "--squarecb --gamma_scale 1000")


class MabwiserLinUCB:
    """MABWiser's LinUCB. An alpha of 15 is the best of the few tried on Mushroom."""

    def __init__(
        self, observation_space: Space, action_space: spaces.Discrete, seed: int, alpha: float = 15
    ) -> None:
        from mabwiser.mab import MAB, LearningPolicy

        arms = list(range(action_space.n))
        self.bandit = MAB(arms, LearningPolicy.LinUCB(alpha=alpha), seed=seed % 2**31)
        # It cannot predict before a fit; a row of zeros teaches it nothing.
        self.bandit.fit([0], [0.0], np.zeros((1, spaces.flatdim(observation_space))))

    def act(self, context: np.ndarray) -> int:
        return self.bandit.predict(context[None])

    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        self.bandit.partial_fit([action], [reward], context[None])


class VowpalWabbit:
    """Vowpal Wabbit, exploring as `flags` say, with every feature crossed with the arm."""

    def __init__(
        self,
        observation_space: Space,
        action_space: spaces.Discrete,
        seed: int,
        flags: str,
    ) -> None:
        from vowpalwabbit import Workspace

        self.workspace = Workspace(f"--cb_explore_adf --quiet -q ca {flags}")
        self.arms = [f"|a arm{arm}" for arm in range(action_space.n)]
        self.rng = np.random.default_rng(seed)

    def act(self, context: np.ndarray) -> int:
        chances = self._chances(context)
        return int(self.rng.choice(len(chances), p=chances))

    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        arms = list(self.arms)
        arms[action] = f"0:{-reward}:{self._chances(context)[action]} {arms[action]}"
        self.workspace.learn([self._shared(context), *arms])

    def _chances(self, context: np.ndarray) -> np.ndarray:
        chances = np.array(self.workspace.predict([self._shared(context), *self.arms]))
        return chances / chances.sum()

    def _shared(self, context: np.ndarray) -> str:
        return "shared |c " + " ".join(f"f{i}:{x:.5g}" for i, x in enumerate(context.tolist()) if x)


class VowpalWabbitCandidates:
    """Vowpal Wabbit on arms with features, each crossed with the context's."""

    def __init__(
        self, observation_space: Space, action_space: Space, seed: int, flags: str
    ) -> None:
        from vowpalwabbit import Workspace

        self.workspace = Workspace(f"--cb_explore_adf --quiet -q ca {flags}")
        self.rng = np.random.default_rng(seed)

    def act(self, seen: dict[str, np.ndarray]) -> int:
        self.lines = candidate_lines(seen)
        self.chances = np.array(self.workspace.predict(self.lines))
        return int(self.rng.choice(len(self.chances), p=self.chances / self.chances.sum()))

    def update(self, seen: dict[str, np.ndarray], action: int, reward: float) -> None:
        """For the latest `act` alone."""
        self.lines[action + 1] = f"0:{-reward}:{self.chances[action]} {self.lines[action + 1]}"
        self.workspace.learn(self.lines)


def candidate_lines(seen: dict[str, np.ndarray]) -> list[str]:
    def text(row: np.ndarray) -> str:
        return " ".join(f"f{i}:{x:.4g}" for i, x in enumerate(row.tolist()) if x)

    return [f"shared |c {text(seen['context'])}", *(f"|a {text(row)}" for row in seen["arms"])]
