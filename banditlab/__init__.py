"""Contextual bandits: environments, agents, and a harness that compares them by regret."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from banditlab.arm_features import ArmFeatures
from banditlab.envs import BanditEnv
from banditlab.version import __version__

if TYPE_CHECKING:
    from banditlab.agents import make_agent
    from banditlab.agents.compose import compose
    from banditlab.agents.models.custom import RewardModel
    from banditlab.agents.policies.posterior import Posterior
    from banditlab.envs.drift import Drift
    from banditlab.envs.grouped import GroupedTableEnv
    from banditlab.envs.table import TableEnv
    from banditlab.harness.play.check import check_agent
    from banditlab.harness.results.folder import load_results
    from banditlab.harness.results.results import Results
    from banditlab.harness.runner import run
    from banditlab.harness.tuning import tune
    from banditlab.loading import load_agent
    from banditlab.offline.decisions import decide
    from banditlab.offline.evaluation import evaluate
    from banditlab.offline.explanation import Explanation, explain
    from banditlab.offline.fitting import fit
    from banditlab.offline.log import Log, read_log
    from banditlab.offline.replay import LogEnv
    from banditlab.offline.report import Evaluation
    from banditlab.plotting import plot_posterior
    from banditlab.serving.service import Service

__all__ = [
    "ArmFeatures",
    "BanditEnv",
    "Drift",
    "Evaluation",
    "Explanation",
    "GroupedTableEnv",
    "Log",
    "LogEnv",
    "Posterior",
    "Results",
    "RewardModel",
    "Service",
    "TableEnv",
    "__version__",
    "check_agent",
    "compose",
    "decide",
    "evaluate",
    "explain",
    "fit",
    "load_agent",
    "load_results",
    "make_agent",
    "plot_posterior",
    "read_log",
    "run",
    "tune",
]

# Imported on first use, so that `import banditlab` loads neither pandas nor Numba.
_LAZY = {
    "Drift": "banditlab.envs.drift",
    "GroupedTableEnv": "banditlab.envs.grouped",
    "Posterior": "banditlab.agents.policies.posterior",
    "RewardModel": "banditlab.agents.models.custom",
    "compose": "banditlab.agents.compose",
    "TableEnv": "banditlab.envs.table",
    "check_agent": "banditlab.harness.play.check",
    "Results": "banditlab.harness.results.results",
    "load_agent": "banditlab.loading",
    "load_results": "banditlab.harness.results.folder",
    "make_agent": "banditlab.agents",
    "run": "banditlab.harness.runner",
    "tune": "banditlab.harness.tuning",
    "Evaluation": "banditlab.offline.report",
    "Explanation": "banditlab.offline.explanation",
    "Log": "banditlab.offline.log",
    "LogEnv": "banditlab.offline.replay",
    "evaluate": "banditlab.offline.evaluation",
    "explain": "banditlab.offline.explanation",
    "decide": "banditlab.offline.decisions",
    "fit": "banditlab.offline.fitting",
    "read_log": "banditlab.offline.log",
    "plot_posterior": "banditlab.plotting",
    "Service": "banditlab.serving.service",
}


def __getattr__(name: str) -> Any:
    if name == "nn":
        return import_module("banditlab.nn")
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'banditlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
