"""The Mushroom bandit under the paper's protocol: BBB against 0, 1 and 5% greedy (section 5.3)."""

from typing import Any

import pandas as pd
from pydantic import PositiveInt

from banditlab.display.statistics import mean_and_interval
from banditlab.harness.preparation import prepare
from banditlab.harness.runner import Execution, failure_error
from banditlab.harness.specs.experiment import make_experiment
from banditlab.options import with_defaults
from banditlab.studies.lab import Lab, StudySettings

AGENTS = {
    "Bayes by Backprop": "bbb-paper",
    "greedy": "greedy,protocol=paper",
    "1% greedy": "eps-greedy,protocol=paper,epsilon=0.01",
    "5% greedy": "eps-greedy,protocol=paper,epsilon=0.05",
}


@with_defaults(seeds=3)
class Settings(StudySettings):
    steps: PositiveInt = 2000
    """Rounds in each run. Each is followed by 64 updates."""


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"steps": 30, "seeds": 1},
    "paper": {"steps": 50_000, "seeds": 5},
}


def run(settings: Settings, lab: Lab) -> dict[str, pd.DataFrame]:
    device = f",device={settings.device}" * (settings.device != "cpu")
    agents, folder = {label: spec + device for label, spec in AGENTS.items()}, lab.folder / "runs"
    experiment = make_experiment(agents=agents, **settings.model_dump(exclude={"device"}))
    results, failures = Execution(lab.jobs).execute(experiment, prepare(experiment, True), folder)
    if failures:
        raise failure_error(failures, folder)
    with lab.panels("mushroom", 1) as (ax,):
        results.plot(metric="realised_regret", log=True, ax=ax)
    rows = [
        (agent, *mean_and_interval(realised.to_numpy()), realised.max(), runs["regret"].mean())
        for agent, runs in results.totals().groupby("agent", sort=False)
        for realised in [runs["realised_regret"]]
    ]
    columns = ["agent", "realised regret", "95% low", "95% high", "worst seed", "expected regret"]
    return {"regret": pd.DataFrame(rows, columns=columns)}
