"""The agent to pick when nothing is known of the problem."""

from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator

from banditlab.agents import parts
from banditlab.agents.bbb import BBBThompson
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.gated import GatedConfig
from banditlab.agents.models.mixture import MixtureConfig
from banditlab.agents.models.networks.posteriors import Point
from banditlab.agents.models.softmax import SoftmaxConfig
from banditlab.agents.settings import BayesOptions
from banditlab.options import as_list, with_defaults

_Member = Literal["linear", "trees", "softmax"]


@with_defaults(forced_exploration=3.5)  # an unknown problem may hide rare prizes
class AutoOptions(BayesOptions):
    model: Literal["gated"] = "gated"
    """The Bayesian network is always bbb-thompson's gated one."""
    members: Annotated[tuple[_Member, ...], BeforeValidator(as_list)] = get_args(_Member)
    """The models that are blended with the Bayesian network."""


class Auto(ComposedAgent):
    """Blends networks, a linear model and trees. Start here."""

    options_type = AutoOptions

    def trust(self) -> dict[str, float]:
        """Each model's share of the blend, by how well it predicted rounds before learning them."""
        learner: Any = self._learner
        model = learner.fitter.model
        return dict(zip(["network", *model.config.members], model.trust.tolist(), strict=True))

    @staticmethod
    def _parts(options: AutoOptions, inputs: Inputs) -> parts.Parts:
        own = BBBThompson._parts(options, inputs)
        assert isinstance(own.model, GatedConfig)
        # Candidates are valued one at a time, so there is nothing for a softmax to share out.
        members = [
            x for x in dict.fromkeys(options.members) if x != "softmax" or not inputs.crossing
        ]
        softmax = SoftmaxConfig(hidden=options.hidden, posterior=Point(3e-3, anchor=0.03))
        schedule: Any = {"updates": 1.5 * options.updates, "priority": options.priority / 2}
        trainer = replace(own.model.trainer, network=softmax, **schedule)
        return own._replace(model=MixtureConfig(own.model, tuple(members), trainer))
