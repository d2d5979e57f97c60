"""Arms with features: `new`, `lasting`, `coat`, `speed`; or with no name, them all.

Regret is scaled so that uniform play has 100. `coat` needs BANDITLAB_DATA, with the ratings of
Schnabel, Swaminathan, Singh, Chandak and Joachims (2016).
"""

import os
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
from peers import VowpalWabbitCandidates, candidate_lines
from recording import OUT, main, publish
from vowpalwabbit import Workspace

import banditlab
from banditlab.envs.catalogue import CatalogueEnv
from banditlab.harness.play.loop import play

RUN = partial(banditlab.run, steps=10_000, jobs=1, progress=False)
FLAGS = [
    "--epsilon 0.05",
    "--epsilon 0.02 -l 0.05",
    "--squarecb --gamma_scale 1000",
    "--squarecb --gamma_scale 100 -l 0.05",
]


def wabbit(flags: str) -> partial:
    return partial(VowpalWabbitCandidates, flags=flags)


def scores(results: banditlab.Results) -> pd.DataFrame:
    totals = results.totals().eval("score = 100 * regret / uniform_regret")
    return totals.groupby(["env", "agent"])["score"].agg(["mean", "max"]).round(1)


def new() -> None:
    """Every candidate is new. Vowpal Wabbit's setting is chosen for each form, on seed 0."""
    table = {}
    for form in ("linear", "nonlinear"):
        env = f"catalogue,lifetime=1,form={form}"
        tried = scores(RUN({flags: wabbit(flags) for flags in FLAGS}, env, seeds=1))
        best = tried["mean"].idxmin()[1]
        agents = {"`bbb-thompson`": "bbb-thompson", "Vowpal Wabbit": wabbit(best)}
        found = scores(RUN(agents, env, seeds=10, first_seed=100, out=OUT / form)).loc[env]
        table[f"`{form}`"] = found.apply(lambda x: "{} ({})".format(*x), axis=1)
    publish("catalogue.py new", pd.DataFrame(table).loc[list(agents)].rename_axis(None))


def lasting() -> None:
    def indices_alone() -> gymnasium.Env:
        env = featured()
        space = env.observation_space.context_space
        return gymnasium.wrappers.TransformObservation(env, lambda seen: seen["context"], space)

    featured = partial(CatalogueEnv, arms=200, lifetime=0, form="nonlinear")
    envs = {"features": featured, "indices": indices_alone}
    print(scores(RUN("bbb-thompson", envs, steps=5000, seeds=3, first_seed=100)), flush=True)


def coat() -> None:
    """It plays 1,000 rounds with 230 shoppers. The other 60 each rate its pick of their coats."""
    table, rows = pd.read_csv(Path(os.environ["BANDITLAB_DATA"], "coat/coat.csv.gz")), []
    for seed in range(100, 110):
        is_seen = table["shopper"].isin(np.random.default_rng(seed).permutation(290)[:230])
        env = banditlab.GroupedTableEnv(
            table[is_seen], group="shopper", reward="rating", drop="coat"
        )
        shoppers = [own for _, own in table[~is_seen].groupby("shopper")]
        agents = {"`bbb-thompson`": partial(banditlab.make_agent, "bbb-thompson")}
        agents["Vowpal Wabbit"] = wabbit(FLAGS[2])
        row = {"A random coat": table["rating"][~is_seen].mean()}
        row["The best coat"] = np.mean([own["rating"].max() for own in shoppers])
        for label, build in agents.items():
            play(
                agent := build(env.observation_space, env.action_space, seed=seed), env, 1000, seed
            )
            picks = (
                own["rating"].iloc[agent.act(env.encoder.transform(own)[0])] for own in shoppers
            )
            row[label] = np.mean(list(picks))
        rows.append(row)
    cells = pd.DataFrame(rows).apply(lambda x: f"{x.mean():.2f} ± {x.sem():.2f}")
    print(cells.to_string())


def own_times(rounds: list, space: banditlab.ArmFeatures) -> np.ndarray:
    arms, times = gymnasium.spaces.Discrete(space.max_arms), []
    agent = banditlab.make_agent("bbb-thompson", space, arms, seed=100)
    for seen, rewards in rounds:
        start = time.process_time()
        action = agent.act(seen)
        acted = time.process_time()
        agent.update(seen, action, rewards[action])
        times.append((acted - start, time.process_time() - acted))
    return 1e3 * np.array(times)


def wabbit_times(rounds: list, flags: str) -> np.ndarray:
    """Each round's text is made outside the clock."""
    workspace, times = Workspace(f"--cb_explore_adf --quiet {flags}"), []
    for seen, rewards in rounds:
        lines, start = candidate_lines(seen), time.process_time()
        chances = workspace.predict(lines)
        acted, action = time.process_time(), int(np.argmax(chances))
        lines[action + 1] = f"0:{-rewards[action]}:{chances[action]} {lines[action + 1]}"
        workspace.learn(lines)
        times.append((acted - start, time.process_time() - acted))
    return 1e3 * np.array(times)


def speed() -> None:
    def drawn(arms: int, count: int) -> tuple[list, banditlab.ArmFeatures]:
        env = CatalogueEnv(features=384, item_features=384, arms=arms, lifetime=1)
        offers = [env.sample_context(env.np_random) for _ in range(count)]
        return [(seen, env.expected_rewards(seen)) for seen in offers], env.observation_space

    def show(name: str, times: np.ndarray) -> None:
        (act, update), (longest_act, longest_update) = np.median(times, 0), times.max(axis=0)
        print(f"{name}: act {act:.1f} ms (longest {longest_act:.0f}), ", end="")
        print(f"update {update:.2f} ms (longest {longest_update:.0f})", flush=True)

    rounds, space = drawn(50, 1500)
    own_times(rounds[:40], space)  # loads the kernels
    show("bbb-thompson", own_times(rounds, space))
    show("Vowpal Wabbit, crossed", wabbit_times(rounds[:60], "-q ca"))
    show("Vowpal Wabbit, not crossed", wabbit_times(rounds[:300], ""))
    for arms in (50, 200, 1000):
        show(f"{arms} candidates", own_times(*drawn(arms, 60))[30:])


if __name__ == "__main__":
    main(new, lasting, coat, speed)
