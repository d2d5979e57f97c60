"""What the other packages do with a built-in agent, beyond what users can. It is not public."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from banditlab.agents.base import Agent
from banditlab.agents.candidates import inputs_for
from banditlab.agents.experience import LAYOUT, Experience
from banditlab.agents.inputs import Inputs
from banditlab.agents.knowledge import Advance
from banditlab.agents.memory import Memory, Observations
from banditlab.agents.policies.policy import LUCK
from banditlab.agents.priced import PricedView
from banditlab.agents.published.bounded import BoundedAgent
from banditlab.agents.registry import saved_class
from banditlab.agents.state import to_plain
from banditlab.agents.view import Decided
from banditlab.arm_features import ArmFeatures
from banditlab.errors import UsageError
from banditlab.options import whole_number
from banditlab.saved.file import SavedAgent
from banditlab.threads import one_thread

_MOST_TO_BE_FITTED = 2**26  # numbers, in the last layers of a model that a file leaves out
_RANKINGS = 128


def inputs_of(agent: Agent) -> Inputs:
    return agent._inputs


def state_of(agent: Agent) -> dict[str, Any]:
    return to_plain(agent._state)


def restore(agent: Agent, state: dict[str, Any]) -> None:
    """A new agent carries on from the state of one with the same options."""
    agent._restore(state)


def rebuilt(saved: SavedAgent, options: dict[str, Any], name: object) -> Agent:
    cls, added = saved_class(saved.agent), whole_number("added_arms", saved.added_arms, least=0)
    if strangers := set(options) - set(cls.options_type.model_fields):
        raise UsageError(
            f"{name} has the option {min(strangers)!r}, so it comes from a later banditlab; upgrade"
        )
    parsed = cls.options_type.parse(options)
    inputs = inputs_for(saved.observation_space, saved.action_space, parsed)
    inputs.sized_for -= added
    needed = cls._least_size(parsed, inputs)
    fitted = saved.state["learner"].get("fitted", {"layout": LAYOUT}) or {}
    to_be_fitted = _MOST_TO_BE_FITTED * (fitted.get("layout") != LAYOUT)
    if needed > (held := _count_numbers(saved.state)) + to_be_fitted:
        raise ValueError(f"its options call for {needed:,} numbers, and it holds {held:,}")
    agent = cls.__new__(cls)
    agent._start(parsed, saved.observation_space, inputs, seed=0)
    agent._restore(saved.state)
    return agent


def to_bytes(agent: Agent, can_learn: bool = True) -> bytes:
    """What `save` writes. Unless it `can_learn`, its memory is left empty."""
    with agent._lock:
        saved = agent._saved()
        if not can_learn and isinstance(agent._knowledge, Experience):
            memory = to_plain(Memory(agent._inputs.features, agent._inputs.outputs, 1))
            for model in [saved.state["learner"], *(saved.state["budget"] or {}).get("models", ())]:
                model["memory"], model["fitted"]["waiting"] = memory, 0
        return saved.to_bytes()


def memory_of(agent: Agent) -> Observations | None:
    """The rounds that it remembers, oldest first, if it is a kind of agent that keeps them."""
    with agent._lock:
        learner = agent._knowledge
        return learner.memory.history().observations() if isinstance(learner, Experience) else None


def rounds_learned(agent: Agent) -> int:
    return agent._rounds


def budget_of(agent: object) -> dict[str, float]:
    """A plug-in's too, if it has that attribute."""
    found = getattr(agent.options if isinstance(agent, Agent) else agent, "budget", None)
    return found if isinstance(found, dict) else {}


def required_range(agent: Agent) -> tuple[float, float] | None:
    """Of the rewards, if it refuses others."""
    return agent.options.reward_range if isinstance(agent, BoundedAgent) else None


class Quote(NamedTuple):
    chances: np.ndarray
    """Rows × arms; or for a ranking, equally likely rankings × places."""
    allowed: np.ndarray
    """Rows × arms, without those that a budget cannot pay for."""
    savings: np.ndarray | None
    """Under a budget, outcomes × arms: what playing each would save, for the first row."""


@one_thread()
def quote(agent: Agent, rows: Any, allowed: np.ndarray, saved: Any, top: int = 0) -> Quote:
    """How it would play rows that need no checks; or with `top`, how it would rank one.

    Args:
        saved: Under a budget, what decisions that it knows nothing of are expected to save.
    """
    view, rounds = agent._view.on_trial(), agent._rounds
    view = view.resized(allowed.shape[1]) if view.inputs.crossing else view
    if isinstance(view, PricedView):
        view.ledger.savings += saved
    # The same for a request that is repeated, until it has learned more.
    rng = np.random.default_rng(agent._looking_seed + rounds * bool(top))
    arms = view.inputs.arms  # it may have gained one just now
    padded = (
        allowed
        if arms == allowed.shape[1]
        else np.pad(allowed, [(0, 0), (0, arms - allowed.shape[1])])
    )
    offered, padded = view.offer(rows, padded, rounds, rng)
    if top:
        found = view.policy.rankings(offered, top, padded[0], _RANKINGS)
    else:
        found = view.policy.probabilities(offered, padded)[:, : allowed.shape[1]]
    savings = view.savings(offered) if isinstance(view, PricedView) else None
    return Quote(found, padded[:, : allowed.shape[1]], savings)


def set_unsettled(agent: Agent, decisions: int) -> None:
    if agent._budget:
        agent._budget.ledger.unsettled = float(decisions)


def impossible_budgets(agent: Agent) -> list[str]:
    return agent._budget.impossible() if agent._budget else []


def outcomes_in_memory(agent: Agent) -> dict[str, np.ndarray]:
    """For the rounds of `memory_of`."""
    models = zip(budget_of(agent), agent._models[1:], strict=True)
    return {x: y.memory.history().rewards for x, y in models if isinstance(y, Experience)}


def with_max_arms(agent: Agent, arms: int) -> Agent:
    """A copy that takes so many candidates."""
    agent, old = copy.deepcopy(agent), agent.observation_space
    assert isinstance(old, ArmFeatures)
    agent.observation_space = ArmFeatures(old.context_space, old.arm_space, arms)
    agent.action_space = Discrete(arms)
    agent._inputs = inputs_for(agent.observation_space, agent.action_space)
    agent._publish()
    return agent


def learn(
    agent: Agent,
    rounds: Observations,
    advance: Advance,
    outcomes: dict[str, np.ndarray] | None = None,
    is_own: bool = False,
) -> None:
    """`update_batch`, for rounds that need no checks. If `is_own`, they count against a budget.

    Without `outcomes`, it learns only the rewards.
    """
    spent = agent._budget.in_order(outcomes).T.copy() if agent._budget and outcomes else None
    agent._learn(rounds, advance, spent, is_own)


def rounds_in_block(agent: Agent) -> int:
    """How many rounds `play_block` may take. They all wait, so the posterior stands still."""
    view = agent._view
    return (
        agent._knowledge.room
        if view.is_rowwise and view.policy.is_steady and not agent._budget
        else 1
    )


def play_block(agent: Agent, rows: np.ndarray, pay: Callable[[np.ndarray], np.ndarray]) -> None:
    """The same as `act` and `update` for each row in turn. `pay` gives the chosen arms' rewards."""
    allowed = np.ones((len(rows), agent._inputs.arms), bool)
    rewards = pay(arms := agent._view.choose(rows, allowed, agent._rounds, agent._acting))
    with agent._lock:
        agent._rounds += len(rows)
        if not agent._knowledge.hold(len(rows), rows, arms, rewards):
            agent._learn_in_order(agent._knowledge, rows, arms, rewards)
            agent._publish()


def means(agent: Agent, contexts: Any) -> np.ndarray:
    return agent._view.means(agent._inputs.contexts(contexts))


def beliefs(agent: Agent, rows: np.ndarray, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """`predict`'s means and `sample`'s draws, for flat rows that need no checks."""
    view, seed = agent._view, agent._looking_seed
    return view.predict(rows, seed)[0], view.sample(rows, draws, np.random.default_rng(seed))


def probabilities(agent: Agent, contexts: Any, masks: Any) -> np.ndarray:
    rows = agent._inputs.contexts(contexts)
    return agent._probabilities(agent._view, rows, agent._inputs.masks(masks, rows))


def deciding(agent: Agent) -> Callable[[Any, np.ndarray, float, np.ndarray], Decided]:
    """`decide`, given a uniform number for each row. Its calls share a budget, but not with the
    agent, which stays as it was."""
    view, when = agent._view.on_trial(), (agent._rounds, agent._looking_seed)

    def decide(contexts: Any, allowed: np.ndarray, floor: float, luck: np.ndarray) -> Decided:
        allowed = view.inputs.masks(allowed, rows := view.inputs.contexts(contexts))
        return view.decide(rows, allowed, floor, *when, luck)

    return decide


def remembered(agent: Agent) -> np.ndarray:
    with agent._lock:
        return agent._knowledge.remembered()


def untrained(agent: Agent) -> Agent:
    """A copy that has learned nothing."""
    agent = copy.deepcopy(agent)
    agent._rounds, agent._fitted_logs = 0, ""
    agent.reseed(0)
    return agent


def forget_seed(agent: Agent) -> None:
    agent._is_seeded = False


def note_fitted(agent: Agent, digest: str) -> None:
    agent._fitted_logs += f"{digest} "


def fitted_logs(agent: Agent) -> list[str]:
    return agent._fitted_logs.split()


def was_fitted(agent: object, digest: str) -> bool:
    return isinstance(agent, Agent) and digest in agent._fitted_logs


def compile_kernels(agent: Agent, context: Any) -> None:
    """Run each kernel of a run once. This spoils the agent for real use."""
    for reward in (0.0, 1.0, 0.0, 0.5):
        outcomes = dict.fromkeys(budget_of(agent), reward)
        agent.update(context, agent._inputs.first_action, reward, outcomes)
    agent.act(context)
    if isinstance(learner := agent._knowledge, Experience):  # `act` would still be warming up
        posterior = agent._view.at(agent._inputs.contexts([context]), 4, agent._acting)
        learner.config.policy.choose(posterior, agent._view.every_arm, np.zeros((1, LUCK)))


def _count_numbers(state: Any) -> int:
    if isinstance(state, dict | list):
        return sum(map(_count_numbers, state.values() if isinstance(state, dict) else state))
    return state.size if isinstance(state, np.ndarray) else 0
