"""CUSUM tests (Page 1954) for a change in the rewards, and for a change in a feature's unit."""

import math

import numpy as np

from banditlab.agents.kernels.compiling import inline, kernel
from banditlab.agents.kernels.vector_math import f32, log

# The columns of `tests`, which has a row for each arm.
OVER_MODEL, OVER_COMMON, START, _AGE, _PLAYS, _NOISE, _USUAL, _SCORE, _INFORMATION = range(9)
TEST_COLUMNS = 9
# The columns of `features`, which has a row for each.
_MEAN, _VARIANCE, _LAST, _STEPS, _LOG_STEP, _FAR, _WIDER, _NARROWER, FEATURE_COLUMNS = range(9)

_LONG, _SHORT = 300, 90  # the memory of an arm's own averages in its plays, and of `movements`
_LEAST_NOISE = 0.15  # over the rewards' variance, so that slight errors are no evidence


@inline
def _mean(output: float, is_binary: bool) -> float:
    return min(max(1 / (1 + math.exp(-output)), 1e-3), 1 - 1e-3) if is_binary else output


@inline
def _gain(old: float, new: float, target: float, noise: float) -> float:
    """The evidence for the mean `new` against `old`. The rewards are binary if `noise` is 0.

    For others it is self-normalised (Delyon 2009), since a Gaussian would be fooled by heavy tails.
    It is also discounted, since their noise differs from one context to the next.
    """
    if not noise:
        return math.log(new / old if target > 0.5 else (1 - new) / (1 - old))
    bet, error = (new - old) / (noise + (new - old) ** 2), target - old
    return 0.6 * (bet * error - bet**2 * (error**2 + 2 * noise) / 6) - 0.002


@inline
def _common_movement(movements: np.ndarray, arm: int, centred: float, is_binary: bool) -> float:
    """How far the other arms' latest errors would move this output. It also ages them."""
    shift = shift_weight = stretch = stretch_weight = 0.0
    for other in range(len(movements)):
        for column in range(4):
            movements[other, column] *= 1 - 1 / _SHORT
        if other != arm or len(movements) == 1:
            shift, shift_weight = shift + movements[other, 0], shift_weight + movements[other, 1]
            stretch += movements[other, 2]
            stretch_weight += movements[other, 3]
    # Rewards may all shrink together. Any more flattening than that would be a change.
    stretch = max(stretch / (stretch_weight + 4), -0.1 if is_binary else -0.3)
    return shift / (shift_weight + 1) + stretch * centred


@kernel
def _share_by_relevance(
    variance: float, corrections: np.ndarray, tests: np.ndarray, shares: np.ndarray
) -> None:
    """Most goes to the features that sway the choice of arm, since a change is likeliest there."""
    shares[:] = 0.01
    for arm in range(len(tests)):
        weight = min(tests[arm, _PLAYS] / _LONG, 1.0) / len(tests)
        for j in range(len(shares)):
            shares[j] += weight * corrections[arm, 2, j] ** 2
    shares *= variance / shares.sum()


@kernel
def test_rewards(
    tests: np.ndarray,
    movements: np.ndarray,
    corrections: np.ndarray,
    x: np.ndarray,
    arms: np.ndarray,
    expected: np.ndarray,
    targets: np.ndarray,
    is_binary: bool,
    first: int,
) -> None:
    """Sum, for each arm, the evidence that a regression on the model's errors predicts better.

    It is scored before it learns each round, against the model alone and against the model moved
    as the other arms have lately moved. When either sum falls too low, the arm's test starts again.

    Args:
        movements: Arms × 4: the score and information of a shift, and of a stretch, of the outputs.
        corrections: Arms × 3 × (features + 2): the regression's weights, their variances, and the
            mean of the contexts in which the arm is played.
    """
    inputs = np.ones(x.shape[1] + 2)
    for at in range(len(arms)):
        arm, target, output = arms[at], targets[at], expected[at]
        test, weights, variances = tests[arm], corrections[arm, 0], corrections[arm, 1]
        information = 1.0
        if is_binary:
            chance = min(max(output, 1e-3), 1 - 1e-3)
            output, information = math.log(chance / (1 - chance)), chance * (1 - chance)
        test[_PLAYS] += 1
        rate = 1 / min(test[_PLAYS], _LONG)
        test[_USUAL] += rate * (output - test[_USUAL])
        centred = output - test[_USUAL]
        # A model that has long been too cautious is not a sign of change.
        sharpening = max(test[_SCORE] / (test[_INFORMATION] + 4), 0.0)
        test[_SCORE] += (target - expected[at]) * centred - rate * test[_SCORE]
        test[_INFORMATION] += information * centred**2 - rate * test[_INFORMATION]
        output += sharpening * centred
        error = target - _mean(output, is_binary)
        noise = 0.0 if is_binary else max(test[_NOISE], _LEAST_NOISE) + 1 / test[_PLAYS] ** 2
        test[_NOISE] += rate * (error**2 - test[_NOISE])

        evidence, test[_AGE] = min(test[OVER_MODEL], test[OVER_COMMON]), test[_AGE] + 1
        is_stale = evidence < -2.5 or (evidence < 1 and test[_AGE] > _LONG) or not test[START]
        if is_stale or evidence < (0 if is_binary else 1.5):
            test[START] = first + at + 1
        if is_stale:
            test[OVER_MODEL], test[OVER_COMMON], test[_AGE] = 0.0, 0.0, 0.0
            weights[:] = 0.0
            _share_by_relevance(
                1.0 if is_binary else noise + 0.3, corrections, tests, variances[:-2]
            )
            variances[-2], variances[-1] = 2.0, 0.3 * (1 + (output**2 / 4 if is_binary else noise))

        common = output + _common_movement(movements, arm, centred, is_binary)
        for j in range(x.shape[1]):
            inputs[j] = x[at, j] - corrections[arm, 2, j]
            corrections[arm, 2, j] += rate * inputs[j]
        inputs[-2] = centred
        own = movements[arm]
        # From a movement opposite to its own, it would lose and start again before it could learn.
        theirs, its_own = common - output, own[0] / (own[1] + 1)
        is_shared = theirs * its_own > 0 and (is_binary or abs(theirs) < 2 * abs(its_own))
        corrected, spread = common if is_shared else output, 0.0
        for j in range(len(inputs)):
            corrected += weights[j] * inputs[j]
            spread += variances[j] * inputs[j] ** 2
        mean = _mean(corrected, is_binary)
        test[OVER_MODEL] += _gain(target - error, mean, target, noise)
        test[OVER_COMMON] += _gain(_mean(common, is_binary), mean, target, noise)

        # A Kalman update that keeps only the variances.
        curvature = 1 / noise if noise else max(mean * (1 - mean), 0.02)
        for j in range(len(inputs)):
            gain = variances[j] * inputs[j] / (1 + curvature * spread)
            weights[j] += gain * (target - mean) / (noise or 1.0)
            variances[j] -= gain * curvature * variances[j] * inputs[j]
        weights[-2] = min(weights[-2], 0.0)
        own[0], own[1] = own[0] + error, own[1] + information
        own[2], own[3] = own[2] + error * centred, own[3] + information * centred**2


@kernel
def test_features(features: np.ndarray, x: np.ndarray, first: int) -> tuple[int, int]:
    """Standardise `x` in place. Return the first feature to change its unit, and about when.

    A feature has changed if its values stay far from their mean, or if its steps from one round to
    the next stay much larger or smaller than usual. Flags and steady trends do neither.
    """
    found = -1, 0
    for at in range(len(x)):
        rate = 1 / (first + at + 1)
        for j in range(x.shape[1]):
            value = x[at, j]
            gap, step = value - features[j, _MEAN], abs(value - features[j, _LAST])
            standard = gap / math.sqrt(features[j, _VARIANCE] + 1e-300)
            x[at, j], features[j, _LAST] = min(max(standard, -3.0), 3.0), value
            is_far = abs(standard) > 6 and features[j, _STEPS] > 100
            if step > 1e-30:
                ratio = log(f32(step)) - features[j, _LOG_STEP]
                features[j, _STEPS] += 1
                features[j, _LOG_STEP] += ratio / features[j, _STEPS]
                ratio = min(max(ratio, -3.0), 3.0) * (features[j, _STEPS] > 100)
                features[j, _FAR] = max(features[j, _FAR] + (1.0 if is_far else -2.0), 0.0)
                features[j, _WIDER] = max(features[j, _WIDER] + ratio - 1.5, 0.0)
                features[j, _NARROWER] = max(features[j, _NARROWER] - ratio - 1.5, 0.0)
                if max(features[j, _FAR], features[j, _WIDER], features[j, _NARROWER]) > 30:
                    found = j, first + at - 20
                    features[j, _FAR:], features[j, _STEPS] = 0.0, 0.0
                    features[j, _VARIANCE] += gap * gap
            if not (is_far and features[j, _FAR] > 1):  # or it would soon stop looking far
                features[j, _MEAN] += rate * gap
                features[j, _VARIANCE] += rate * (
                    gap * (value - features[j, _MEAN]) - features[j, _VARIANCE]
                )
    return found
