"""Estimating the propensities of a log that has none, by multinomial logistic regression."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from banditlab.agents.features.scaler import ScalerConfig
from banditlab.agents.features.wide import WideConfig
from banditlab.data.encoding.features import EncodedRows

_FITTED_ROWS, _CHUNK_ROWS = 30_000, 10_000
_RIDGES = 1000.0, 100.0, 10.0, 1.0, 0.1
_PERIODS = 12
_LEAST = 1e-3  # of an even share, so that no one row decides an estimate


class _Rows(NamedTuple):
    design: np.ndarray
    actions: np.ndarray
    allowed: np.ndarray
    weights: np.ndarray

    def take(self, rows: slice) -> "_Rows":
        return _Rows(*(column[rows] for column in self))

    def log_chances(self, coefficients: np.ndarray) -> np.ndarray:
        return log_softmax(np.where(self.allowed, self.design @ coefficients, -np.inf), axis=1)

    def of_actions(self, table: np.ndarray) -> np.ndarray:
        return table[np.arange(len(table)), self.actions]


def estimate_propensities(
    rows: EncodedRows,
    actions: np.ndarray,
    allowed: np.ndarray,
    weights: np.ndarray | None,
    places: np.ndarray | None,
) -> np.ndarray:
    """It reads the features, radial units, and any `places` of the rows in time.

    The ridge is chosen on a fifth of the rows.
    """
    rng, arms = np.random.default_rng(0), allowed.shape[1]
    shares = np.ones(len(rows)) if weights is None else weights / weights.mean()
    sample = rng.permutation(len(rows))[:_FITTED_ROWS]
    scaler = ScalerConfig().build(rows.width).fitted(rows.take(sample[:8000]))
    inputs = WideConfig(rows.width, 1.0, radial=True, sized_for=arms).build()
    inputs = inputs.fitted(scaler(rows.take(sample[:3000])), rng)

    def taken(at: np.ndarray) -> _Rows:
        ramps = (
            []
            if places is None
            else [(_PERIODS * places[at] / len(rows) - x).clip(0, 1) for x in range(_PERIODS)]
        )
        design = np.column_stack([inputs(scaler(rows.take(at))), *ramps, np.ones(len(at))])
        return _Rows(design, actions[at], allowed[at], shares[at])

    seen, split = taken(sample), len(sample) // 5
    held_out, coefficients = seen.take(slice(split)), np.zeros((seen.design.shape[1], arms))
    best = -np.inf, _RIDGES[0], coefficients
    for ridge in _RIDGES:
        coefficients = _fit(seen.take(slice(split, None)), ridge, coefficients)
        evidence = held_out.of_actions(held_out.log_chances(coefficients)) @ held_out.weights
        if evidence <= best[0]:
            break
        best = evidence, ridge, coefficients
    coefficients = _fit(seen, *best[1:])
    chunks = map(taken, np.array_split(np.arange(len(rows)), -(-len(rows) // _CHUNK_ROWS)))
    found = np.concatenate([x.of_actions(x.log_chances(coefficients)) for x in chunks])
    return np.exp(found).clip(_LEAST / arms)


def _fit(rows: _Rows, ridge: float, start: np.ndarray) -> np.ndarray:
    penalty = np.append(np.full(len(start) - 1, ridge), 1e-3)[:, None]  # the intercept is free

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat.reshape(start.shape)
        errors = np.exp(logs := rows.log_chances(coefficients))
        errors[np.arange(len(errors)), rows.actions] -= 1
        total = (penalty * coefficients**2).sum() / 2 - rows.of_actions(logs) @ rows.weights
        slopes = rows.design.T @ (errors * rows.weights[:, None]) + penalty * coefficients
        return total, slopes.ravel()

    found = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 200})
    return found.x.reshape(start.shape)
