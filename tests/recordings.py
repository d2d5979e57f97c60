"""What the files in formats/ were made from. Run it to record those of a new format version:

python tests/recordings.py tests/formats/v4
python tests/recordings.py tests/formats/store-v2
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from gymnasium import spaces
from scipy.special import ndtr
from torch import nn

import banditlab

SPACES = spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(3)
PROBES = np.random.default_rng(7).normal(size=(4, 3)) * [[1], [1], [3], [30]]
SMALL = {"hidden": [6, 5], "memory": 50}
PAPER = SMALL | {"updates": 2, "min_updates": 2, "learning_rate": 1e-2}
TORCH = SMALL | {"fused": False, "updates": 1}


def own_network(inputs, outputs):
    layers = nn.Linear(inputs, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, outputs)
    return nn.Sequential(*layers)


CASES = {
    "bbb-thompson": ("bbb-thompson", SMALL),
    "bbb-paper": ("bbb-paper", PAPER),
    "eps-greedy": ("eps-greedy", SMALL),
    "greedy": ("greedy", SMALL),
    "lin-ucb": ("lin-ucb", {}),
    "lin-ts": ("lin-ts", {}),
    "neural-linear": ("neural-linear", SMALL),
    "bootstrap": ("bootstrap", SMALL | {"members": 2}),
    "dropout": ("dropout", SMALL),
    "ponder-thompson": ("ponder-thompson", {"units": 5}),
    "ponder-greedy": ("ponder-greedy", {"units": 5}),
    "uniform": ("uniform", {}),
    "network-alone": ("bbb-thompson", SMALL | {"linear": False}),
    "paper-greedy": ("greedy", PAPER | {"protocol": "paper"}),
    "torch-bayes": ("bbb-thompson", TORCH),
    "torch-paper": ("bbb-paper", PAPER | TORCH),
    "torch-greedy": ("eps-greedy", TORCH),
    "own-bayes": ("bbb-thompson", {"network": own_network, "updates": 1}),
    "own-greedy": ("greedy", {"network": own_network, "updates": 1}),
}
UNFINISHED = {"agents": ["bbb-thompson,hidden=[4]"], "env": "wheel", "steps": 120, "seeds": 2}


def play(agent, seed, rounds):
    """Every seventh round masks an arm."""
    rng, actions = np.random.default_rng(seed), ""
    for index, context in enumerate(rng.normal(size=(rounds, 3))):
        action = agent.act(context, None if index % 7 else np.arange(3) != index % 3)
        agent.update(context, action, abs(context[action]) + 0.3 * rng.normal())
        actions += str(action)
    return actions


def teach(agent):
    """Rounds that do not depend on the agent's own choices."""
    contexts, arms = np.random.default_rng(2).normal(size=(30, 3)), np.arange(30) % 3
    agent.update_batch(contexts, arms, np.abs(contexts[range(30), arms]))


def next_actions(agent):
    return "".join(str(agent.act(context)) for context in np.tile(PROBES[:2], (30, 1)) / 9)


def record_agents(folder):
    expected = {}
    for label, (name, options) in CASES.items():
        agent = banditlab.make_agent(name, *SPACES, seed=100, **options)
        play(agent, 1, 70)
        agent.save(folder / f"{label}.agent")
        found = {"predictions": np.array(agent.predict(PROBES)).tolist()}
        found["actions"] = next_actions(agent)
        teach(agent)
        expected[label] = found | {"taught": np.array(agent.predict(PROBES)).tolist()}
    lines = (f"{json.dumps(label)}: {json.dumps(found)}" for label, found in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


OFFERS = [{"context": x, "arms": PROBES[:3, :2] * x[0]} for x in PROBES[:2]]


def record_other_arms(folder):
    """One agent with an added arm, and one whose arms have features."""
    added = banditlab.make_agent("bbb-thompson", *SPACES, seed=100, **SMALL)
    play(added, 1, 70)
    added.add_arm()
    space = banditlab.ArmFeatures(SPACES[0], spaces.Box(-9, 9, (2,)), 3)
    shared = banditlab.make_agent("bbb-thompson", space, SPACES[1], seed=100, **SMALL)
    shared.update_batch(OFFERS * 20, np.arange(40) % 3, np.arange(40) % 7)
    (folder := folder / "arms").mkdir()
    added.save(folder / "added.agent"), shared.save(folder / "shared.agent")
    expected = {"added": added.predict(PROBES), "shared": shared.predict(OFFERS)}
    (folder / "expected.json").write_text(json.dumps(expected, default=np.ndarray.tolist) + "\n")


REWARD_KINDS = {
    "clicks": lambda values: 1.0 * (values > 0.8),
    "amounts": lambda values: values,
    "outlier": lambda values: np.where(np.arange(len(values)) == 300, 999.0, values > 0.8),
    "losses": lambda values: np.where(np.arange(len(values)) % 80 == 79, -999.0, values > 0.8),
    "swap": lambda values: np.where(np.arange(len(values)) < 610, values, 2 - values),
    "constant": lambda values: np.full(len(values), 2.0),
}
REWARD_CASES = {
    f"{label}-{kind}": (name, options, kind)
    for label, name, options, kinds in [
        ("logistic-ts", "logistic-ts", {}, ["clicks", "amounts"]),
        ("thompson", "thompson", {}, ["clicks", "amounts"]),
        ("ucb", "ucb", {"reward_range": [0, 2]}, ["clicks", "amounts"]),
        ("bbb-thompson", "bbb-thompson", {"hidden": [6], "radial": False}, REWARD_KINDS),
        ("bootstrap", "bootstrap", {"hidden": [6], "radial": False, "members": 2}, ["clicks"]),
        (
            "lin-ts",
            "lin-ts",
            {"memory": 200, "forced_exploration": 1, "noise_pseudocount": 2},
            REWARD_KINDS,
        ),
        ("auto", "auto", {"hidden": [6], "radial": False}, ["clicks", "amounts"]),
        ("bbb-plain", "bbb-plain", {"hidden": [6]}, ["amounts"]),
        *((x, x, {"hidden": [4]}, ["clicks"]) for x in ("neural-ucb", "neural-ts")),
        *((x, x, {"hidden": [4]}, ["amounts"]) for x in ("neural-linear-paper", "bootstrap-paper")),
        *((x, x, {}, ["amounts"]) for x in ("square-cb", "lin-ucb-paper", "lin-ts-paper")),
        *((x, x, {"reward_range": [-2, 6]}, ["amounts"]) for x in ("beta-ts", "ucb1")),
    ]
    for kind in kinds
}


def mean_error(agent, kind):
    """From the true means of that kind of rewards, on fresh contexts."""
    values = np.abs(rows := np.random.default_rng(0).normal(size=(700, 3)))
    truth = {"amounts": values, "constant": 2.0}.get(kind, ndtr((values - 0.8) / 0.3))
    return float(np.abs(agent.predict(rows)[0] - truth).mean())


def record_rewards(folder):
    """Each likelihood and guard, after so many rounds that some are waiting to be observed."""
    (folder := folder / "rewards").mkdir()
    rng, expected = np.random.default_rng(3), {}
    contexts, arms = rng.normal(size=(641, 3)), rng.integers(3, size=641)
    values = np.abs(contexts[range(641), arms]) + 0.3 * rng.normal(size=641)
    for label, (name, options, kind) in REWARD_CASES.items():
        agent = banditlab.make_agent(name, *SPACES, seed=100, **options)
        for round_ in zip(contexts, arms, REWARD_KINDS[kind](values), strict=True):
            agent.update(*round_)
        agent.save(folder / f"{label}.agent")
        expected[label] = agent.predict(PROBES)
    (folder / "expected.json").write_text(json.dumps(expected, default=np.ndarray.tolist) + "\n")


def record_run(folder):
    table = pd.DataFrame({"city": ["Oslo", "Rome"] * 20, "age": np.arange(40) * 7 % 50 + 20})
    env = banditlab.TableEnv(table.assign(plan=["ski", "sun"] * 20), label="plan")
    agents = {"bbb-thompson": "bbb-thompson,hidden=[4]", "lin-ucb": "lin-ucb"}
    settings = {"steps": 40, "seeds": 1, "jobs": 1, "save_agents": True, "keep_log": True}
    results = banditlab.run(agents, {"plans": env}, out=folder / "run", **settings)
    context = env.encoder.transform(row := {"city": "Rome", "age": 35})
    expected = {
        "regret": results.summary().set_index("agent")["regret_mean"].to_dict(),
        "row": row,
        "predictions": {x: results.agent(x).predict(context)[0].tolist() for x in agents},
        "propensities": {x: results.log(x).propensities.sum() for x in agents},
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    for name in ("regret.png", ".lock"):
        (folder / "run" / name).unlink()


def record_budget(folder):
    folder = folder / "budget"
    settings = {"steps": 120, "seeds": 1, "save_agents": True, "budget": {"cost": 25}}
    results = banditlab.run("lin-ts", "dosing", out=folder / "run", **settings)
    agent = banditlab.make_agent("lin-ts", *SPACES, seed=100, backbone=np.tanh)
    play(agent, 1, 70)
    agent.save(folder / "backbone.agent")
    expected = {
        "summary": results.summary()[["regret_mean", "cost_mean", "cost_budget"]].iloc[0].to_dict(),
        "spending": results.agent().spending()["cost"],
        "backbone": np.array(agent.predict(PROBES)).tolist(),
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    for path in [*(folder / "run").glob("*.png"), folder / "run/.lock"]:
        path.unlink()


VISITS = [
    {"age": 20 + n % 40, "user": {"city": "AB"[n % 2]}, "note": f"word{'s' * (n % 3)}"}
    for n in range(60)
]


def record_store(folder):
    """With a checkpoint that lacks the last decisions, a retired arm and a repeated reward."""
    path, made = folder / "offers.db", []
    agent = "auto,hidden=[4],radial=false"
    with banditlab.Service(path, ["a", "b"], agent, reward_window=1, text="note") as service:
        for part in (VISITS[:50], VISITS[50:]):
            time.sleep(1.1)
            service.flush()
            for context in part:
                made.append(service.decide(context))
                service.reward(made[-1].id, made[-1].arm == context["user"]["city"].lower())
        service.add_arm("c")
        service.retire_arm("c")
        service.reward(made[0].id, made[0].arm == "a")
        service.decide({}, unit="gone"), service.erase(unit="gone")
    (folder / "expected.json").write_text(json.dumps(made) + "\n")


def record_rankings(folder):
    items = {name: {"city": name[0]} for name in ("A1", "A2", "B1")}
    settings = {"candidates": True, "holdout": 0.4, "reward_window": 1}
    with banditlab.Service(folder / "items.db", agent="lin-ts", **settings) as service:
        made = service.decide_many(VISITS, units=range(60), candidates=items, top=2)
        for one in made:
            service.reward(one.id, one.arms[1] == "B1", arm=one.arms[1], outcomes={"cost": 2})
        time.sleep(1.1)
        service.flush()
        expected = {"made": made, "lift": service.status()["lift_over_holdout"]}
    (folder / "items.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__" and "store" in sys.argv[1]:
    record_rankings(Path(sys.argv[1]))
    record_store(Path(sys.argv[1]))
elif __name__ == "__main__":
    record_run(Path(sys.argv[1]))
    record_budget(Path(sys.argv[1]))
    record_other_arms(Path(sys.argv[1]))
    record_rewards(Path(sys.argv[1]))
    record_agents(Path(sys.argv[1], "agents"))
