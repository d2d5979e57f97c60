"""The agent to pick when nothing is known of the problem."""

from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator

from banditlab.agents import parts, tuned
from banditlab.agents.bbb import BBBThompson
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.blend import BlendConfig
from banditlab.agents.models.networks.posteriors import Point
from banditlab.agents.models.softmax import SoftmaxConfig, SoftmaxNetworkConfig
from banditlab.agents.models.trees import TreesConfig
from banditlab.agents.settings import BayesOptions
from banditlab.options import as_list

_Member = Literal["trees", "softmax"]


class AutoOptions(BayesOptions):
    members: Annotated[tuple[_Member, ...], BeforeValidator(as_list)] = get_args(_Member)
    """The models that are blended with the Bayesian network."""


class Auto(ComposedAgent):
    """Blends networks and trees. Start here."""

    options_type = AutoOptions

    def trust(self) -> dict[str, float]:
        """Each model's share of the blend, by how well it predicted rounds before learning them."""
        with self._lock:
            blend: Any = self._knowledge.acting.model
            wide, deep, *others = blend.shares[0].tolist()
        names = _members(self.options, self._inputs)
        return {"network": wide + deep} | dict(zip(names, others, strict=True))

    @staticmethod
    def _parts(options: AutoOptions, inputs: Inputs) -> parts.Parts:
        own = BBBThompson._parts(options, inputs)
        assert isinstance(own.model, BlendConfig)
        posterior = Point(tuned.SOFTMAX_LEARNING_RATE, tuned.SOFTMAX_ANCHOR)
        softmax = replace(
            parts.trainer(
                options, SoftmaxNetworkConfig(hidden=options.hidden, posterior=posterior)
            ),
            updates=tuned.SOFTMAX_UPDATES * options.updates,
            priority=tuned.SOFTMAX_PRIORITY * options.priority,
        )
        configs: Any = {"trees": TreesConfig(), "softmax": SoftmaxConfig(softmax)}
        members = (*own.model.members, *map(configs.get, _members(options, inputs)))
        return own._replace(model=replace(own.model, members=members))


def _members(options: AutoOptions, inputs: Inputs) -> list[str]:
    """Candidates are valued one at a time, so there is nothing for a softmax to share out."""
    if inputs.as_given:
        return []
    return [x for x in dict.fromkeys(options.members) if x != "softmax" or not inputs.crossing]
