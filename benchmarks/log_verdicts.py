"""Verdicts on logs as people really have them, where the truth is known.

Name some cases, or none for all. The given policy is best under half of the true weights. The
estimator is the doubly robust one, with `lin-ts` as its reward model to save time.
"""

from itertools import product

import numpy as np
import pandas as pd
from estimators.bandits import cs
from recording import main, publish, resumed
from scipy.special import expit, softmax

import banditlab

SEEDS, ROWS, FEATURES, ARMS = range(100, 300), 2000, 4, 3
QUICK = {"reward_model": "lin-ts", "folds": 2, "progress": False}


class World:
    def __init__(self, seed: int, rows: int = ROWS) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.weights = rng.normal(0, 0.5, (FEATURES, ARMS))
        self.x = rng.normal(size=(rows, FEATURES))

    def logits(self) -> np.ndarray:
        return self.x @ self.weights - 0.7

    def policy(self, allowed=True) -> np.ndarray:
        return np.where(allowed, self.x[:, :2] @ self.weights[:2], -np.inf).argmax(axis=1)

    def frame(self, means: np.ndarray, chances: np.ndarray, actions=None) -> pd.DataFrame:
        actions = self.rng.multinomial(1, chances).argmax(axis=1) if actions is None else actions
        taken = np.arange(len(means)), actions
        paid = (self.rng.random(len(means)) < means[taken]) * 1
        return (
            pd.DataFrame(self.x)
            .add_prefix("x")
            .assign(action=actions, p=chances[taken], reward=paid)
        )


def truths(means: np.ndarray, given: np.ndarray, allowed=None) -> dict[str, float]:
    uniform = means.mean(axis=1, where=True if allowed is None else allowed).mean()
    return {"given": means[np.arange(len(means)), given].mean(), "uniform": uniform}


def units(seed: int):
    """100 users with log-normal numbers of rows. Each keeps one arm, and has tastes of its own."""
    world = World(seed, rows=100_000)
    means = expit(world.logits() + world.rng.normal(size=(100_000, ARMS)))
    truth = truths(means, world.policy())
    user = np.arange(100).repeat(np.ceil(world.rng.lognormal(2.4, 1, 100)).astype(int))
    world.x, actions = world.x[user], world.rng.integers(ARMS, size=100)[user]
    frame = world.frame(means[user], np.full((len(user), ARMS), 1 / ARMS), actions)
    return frame.assign(user=user, given=world.policy()), {"unit": "user"}, truth


def rollout(seed: int):
    """One arm's share goes from 10% to 90% while the base rate falls."""
    world, time = World(seed), np.linspace(0, 1, ROWS)[:, None]
    means, share = expit(world.logits() + 1 - 2 * time), 0.1 + 0.8 * time
    frame = world.frame(means, np.hstack([share, (1 - share) / 2, (1 - share) / 2]))
    frame = frame.assign(when=np.arange(ROWS) // 50, given=world.policy())
    return frame, {"time": "when"}, truths(means, world.policy())


def availability(seed: int):
    """One arm comes late, and another is only for some contexts."""
    world = World(seed)
    allowed = np.c_[np.ones(ROWS, bool), np.arange(ROWS) > ROWS / 3, world.x[:, 0] > -0.3]
    means, given = expit(world.logits()), world.policy(allowed)
    frame = world.frame(means, allowed / allowed.sum(axis=1, keepdims=True))
    frame = frame.assign(offered=list(map(np.flatnonzero, allowed)), given=given)
    return frame, {"available": "offered"}, truths(means, given, allowed)


def weights(seed: int):
    """Only a tenth of the rows with no reward are kept."""
    world = World(seed, rows=6 * ROWS)
    means = expit(world.logits() - 2)
    frame = world.frame(means, np.full(means.shape, 1 / ARMS)).assign(given=world.policy())
    frame = frame[(frame["reward"] > 0) | (world.rng.random(len(frame)) < 0.1)]
    frame = frame.assign(n=np.where(frame["reward"], 1, 10))
    return frame, {"weight": "n"}, truths(means, world.policy())


CASES = {
    "Users with unequal numbers of rows, and `unit`": units,
    "A rollout, and `time`": rollout,
    "Arms that come and go, and `available`": availability,
    "Sampled rows, and `weight`": weights,
}


def holds(case: str, seed: int) -> list[bool]:
    frame, options, truth = CASES[case](seed)
    log = banditlab.read_log(frame, propensity="p", drop="given", **options)
    found = (
        banditlab.evaluate(log, "given", baseline="uniform", **QUICK).summary().set_index("policy")
    )
    ends = [
        *found.loc[list(truth), ["low", "high"]].to_numpy(),
        found.loc["given", ["lift_low", "lift_high"]],
    ]
    values = [*truth.values(), truth["given"] - truth["uniform"]]
    return [bool(low <= x <= high) for (low, high), x in zip(ends, values, strict=True)]


def coverage() -> None:
    shares = np.reshape(resumed(holds, product(CASES, SEEDS)), (len(CASES), -1, 3)).mean(axis=1)
    table = pd.DataFrame(shares, list(CASES), ["A given policy", "Uniform play", "The lift"])
    publish("log_verdicts.py coverage", table.map("{:.1%}".format).rename_axis("The log has"))


def clean() -> None:
    """Loggers from even to skewed; contexts from continuous to few; clicks, amounts and revenue."""
    raised = []
    for seed in range(100, 700):
        world = World(seed, rows=[500, 2000, 8000][seed % 3])
        world.x = [world.x, world.x.round(1), (10 * world.x).round(), world.x > 0][
            seed // 3 % 4
        ] * 1.0
        scaled, rng = world.x / world.x.std(), world.rng
        chances = softmax(seed % 5 / 5 * scaled @ rng.normal(size=(FEATURES, ARMS)) / 2, axis=1)
        frame = world.frame(expit(scaled @ world.weights - 1), 0.9 * chances + 0.1 / ARMS)
        sizes = [1, 1, rng.lognormal(0, 0.8, len(frame))][seed // 12 % 3]
        frame["reward"] = frame["reward"] * sizes + (seed // 12 % 3 == 1) * rng.normal(
            size=len(frame)
        )
        frame["city"] = rng.choice([f"city {index}" for index in range(25)], len(frame))
        log = banditlab.read_log(frame, propensity="p")
        raised.append(banditlab.evaluate(log, world.policy(), estimator="snips").cautions)
    kinds = pd.Series([caution[:24] for own in raised for caution in own], dtype=str).value_counts()
    print(f"cautions on {np.mean(list(map(bool, raised))):.1%}: {kinds.to_dict()}")


def a_a_test(seed: int, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"action": rng.integers(2, size=rows), "reward": (rng.random(rows) < 0.1) * 1}
    )


def look(frame: pd.DataFrame, sequential: bool) -> pd.Series:
    log = banditlab.read_log(frame, propensity=0.5)
    report = banditlab.evaluate(log, [], baseline="0", estimator="snips", sequential=sequential)
    return report.summary().set_index("policy").loc["always 1"]


def peeking() -> None:
    claims = []
    for seed in range(100, 1100):
        frame = a_a_test(seed, 10_000)
        looks = [frame[:rows] for rows in range(500, 10_001, 500)]
        # A sequential interval holds the fixed one, so it can only claim where that does.
        fixed = [x for x in looks if np.prod(look(x, False)[["lift_low", "lift_high"]]) > 0]
        claims.append(
            [bool(fixed), any(np.prod(look(x, True)[["lift_low", "lift_high"]]) > 0 for x in fixed)]
        )
    print(
        "a lift is ever claimed in {:.1%} if fixed, {:.1%} if sequential".format(
            *np.mean(claims, 0)
        )
    )


def widths() -> None:
    lines, frame, peer = [], a_a_test(100, 100_000), cs.Interval()
    for rows, (action, reward) in enumerate(frame.to_numpy().tolist(), 1):
        peer.add_example(0.5, reward, action)
        if rows in (1000, 10_000, 100_000):
            fixed, ours = (np.ptp(look(frame[:rows], x)[["low", "high"]]) for x in (False, True))
            theirs = np.ptp(peer.get(0.05))
            lines.append(
                f"{rows:,} rows: ours {ours / fixed:.2f}, vw-estimators {theirs / fixed:.2f}"
            )
    print("width over the fixed interval's", *lines, sep="\n")


if __name__ == "__main__":
    main(coverage, clean, widths, peeking)
