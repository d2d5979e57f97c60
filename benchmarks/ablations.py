"""What each part of an agent adds: `bbb-thompson`, `auto` or `bbb-plain`.

The first two need BANDITLAB_DATA, with a folder `tables`.
"""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from recording import publish
from tables import tables_in
from trials import geometric_mean, labelled, mean_and_worst, means, measure

NOISY = ["wheel", "pocket", "clicks", "blind", "revenue", "mushroom"]
STEADY = ["waves", "clusters", "linear", "shuttle", "magic", "covertype", "adult"]
# Parts that no option turns off.
_OFF = {
    "no pooling of priors": {"POOLED_COUNT": 0.01},
    "no allowance for rare prizes": {"PRIZE_VARIANCE": 0.0},
    "plays count anywhere": {"SHARE_ANYWHERE": 1.0},
}
PATCHES = {
    label: lambda off=off: ("bbb-thompson", patch.multiple("banditlab.agents.tuned", **off))
    for label, off in _OFF.items()
}
PARTS = {
    "bbb-thompson": {
        "no draws": "width=0",
        "one draw at full width": "draws=1,width=1",
        "only the last layers drawn": "drawn=last",
        "no radial units": "radial=false",
        "no linear path": "linear=false",
        "no retries": "retries=0",
        "always a Gaussian likelihood": "likelihood=gaussian",
        "uniform minibatches": "priority=0",
        "no guard but forced exploration": "guards=[forced_exploration]",
    },
    "auto": {
        "no trees": "members=[softmax]",
        "no softmax network": "members=[trees]",
    },
    "bbb-plain": {"`drawn=last`": "drawn=last", "`drawn=none`": "drawn=none"},
}


def main(name: str) -> None:
    agents = {name: name} | {label: f"{name},{options}" for label, options in PARTS[name].items()}
    agents |= {label: label for label in PATCHES if name == "bbb-thompson"}
    specs, labels = list(agents.values()), {spec: label for label, spec in agents.items()}
    if name == "bbb-plain":
        trials = measure(specs, ["wheel", "pocket", "mushroom"], range(100, 110), 10_000)
        publish("ablations.py bbb-plain", labelled(mean_and_worst(trials).rename(labels)))
        return
    paths = tables_in(Path(os.environ["BANDITLAB_DATA"], "tables"))
    groups = {"Tables": means(measure(specs, paths, range(100, 101), 5000))}
    if name == "bbb-thompson":
        parts = (
            measure(specs, NOISY, range(100, 105), 10_000),
            measure(specs, STEADY, range(100, 101), 10_000),
        )
        groups["Built-in problems"] = means(pd.concat(parts))
    ratios = {
        title: scores.div(scores[name], axis=0).drop(columns=name)
        for title, scores in groups.items()
    }
    found = pd.DataFrame({title: geometric_mean(x) for title, x in ratios.items()}).map(
        "{:.2f}".format
    )
    every = pd.concat(ratios.values())
    for title, pick in (("Most hurt", every.idxmax()), ("Most helped", every.idxmin())):
        found[title] = [
            f"{problem} {every.loc[problem, spec]:.2f}" for spec, problem in pick.items()
        ]
    publish(f"ablations.py {name}", found.rename(labels))


if __name__ == "__main__":
    for agent in sys.argv[1:] or PARTS:
        main(agent)
