"""Tree ensembles as bandits, for rewards of 0 and 1: a classifier for each arm, and a bonus."""

import lightgbm
import numpy as np
from gymnasium import spaces
from sklearn.ensemble import ExtraTreesClassifier


class _ForEachArm:
    """An arm's classifier is refitted when its plays have grown by a tenth.

    Until it has had two of each outcome, the arm takes a Beta draw instead.
    """

    def __init__(self, observations: spaces.Space, actions: spaces.Discrete, seed: int) -> None:
        self.rng, self.arms = np.random.default_rng(seed), range(actions.n)
        self.contexts, self.rewards = ([[] for _ in self.arms] for _ in range(2))
        self.models, self.due, self.wins = (
            [None] * actions.n,
            np.zeros(actions.n),
            np.zeros(actions.n),
        )

    def act(self, context: np.ndarray) -> int:
        plays, row = np.array(list(map(len, self.rewards))), context[None].astype(np.float32)
        scores = self.rng.beta(1 + self.wins, 1 + plays - self.wins)
        for arm, model in enumerate(self.models):
            if model:
                scores[arm] = model(row) + 0.5 * abs(self.rng.normal()) / np.sqrt(plays[arm])
        return int(scores.argmax())

    def update(self, context: np.ndarray, arm: int, reward: float) -> None:
        self.contexts[arm].append(context)
        self.rewards[arm].append(reward)
        self.wins[arm] += reward
        plays = len(self.rewards[arm])
        if 2 <= self.wins[arm] <= plays - 2 and plays >= self.due[arm]:
            self.models[arm] = self.fitted(
                np.array(self.contexts[arm]), np.array(self.rewards[arm])
            )
            self.due[arm] = 1.1 * plays


class LightGBM(_ForEachArm):
    def fitted(self, x: np.ndarray, y: np.ndarray):
        settings = {"objective": "binary", "num_leaves": 16, "learning_rate": 0.15, "verbose": -1}
        settings |= {"feature_fraction": 0.6, "min_data_in_leaf": min(max(len(y) // 50, 2), 10)}
        settings |= {"min_data_in_bin": 1, "num_threads": 1}
        booster = lightgbm.train(settings, lightgbm.Dataset(x, y, params=settings), 50)
        return lambda row: booster.predict(row, num_threads=1)[0]


class ExtraTrees(_ForEachArm):
    def fitted(self, x: np.ndarray, y: np.ndarray):
        seed = int(self.rng.integers(2**31))
        forest = ExtraTreesClassifier(30, min_samples_leaf=2, max_features=0.5, random_state=seed)
        trees = [member.tree_ for member in forest.fit(x, y).estimators_]
        return lambda row: sum(tree.predict(row)[0, 1] for tree in trees) / len(trees)
