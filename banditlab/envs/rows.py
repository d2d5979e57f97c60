"""A bandit whose rounds are the rows of a table."""

import hashlib

import numpy as np
from gymnasium import spaces

from banditlab.envs.base import BanditEnv


class RowsEnv(BanditEnv):
    """Each round shows a row of `features`; the same row of `payoffs` holds the arms' means."""

    def __init__(self, features: np.ndarray, payoffs: np.ndarray) -> None:
        self.features = np.ascontiguousarray(features, dtype=np.float32)
        self.payoffs = np.ascontiguousarray(payoffs)
        # Reaching out to 0 and 1 keeps a constant column's bounds apart, as Gymnasium wants.
        low, high = self.features.min(axis=0, initial=0), self.features.max(axis=0, initial=1)
        super().__init__(spaces.Box(low, high), arms=payoffs.shape[1])
        self.row = 0

    def data_fingerprint(self) -> str:
        digest = hashlib.sha256(self.features.data)
        digest.update(self.payoffs.data)
        return digest.hexdigest()

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        self.row = int(rng.random() * len(self.features))
        return self.features[self.row].copy()

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return self.payoffs[self.row]
