"""Routing requests among models that differ in quality and cost."""

from pathlib import Path
from typing import Any

import pandas as pd

from banditlab.data.reading.opening import open_source
from banditlab.data.reading.options import Names, ReadingOptions
from banditlab.data.reading.sources import naming
from banditlab.envs.table import SourceOptions, TableEnv, with_source
from banditlab.errors import UsageError, unknown

_QUALITY, _COST = "quality_", "cost_"


class RoutingOptions(SourceOptions, ReadingOptions):
    models: Names = ()
    """Those to choose among; by default all. The others' columns are left out."""


class RoutingEnv(TableEnv):
    """Your own table of requests, with the columns quality_NAME and cost_NAME for each model.

    Observation: the other columns, such as the request's text.
    Actions: the models. One whose cell is empty is masked in that row.
    Rewards: the quality.
    Outcomes: `cost`.
    """

    options_type: Any = RoutingOptions

    def __init__(self, source: pd.DataFrame | str | Path | None = None, **options: Any) -> None:
        chosen = RoutingOptions.parse(options := with_source(source, options))
        table = chosen.data if chosen.path is None else chosen.path.expanduser()
        with naming(table):
            names = {x.lower().replace(" ", "_"): x for x in open_source(table, [], chosen).names}
        known = {
            name[len(_QUALITY) :]: (name, names.get(key.replace(_QUALITY, _COST, 1)))
            for key, name in names.items()
            if key.startswith(_QUALITY)
        }
        for model in (models := list(chosen.models or known)):
            if model not in known:
                raise UsageError(unknown("model", model, known))
        if len(models) < 2 or not all(known[model][1] for model in models):
            raise UsageError(
                "the table needs the columns quality_NAME and cost_NAME for each of two models or "
                "more. For other names, use the environment table, with rewards and outcomes"
            )
        unused = [name for x in known if x not in models for name in known[x] if name]
        options = {name: value for name, value in options.items() if name != "models"}
        options |= {"drop": [*chosen.drop, *unused], "unavailable": True}
        rewards, costs = zip(*(known[model] for model in models), strict=True)
        super().__init__(rewards=rewards, outcomes={"cost": costs}, **options)
        self.arm_names = models
