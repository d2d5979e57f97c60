"""The built-in agents by name. Each is imported when it is first asked for."""

from importlib import import_module
from typing import Any

from banditlab.errors import UsageError, unknown

FOR_USE = {
    "auto": "auto:Auto",
    "bbb-thompson": "bbb:BBBThompson",
    "eps-greedy": "greedy:EpsGreedy",
    "greedy": "greedy:Greedy",
    "lin-ucb": "linear:LinUCB",
    "lin-ts": "linear:LinTS",
    "logistic-ts": "linear:LogisticTS",
    "neural-linear": "linear:NeuralLinear",
    "bootstrap": "randomised:Bootstrap",
    "dropout": "randomised:Dropout",
    "ponder-thompson": "ponder:PonderThompson",
    "ponder-greedy": "ponder:PonderGreedy",
    "thompson": "context_free:ContextFreeThompson",
    "ucb": "context_free:ContextFreeUCB",
    "uniform": "uniform:Uniform",
}
AS_PUBLISHED = {
    "bbb-plain": "published.bbb_plain:BBBPlain",
    "bbb-paper": "bbb:BBBPaper",
    "neural-ucb": "published.neural:NeuralUCB",
    "neural-ts": "published.neural:NeuralTS",
    "neural-linear-paper": "published.neural_linear:NeuralLinearPaper",
    "bootstrap-paper": "published.bootstrap:BootstrapPaper",
    "square-cb": "published.square_cb:SquareCBPaper",
    "lin-ucb-paper": "published.lin_ucb:LinUCBPaper",
    "lin-ts-paper": "published.lin_ts:LinTSPaper",
    "beta-ts": "published.beta_ts:BetaTS",
    "ucb1": "published.ucb1:UCB1",
}
AGENTS = FOR_USE | AS_PUBLISHED


_SAVED = AGENTS | {"composed": "compose:Composed"}


def agent_class(name: str) -> Any:
    if name not in AGENTS:
        raise UsageError(unknown("agent", name, AGENTS))
    return saved_class(name)


def saved_class(name: str) -> Any:
    module, _, cls = _SAVED[name].partition(":") if name in _SAVED else agent_class(name)
    return getattr(import_module(f"{__package__}.{module}"), cls)


def saved_name(agent: object) -> str | None:
    """None for a user's own class, a subclass included, since a file cannot hold its code."""
    path = f"{type(agent).__module__}:{type(agent).__qualname__}"
    return next((name for name, own in _SAVED.items() if f"{__package__}.{own}" == path), None)


def built_in_name(agent: object) -> str | None:
    """None for a composed agent too."""
    return name if (name := saved_name(agent)) in AGENTS else None
