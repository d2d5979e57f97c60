"""Estimating the propensities of a log that has none, by multinomial logistic regression."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from banditlab.agents.features.scaler import ScalerConfig
from banditlab.agents.features.wide import WideConfig
from banditlab.data.features import EncodedRows

_FITTED_ROWS, _CHUNK_ROWS = 30_000, 10_000
_RIDGES = 1000.0, 100.0, 10.0, 1.0, 0.1
_LEAST = 1e-3  # of an even share, so that no one row decides an estimate


def estimate_propensities(rows: EncodedRows, actions: np.ndarray, arms: int) -> np.ndarray:
    """It reads the features and radial units. The ridge is chosen on a fifth of the rows."""
    rng = np.random.default_rng(0)
    sample = rng.permutation(len(rows))[:_FITTED_ROWS]
    scaler = ScalerConfig().build(rows.width).fitted(rows.take(sample[:8000]))
    inputs = WideConfig(rows.width, 1.0, radial=True, sized_for=arms).build()
    inputs = inputs.fitted(scaler(rows.take(sample[:3000])), rng)

    def design(at: np.ndarray) -> np.ndarray:
        return np.column_stack([inputs(scaler(rows.take(at))), np.ones(len(at), np.float32)])

    seen, taken, split = design(sample), actions[sample], len(sample) // 5
    weights = np.zeros((seen.shape[1], arms))
    best = -np.inf, _RIDGES[0], weights
    for ridge in _RIDGES:
        weights = _fit(seen[split:], taken[split:], ridge, weights)
        evidence = _log_chances(seen[:split], taken[:split], weights).sum()
        if evidence <= best[0]:
            break
        best = evidence, ridge, weights
    weights = _fit(seen, taken, *best[1:])
    chunks = np.array_split(np.arange(len(rows)), -(-len(rows) // _CHUNK_ROWS))
    found = np.concatenate([_log_chances(design(at), actions[at], weights) for at in chunks])
    return np.exp(found).clip(_LEAST / arms)


def _log_chances(design: np.ndarray, actions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return log_softmax(design @ weights, axis=1)[np.arange(len(actions)), actions]


def _fit(design: np.ndarray, actions: np.ndarray, ridge: float, start: np.ndarray) -> np.ndarray:
    design, taken = design.astype(float), (np.arange(len(actions)), actions)
    penalty = np.append(np.full(len(start) - 1, ridge), 1e-3)[:, None]  # the intercept is free

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape)
        logs = log_softmax(design @ weights, axis=1)
        errors = np.exp(logs)
        errors[taken] -= 1
        total = (penalty * weights**2).sum() / 2 - logs[taken].sum()
        return total, (design.T @ errors + penalty * weights).ravel()

    found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 200})
    return found.x.reshape(start.shape)
