"""How often `evaluate` claims a lift where there is none, on logs with the usual faults; how often
it finds a real one; and its time on Hillstrom's log beside the last release's.

Name some parts, or none for all. `faults` takes two hours of one core, and can be resumed.
"""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from recording import ROOT, main, publish, resumed
from trials import checkout

import banditlab

SEEDS, RELEASE = range(100, 300), "5433f56"
warnings.simplefilter("ignore")


def trial(rng: np.random.Generator, rows: int, lift: float = 0.0) -> pd.DataFrame:
    is_new, x = rng.random(rows) < 0.5, rng.normal(size=rows)
    frame = pd.DataFrame({"x": x, "action": np.where(is_new, "new", "old"), "p": 0.5})
    return frame.assign(reward=1 * (rng.random(rows) < 0.2 + lift * is_new))


def users(rng):
    user = np.arange(100).repeat(10)
    paid = rng.random(1000) < rng.beta(0.6, 1.4, 100)[user]
    return [trial(rng, 100).iloc[user].assign(user_id=user, x=rng.normal(size=1000), reward=paid)]


def daily_looks(rng):
    frame = trial(rng, 1400)
    return [frame[:rows] for rows in range(100, 1401, 100)]


def rollout(rng):
    share = np.linspace(0.1, 0.9, 3000)
    is_new, paid = rng.random((2, 3000)) < share
    made = {"action": np.where(is_new, "new", "old"), "p": np.where(is_new, share, 1 - share)}
    return [trial(rng, 3000).assign(**made, reward=paid).rename(columns={"p": "propensity"})]


def opened(rng):
    """The new mail is opened more, by people who would have bought anyway."""
    frame = trial(rng, 3000)
    chances = np.where(frame["action"] == "new", 0.2 + 0.7 * frame["reward"], 0.1)
    return [frame.assign(opened=rng.random(3000) < chances)]


def lost_rows(rng):
    frame = trial(rng, 20_000)
    is_lost = (frame["action"] == "new") & (frame["reward"] == 0) & (rng.random(20_000) < 1 / 9)
    return [frame[~is_lost]]


def glitch(rng):
    frame = trial(rng, 2000)
    frame.loc[rng.integers(2000), "reward"] = 999999
    return [frame]


def postcode(rng):
    codes = rng.integers(20, size=2000)
    paid = rng.random(2000) < rng.uniform(0.05, 0.5, 20)[codes]
    return [trial(rng, 2000).assign(postcode=1000 + 37 * codes, reward=paid)]


def holdout(rng):
    """Those held out were never offered another arm, and buy less whatever they get."""
    frame, is_held = trial(rng, 2000), rng.random(2000) < 0.1
    frame = frame.assign(offered=np.where(is_held, "none", "new|old"))
    frame.loc[is_held, ["action", "p"]] = "none", 1.0
    return [frame.assign(reward=frame["reward"] * ~(is_held & (rng.random(2000) < 0.8)))]


FAULTS = {
    "Users who keep an arm": users,
    "14 daily looks": daily_looks,
    "A rollout": rollout,
    "A later outcome": opened,
    "Lost rows": lost_rows,
    "A holdout": holdout,
    "A glitch": glitch,
    "Postcodes": postcode,
}


def judged(frame: pd.DataFrame, **method) -> tuple[list[str], str]:
    """The verdicts on the learned policy and on the new arm, and what was read."""
    is_held = "offered" in frame  # the fault itself lies in these two options
    log = banditlab.read_log(
        frame, propensity="p" if "p" in frame else None, available="offered" if is_held else None
    )
    report = banditlab.evaluate(log, baseline="none" if is_held else None, progress=False, **method)
    verdicts = report.summary().set_index("policy")["verdict"]
    return [verdicts.iloc[0], verdicts["always new"]], " ".join(log.describe().split())


def claims(fault: str, seed: int) -> list[bool]:
    looks = [judged(frame)[0] for frame in FAULTS[fault](np.random.default_rng(seed))]
    return np.isin(looks, ["more", "less"]).any(axis=0).tolist()


def faults() -> None:
    found = resumed(claims, [(fault, seed) for seed in SEEDS for fault in FAULTS])
    shares = np.reshape(found, (len(SEEDS), len(FAULTS), 2)).mean(axis=0)
    table = pd.DataFrame(shares, list(FAULTS), ["A learned policy", "The new arm"])
    publish("log_faults.py faults", table.map("{:.1%}".format).rename_axis("The log has"))


def sound() -> None:
    """With a lift of four standard errors, and columns that matter but do not follow the action."""
    found = []
    for seed in range(100, 100 + 5 * len(SEEDS)):
        rng, rows = np.random.default_rng(seed), [1000, 3000, 10_000][seed % 3]
        error = 0.0
        for _ in range(5):  # it depends a little on the lift
            error = np.sqrt(2 * (0.16 + (0.2 + 4 * error) * (0.8 - 4 * error)) / rows)
        frame = trial(rng, rows, 4 * error).assign(
            score=rng.integers(18, 80, rows),
            town=rng.choice([f"town {n}" for n in range(25)], rows),
            is_member=rng.random(rows) < 0.3,
        )
        verdicts, read = judged(frame, policies="lin-ts", reward_model="lin-ts", folds=2)
        found.append([*(verdicts[1] == x for x in ("more", "invalid")), "dropped" in read])
    print(
        "claimed in {:.1%}, invalid in {:.1%}, a column dropped in {:.1%}".format(
            *np.mean(found, 0)
        )
    )


def hillstrom() -> None:
    path = Path(os.environ["BANDITLAB_DATA"], "hillstrom/hillstrom.csv.gz")
    columns = {"action": "segment", "reward": "visit", "drop": ["conversion", "spend"]}
    log = banditlab.read_log(path, propensity=1 / 3, **columns)
    found = banditlab.evaluate(log, baseline="No E-Mail").summary().set_index("policy")
    table = found[["value", "low", "high"]].map("{:.4f}".format).assign(verdict=found["verdict"])
    table.loc["always No E-Mail", "verdict"] = ""
    publish("log_faults.py hillstrom", table.drop("uniform").fillna("").rename_axis(None))


TIMED = """
import sys, time, pandas, banditlab
frame = pandas.read_csv(sys.argv[1])
for rows in (500, int(sys.argv[2])):  # the first loads the kernels
    began = time.process_time()
    columns = dict(action="segment", reward="visit", propensity=1 / 3, drop=["conversion", "spend"])
    banditlab.evaluate(banditlab.read_log(frame[:rows], **columns), progress=False)
print(time.process_time() - began)
"""


def speed() -> None:
    path = Path(os.environ["BANDITLAB_DATA"], "hillstrom/hillstrom.csv.gz")
    for code, rows in ((checkout(RELEASE), 64_000), (ROOT, 64_000), (ROOT, 16_000)):
        env, command = (
            os.environ | {"PYTHONPATH": str(code)},
            [sys.executable, "-c", TIMED, path, str(rows)],
        )
        seconds = float(subprocess.check_output(command, cwd=code, env=env))
        print(f"{'today' if code == ROOT else '0.3.0'}, {rows:,} rows: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main(faults, sound, hillstrom, speed)
