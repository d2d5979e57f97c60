"""Langevin Monte Carlo Thompson sampling (Xu et al. 2022, arXiv:2206.11254), on a linear model.

banditlab run --agent agents/langevin.py:agent --env clicks
"""

import numpy as np

import banditlab


class Langevin(banditlab.RewardModel):
    def reset(self, features, arms, rng, chains=16, ridge=50.0):
        self.rng, self.theta = rng, np.zeros((arms, features + 1, chains))
        self.gram = np.tile(np.diag([ridge] * features + [1.0]), (arms, 1, 1))
        self.moment, self.variance = np.zeros((arms, features + 1, 1)), None

    def update(self, observations):
        x, arms, rewards, weights = observations
        x, self.variance = np.c_[x, np.ones(len(x))], self.variance or rewards.var() or 1.0
        weighted = x.T * weights * (arms == np.arange(len(self.gram))[:, None, None])
        self.gram, self.moment = self.gram + weighted @ x, self.moment + weighted @ rewards[:, None]
        step = 1 / np.abs(self.gram).sum(axis=1).max(axis=1)[:, None, None]
        for _ in range(min(4 * len(x), 200)):  # gradient descent, with noise
            noise = self.rng.normal(0, np.sqrt(0.5 * step * self.variance), self.theta.shape)
            self.theta += noise - step * (self.gram @ self.theta - self.moment)

    def posterior(self):
        return self

    def mean(self, x):
        return np.c_[x, np.ones(len(x))] @ self.theta.mean(axis=2).T

    def sample(self, x, draws, rng):
        return np.c_[x, np.ones(len(x))] @ rng.choice(self.theta.T, draws)


def agent(observation_space, action_space, **options):
    return banditlab.compose(observation_space, action_space, model=Langevin(), **options)
