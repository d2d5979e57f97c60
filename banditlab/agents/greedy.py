"""The baselines: the same network and learner with point weights."""

from typing import Any, Literal

from pydantic import Field, model_validator

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.inputs import Inputs
from banditlab.agents.parts import Parts
from banditlab.agents.policies.epsilon_greedy import EpsilonGreedy
from banditlab.agents.settings import PAPER_PROTOCOL, NetworkOptions
from banditlab.options import with_defaults


@with_defaults(forced_exploration=0.0)
class EpsGreedyOptions(NetworkOptions):
    epsilon: float = Field(0.05, ge=0, le=1)
    """Chance of playing a random arm."""
    protocol: Literal["default", "paper"] = "default"
    """With paper, the network and its training follow Blundell et al., as bbb-paper's do."""

    @property
    def follows_paper(self) -> bool:
        return self.protocol == "paper"

    @model_validator(mode="before")
    @classmethod
    def _apply_protocol(cls, given: dict[str, Any]) -> dict[str, Any]:
        return PAPER_PROTOCOL | given if given.get("protocol") == "paper" else given


class EpsGreedy(ComposedAgent):
    """The best-looking arm, or with chance epsilon any arm."""

    options_type = EpsGreedyOptions

    @staticmethod
    def _parts(options: EpsGreedyOptions, inputs: Inputs) -> Parts:
        network = parts.network(options, parts.point(options), inputs)
        return parts.with_network(options, inputs, network, EpsilonGreedy(options.epsilon))


@with_defaults(epsilon=0.0)
class GreedyOptions(EpsGreedyOptions):
    pass


class Greedy(EpsGreedy):
    """Always plays the arm that looks best."""

    options_type = GreedyOptions
