"""Learning from a log that is all there at once.

Online, a network sees a late round a handful of times. Here it trains for as long as that helps on
rounds that are held out, and those rounds then tell the model how far to trust it.
"""

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from banditlab.agents.learning.learner import Learner, TrainingSchedule

_CHUNK_ROWS = 1024
_FEWEST_ROUNDS = 250  # fewer could not tell when to stop
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 10_000
_FEWEST_UPDATES, _MOST_UPDATES = 200, 30_000


class LoggedRounds(NamedTuple):
    contexts: Callable[[np.ndarray], np.ndarray]
    """Of the rounds at some positions."""
    arms: np.ndarray
    rewards: np.ndarray
    advance: Callable[[int], object]
    """It is told each time that so many more have been read."""

    def read(self, positions: np.ndarray) -> Iterator[tuple[np.ndarray, int, float]]:
        for start in range(0, len(positions), _CHUNK_ROWS):
            at = positions[start : start + _CHUNK_ROWS]
            arms, rewards = self.arms[at].tolist(), self.rewards[at].tolist()
            yield from zip(self.contexts(at), arms, rewards, strict=True)
            self.advance(len(at))


def learn_log(learner: Learner, log: LoggedRounds, rng: np.random.Generator) -> None:
    """It takes the latest rounds that fit in memory, shuffled, since a log may be sorted."""
    order = rng.permutation(np.arange(len(log.arms))[-learner.replay.capacity :])
    schedule = learner.config.training
    if schedule and len(order) >= _FEWEST_ROUNDS:
        order, rest = np.split(order, [min(int(_HELD_OUT_SHARE * len(order)), _MOST_HELD_OUT)])
        _take_in(learner, log, rest, rng)
        if learner.unit:
            held_out = log.contexts(order), log.arms[order], log.rewards[order]
            _train_until_no_better(learner, schedule, held_out, rng)
            learner.catch_up(refits=True, trains=False, rng=rng)
            learner.model.doubt_network()
        _take_in(learner, log, order, rng)
    else:
        _take_in(learner, log, order, rng, trains=True)


def _take_in(
    learner: Learner,
    log: LoggedRounds,
    positions: np.ndarray,
    rng: np.random.Generator,
    trains: bool = False,
) -> None:
    for context, arm, reward in log.read(positions):
        learner.learn(context, arm, reward, rng, trains)
    learner.catch_up(refits=True, trains=False, rng=rng)


def _train_until_no_better(
    learner: Learner,
    schedule: TrainingSchedule,
    held_out: tuple[np.ndarray, np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> None:
    """Early stopping (Prechelt 1998). It waits as long again as the best took to reach."""
    model, (contexts, arms, rewards) = learner.model, held_out
    rounds = learner.scaler(contexts), arms, learner.believed(rewards)
    least, best, best_at = model.network_loss(*rounds), copy.deepcopy(model.network.state), 0
    patience, done = _FEWEST_UPDATES + len(learner.replay) // 16, 0
    while done < min(2 * best_at + patience, _MOST_UPDATES):
        for _ in range(stretch := 10 + done // 10):
            learner.train(schedule, rng)
        done += stretch
        if (loss := model.network_loss(*rounds)) < least:
            least, best, best_at = loss, copy.deepcopy(model.network.state), done
    model.network.state = best
