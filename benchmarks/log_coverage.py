"""Off-policy evaluation on logs whose truth is known. Name some cases, or none for all.

In each, `evaluate` has its defaults. The given policy is best under half of the true weights.
"""

from itertools import product

import gymnasium
import numpy as np
import pandas as pd
from recording import main, publish, resumed
from scipy.special import expit, softmax

import banditlab

SEEDS, ROWS, FEATURES, ARMS = range(100, 300), 2000, 4, 4
FEWER_SEEDS, FEWER_ROWS = SEEDS[:100], 1000


def uniform(contexts, paid, rng):
    """A logger goes from the contexts and what every arm pays to actions and propensities."""
    return draw(np.full(paid.shape, 1 / paid.shape[1]), rng)


def skewed(contexts, paid, rng):
    """Its chances fall to 0.005, and have nothing to do with the rewards."""
    return draw(0.98 * softmax(2 * contexts @ rng.normal(size=(FEATURES, ARMS)), 1) + 0.005, rng)


def learning(contexts, paid, rng):
    """Thompson sampling with the usual floor, which learns after every 20 rows."""
    spaces = gymnasium.spaces.Box(-9, 9, (FEATURES,)), gymnasium.spaces.Discrete(ARMS)
    agent, made = banditlab.make_agent("lin-ts", *spaces, seed=int(rng.integers(2**31))), []
    for rows in np.arange(len(paid)).reshape(-1, 20):
        made.append(agent.decide(contexts[rows]))
        agent.update_batch(contexts[rows], made[-1].actions, paid[rows, made[-1].actions])
    return tuple(np.concatenate(part) for part in list(zip(*made, strict=True))[:2])


def draw(chances, rng):
    actions = rng.multinomial(1, chances).argmax(axis=1)
    return actions, chances[np.arange(len(actions)), actions]


def make_log(contexts, paid, logger, rng) -> banditlab.Log:
    actions, propensities = logger(contexts, paid, rng)
    rewards = paid[np.arange(len(actions)), actions]
    frame = pd.DataFrame(contexts).add_prefix("x").assign(action=actions, reward=rewards)
    arms = list(range(paid.shape[1]))
    return banditlab.read_log(frame.assign(p=propensities), propensity="p", arms=arms)


LOGGERS = {
    "Uniform": (uniform, -0.5),
    "Skewed, down to 0.005": (skewed, -0.5),
    "A learning `lin-ts`": (learning, -0.5),
    "Uniform, with rewards near 2%": (uniform, -4.6),
}


def intervals(case: str, seed: int) -> list[float]:
    """For the given policy, uniform play and the single arms, whether the interval holds the truth.
    Then the first's width and error."""
    (logger, logit), rng = LOGGERS[case], np.random.default_rng(seed)
    contexts = rng.normal(size=(ROWS, FEATURES))
    weights = rng.normal(0, 0.5, (FEATURES, ARMS))
    means = expit(logit + contexts @ weights + 0.5 * np.sin(2 * contexts[:, :ARMS]))
    log = make_log(contexts, (rng.random(means.shape) < means) * 1.0, logger, rng)
    given = (contexts[:, :2] @ weights[:2]).argmax(axis=1)
    found = banditlab.evaluate(log, {"given": given}, progress=False).summary().set_index("policy")
    truths = {"given": means[np.arange(ROWS), given].mean(), "uniform": means.mean()}
    truths |= {f"always {arm}": mean for arm, mean in enumerate(means.mean(axis=0))}
    found = found.loc[list(truths)].assign(truth=truths)
    holds, own = found.eval("low <= truth <= high").to_numpy(float), found.iloc[0]
    return [*holds[:2], holds[2:].mean(), own["high"] - own["low"], own["value"] - own["truth"]]


def coverage() -> None:
    found = np.reshape(resumed(intervals, product(LOGGERS, SEEDS)), (len(LOGGERS), len(SEEDS), -1))
    columns = ["A given policy", "Uniform play", "Single arms"]
    table = pd.DataFrame(found[..., :3].mean(axis=1), list(LOGGERS), columns).map("{:.1%}".format)
    table["Width, over the ideal"] = [f"{x[:, 3].mean() / 3.92 / x[:, 4].std():.2f}" for x in found]
    publish("log_coverage.py coverage", table.rename_axis("Logger"))


def noise() -> None:
    claims, misses = [], []
    for seed in FEWER_SEEDS:
        rng = np.random.default_rng(seed)
        paid = (rng.random((FEWER_ROWS, ARMS)) < 0.3) * 1.0
        log = make_log(rng.normal(size=(FEWER_ROWS, FEATURES)), paid, uniform, rng)
        report = banditlab.evaluate(log, ["bbb-thompson", "lin-ucb"], progress=False)
        claims.append("earned more" in report.verdict)
        misses.append(report.summary().eval("lift_low > 0 or lift_high < 0")[:2])
    print(f"a lift is claimed in {np.mean(claims):.1%}; lifts miss 0 in {np.mean(misses, 0)}")


def classification() -> None:
    """MAGIC under a uniform logger. The policy is `lin-ts`, trained on other rows."""
    env, errors = gymnasium.make("banditlab/Magic-v0").unwrapped, []
    agent = banditlab.run("lin-ts", "magic", steps=1000, seeds=1, save_agents=True, jobs=1).agent()
    contexts, paid = env.features.take(slice(None)), env.payoffs[env.cases]
    policy = agent.decide(contexts).probabilities
    for seed in FEWER_SEEDS:
        rng = np.random.default_rng(seed)
        rows = rng.integers(len(paid), size=FEWER_ROWS)
        log, truth = (
            make_log(contexts[rows], paid[rows], uniform, rng),
            np.vecdot(policy, paid).mean(),
        )
        reports = (
            banditlab.evaluate(log, policy[rows], estimator=e, progress=False)
            for e in ("ips", "dr")
        )
        errors.append([report.summary()["value"][0] - truth for report in reports])
    ips, dr = np.square(errors).mean(axis=0)
    print(f"squared error: IPS {ips:.3g}, DR {dr:.3g}, ratio {dr / ips:.2f}")


if __name__ == "__main__":
    main(coverage, noise, classification)
