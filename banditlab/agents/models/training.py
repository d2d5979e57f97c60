"""Training a network on minibatches that favour the rounds with large errors."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.vector_math import f32
from banditlab.agents.memory import History, covering
from banditlab.agents.models.networks.config import NetworkConfig
from banditlab.agents.models.networks.network import Batch, Network, Objective
from banditlab.agents.state import GROWING

_FEWEST_UPDATES, _MOST_UPDATES = 200, 30_000  # in early stopping
_LARGEST_OUTPUT = 1e6  # where targets have a deviation near 1

Targets = Callable[[np.ndarray, History], np.ndarray]
"""What a network should give for some rounds, given their contexts too."""


@dataclass(frozen=True)
class TrainerConfig:
    network: NetworkConfig
    batch_size: int
    priority: float
    updates: float
    decay_after: int
    min_updates: float
    temperature: float
    """Multiplies the noise variance in a Bayesian network's ELBO."""

    def rate(self, rounds_held: int) -> float:
        """Minibatches a round. An agent with a short memory keeps adapting quickly."""
        return max(self.updates * min(1, self.decay_after / rounds_held), self.min_updates)


@dataclass
class TrainerState:
    network: Any
    updates_due: float
    priorities: np.ndarray = field(metadata=GROWING)
    """For each slot of the memory."""


class Trainer:
    """It changes its network in place. Posteriors get a `frozen` copy."""

    def __init__(
        self, config: TrainerConfig, features: int, arms: int, rng: np.random.Generator
    ) -> None:
        self.config, self.shape = config, (features, arms)
        self.network = config.network.build(features, arms, rng)
        self.updates_due, self._tree = 0.0, np.zeros(2)
        self._frozen: Network | None = None

    @property
    def state(self) -> TrainerState:
        return TrainerState(self.network.state, self.updates_due, self._priorities)

    @state.setter
    def state(self, state: TrainerState) -> None:
        self.network.state, self.updates_due, self._frozen = state.network, state.updates_due, None
        self._plant(state.priorities)

    def start_from(self, tensors: dict[str, np.ndarray]) -> None:
        self.network.start_from(tensors)
        self._frozen = None

    def frozen(self) -> Network:
        self._frozen = self._frozen or self.network.frozen()
        return self._frozen

    def note_errors(self, slots: np.ndarray, errors: np.ndarray) -> None:
        if slots.max() >= len(self._tree) // 2:
            self._plant(covering(self._priorities, slots))
        set_leaves(self._tree, slots, errors)

    def keep_only(self, history: History) -> None:
        priorities, self._tree = covering(self._priorities, history.slots), np.zeros(2)
        self.note_errors(history.slots, priorities[history.slots])

    def train(
        self,
        history: History,
        count: int,
        targets: Targets,
        objective: Objective,
        rng: np.random.Generator,
    ) -> None:
        due = self.updates_due + count * self.config.rate(len(history))
        updates, self.updates_due = divmod(due, 1)
        if updates:
            self._steps(int(updates), history, targets, objective, rng)

    def pretrain(
        self,
        history: History,
        held_out: History,
        targets: Targets,
        objective: Objective,
        rng: np.random.Generator,
    ) -> None:
        """Early stopping (Prechelt 1998). It waits as long again as the best took to reach."""
        x, own = held_out.contexts, (np.arange(len(held_out)), held_out.arms)
        wanted, weights = targets(x, held_out), held_out.weights

        def loss() -> float:
            outputs = self.network.mean(x)[own].astype(float)
            return float(objective.likelihood.loss(outputs, wanted) @ weights)

        least, best, best_at = loss(), copy.deepcopy(self.network.state), 0
        patience, done = _FEWEST_UPDATES + len(history) // 48, 0
        while done < min(2 * best_at + patience, _MOST_UPDATES):
            self._steps(stretch := 10 + done // 5, history, targets, objective, rng)
            done += stretch
            if (found := loss()) < least:
                least, best, best_at = found, copy.deepcopy(self.network.state), done
        self.network.state = best

    def _steps(
        self,
        steps: int,
        history: History,
        targets: Targets,
        objective: Objective,
        rng: np.random.Generator,
    ) -> None:
        config, self._frozen = self.config, None
        mean_weight = objective.rounds / len(history)
        objective = objective._replace(
            rounds=max(objective.rounds, 1)
        )  # or the prior would overflow
        with np.errstate(all="ignore"):  # divergence is looked for at the end
            for _ in range(steps):
                uniforms = rng.random(config.batch_size)
                slots, shares = draw_minibatch(self._tree, history.slots, config.priority, uniforms)
                x = (rounds := history.at(slots)).contexts
                shares *= rounds.weights / mean_weight
                batch = Batch(x, rounds.arms, targets(x, rounds), shares, slots)
                self.note_errors(slots, self.network.train(batch, objective, rng))
            has_diverged = not np.abs(self.network.mean(x[:1])).max() < _LARGEST_OUTPUT
        if has_diverged:
            self.network, self._tree = config.network.build(*self.shape, rng), np.zeros(2)
            raise FloatingPointError(
                "the network diverged and was started again; try a lower learning_rate"
            )

    @property
    def _priorities(self) -> np.ndarray:
        return self._tree[len(self._tree) // 2 :]

    def _plant(self, priorities: np.ndarray) -> None:
        self._tree = np.zeros(2 << (len(priorities) - 1).bit_length())
        set_leaves(self._tree, np.arange(len(priorities)), priorities)


@kernel
def set_leaves(tree: np.ndarray, slots: np.ndarray, errors: np.ndarray) -> None:
    """Of a sum tree: its second half holds the leaves, and node i sums 2i and 2i + 1."""
    for i in range(len(slots)):
        node = len(tree) // 2 + slots[i]
        tree[node] = abs(errors[i])
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def draw_minibatch(
    tree: np.ndarray, held: np.ndarray, priority: float, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slots, a share `priority` of them drawn in proportion to their error, and their weights.

    The weights undo the bias: a weighted sum estimates the plain mean over the slots `held`.
    """
    size, leaves, total = len(uniforms), len(tree) // 2, tree[1]
    by_error = int(priority * size) if 0 < total < np.inf else 0
    slots, weights = np.empty(size, np.int64), np.empty(size, f32)
    for i in range(size):
        slot = held[int(uniforms[i] * len(held))]
        if i < by_error:
            node, mass = 1, uniforms[i] * total
            while node < leaves:
                left = tree[2 * node]
                right = mass >= left
                node, mass = 2 * node + right, mass - left * right
            slot = node - leaves if tree[node] else slot  # rounding can end on an empty leaf
        favour = len(held) * tree[leaves + slot] / total if by_error and slot < leaves else 0.0
        slots[i], weights[i] = slot, 1 / (size - by_error + by_error * favour)
    return slots, weights
