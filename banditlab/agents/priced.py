"""Deciding under a budget."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.budget import INCOME, Budget
from banditlab.agents.inputs import Inputs
from banditlab.agents.knowledge import Snapshot
from banditlab.agents.models.model import Posterior
from banditlab.agents.policies.posterior import PosteriorAt
from banditlab.agents.view import Decided, View
from banditlab.threads import one_thread


class PricedView(View):
    """Each decision is booked before the next is made. Predictions are of the reward alone."""

    def __init__(self, inputs: Inputs, snapshot: Snapshot, budget: Budget) -> None:
        super().__init__(inputs, snapshot)
        self.plan, self.ledger, self.priced = budget.plan, budget.ledger, _Priced(self.posterior)
        self.outcomes = [View(inputs, model.snapshot()) for model in budget.models]
        plays, means, squares = np.stack([x.snapshot.rewards.moments for x in self.outcomes], 1)
        self._untried = np.flatnonzero(plays[0] == 0)
        # A model rates a rarely played arm's risk highly, which would shut out a harmless one.
        self._ceilings = np.where((plays > 0) & (squares == 0), means, np.inf)[:, None]
        self.is_rowwise = all(view.is_rowwise for view in (self, *self.outcomes))

    @one_thread()
    def replan(self, budget: Budget, rows: Any, rounds: int) -> list[str]:
        cautions = budget.replan(self.means(rows), self.costs(rows)[:, 1], rounds)
        self.plan = budget.plan
        return cautions

    def costs(self, rows: Any) -> np.ndarray:
        """Outcomes × 2 × rows × arms: see `typical`."""
        return np.array([view.typical(rows, tuned.CAUTION) for view in self.outcomes])

    def offer(
        self, rows: Any, allowed: np.ndarray, rounds: int, rng: np.random.Generator
    ) -> tuple[PosteriorAt, np.ndarray]:
        at, costs = self.at(rows, rounds, rng), self.costs(rows)
        np.minimum(costs[:, 0], self._ceilings, out=costs[:, 0])
        if len(self._untried) and not self.inputs.crossing:
            costs[..., self._untried[self.ledger.waiting[self._untried] == 0]] = np.nan
        charges, affordable = self.ledger.quote(self.plan, costs, np.array(allowed))
        at.posterior, at.x = self.priced, _Charged(at.x, charges, costs[:, 1])
        return at, affordable

    def commit(self, offered: PosteriorAt, arm: int) -> None:
        self.ledger.book(self.plan, offered.x.costs[:, 0, arm], 0 if self.inputs.crossing else arm)

    @one_thread()
    def decide(
        self, rows: Any, allowed: np.ndarray, floor: float, rounds: int, seed: int, luck: np.ndarray
    ) -> Decided:
        arms, probabilities = np.empty(len(rows), np.int64), np.empty(allowed.shape)
        for row in range(len(rows)):
            one = slice(row, row + 1)
            offered = self.offer(rows[one], allowed[one], rounds, np.random.default_rng(seed))
            arms[one], probabilities[one] = self._drawn(*offered, floor, luck[one])
            self.commit(offered[0], arms[row])
        return arms, probabilities

    def savings(self, offered: PosteriorAt) -> np.ndarray:
        """Outcomes × arms: what playing each in the first row would add to the savings."""
        return np.nan_to_num(self.plan[INCOME, :, None] - offered.x.costs[:, 0])

    def on_trial(self) -> Self:
        twin = copy.copy(self)
        twin.ledger = self.ledger.copy()
        return twin

    def resized(self, arms: int) -> Self:
        twin = super().resized(arms)
        twin.priced, twin.outcomes = (
            _Priced(twin.posterior),
            [x.resized(arms) for x in self.outcomes],
        )
        return twin


@dataclass(slots=True)
class _Charged:
    """Scaled rows, with what is taken off each arm's reward, and its predicted outcomes."""

    x: Any
    charges: np.ndarray
    costs: np.ndarray

    def __len__(self) -> int:
        return len(self.charges)

    def __getitem__(self, rows: slice) -> "_Charged":
        return _Charged(self.x[rows], self.charges[rows], self.costs[:, rows])


class _Priced(Posterior):
    def __init__(self, rewards: Posterior) -> None:
        self.rewards, self.is_gaussian = rewards, rewards.is_gaussian

    def mean(self, x: Any) -> np.ndarray:
        return self.rewards.mean(x.x) - x.charges

    def std(self, x: Any, rng: np.random.Generator) -> np.ndarray:
        return self.rewards.std(x.x, rng)

    def sample(self, x: Any, draws: int, rng: np.random.Generator) -> np.ndarray:
        return self.rewards.sample(x.x, draws, rng) - x.charges

    def draw(
        self, x: Any, decisions: int, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        values = self.rewards.draw(x.x, decisions, draws, width, rng)
        return self.rewards.as_rewards(values) - x.charges

    def gaussians(self, x: Any, width: float) -> tuple[np.ndarray, np.ndarray] | None:
        """They match the upper side of each arm's, which is the side that wins."""
        if (found := self.rewards.gaussians(x.x, width)) is None:
            return None
        middle, upper = self.rewards.as_rewards(np.array([found[0], found[0] + found[1]]))
        return middle - x.charges, upper - middle
