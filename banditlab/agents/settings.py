"""The options that agents share. The defaults are one set for every problem."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from banditlab.agents import tuned
from banditlab.agents.policies.registry import POLICIES
from banditlab.errors import unknown
from banditlab.options import Options, as_list, with_defaults
from banditlab.outcomes import Limits

USUAL_RIDGE = 15.0
GUARDS = ("change_detection", "forced_exploration", "outliers", "bounds")


class AgentOptions(Options):
    backbone: Callable[..., Any] | None = None
    """Turns observations into features: a frozen torch module, which is given a batch, or a
    function, which is given one observation."""


class OwnNetworkOptions(Options):
    network: Callable[..., Any] | None = None
    """Your own torch module, or a function (inputs, outputs) that makes one."""
    flatten: bool = True
    """With false, your own module gets each context as it is, and nothing else reads it."""
    device: str = "cpu"
    """The torch device."""

    @property
    def has_own_module(self) -> bool:
        return self.network is not None

    @property
    def needs_torch(self) -> bool:
        return self.has_own_module or self.device != "cpu" or not getattr(self, "fused", True)

    @model_validator(mode="after")
    def _a_shape_needs_a_network(self) -> Self:
        if not self.flatten and (not self.has_own_module or getattr(self, "action_input", False)):
            raise ValueError("flatten=false needs your own network, and action_input=false")
        return self


class BudgetOptions(AgentOptions):
    budget: Limits = None
    """For some outcomes, the most that a round may have on average, as in {cost=0.002}."""


class LearnerOptions(BudgetOptions):
    memory: PositiveInt = 100_000
    """How many of the latest rounds are learned from. Lower it to forget the past."""
    guards: Annotated[tuple[str, ...], BeforeValidator(as_list)] = GUARDS
    """What protects the model and the policy. With [], the policy alone chooses."""
    warmup: NonNegativeInt = 3
    """Plays that every arm gets before the policy is asked."""
    forced_exploration: NonNegativeFloat = 0.7
    """A quota: an arm with fewer plays than this × √(rounds / arms) is played now and then,
    whatever the policy says. 0 turns that off."""
    retries: NonNegativeFloat = 1.0
    """An arm keeps a share of the plays of at least this × the chance that it has become better
    than it seems. 0 lets the policy give an arm up for good."""
    reward_range: tuple[float, float] | None = None
    """The lowest and the highest reward, if they are known. Others are clipped to the range."""
    exploration: str | Callable[..., Any] | None = None
    """Another policy, by name, or a function (posterior, allowed) that weighs the arms. The
    warm-up and any quota still come first."""

    @field_validator("guards")
    @classmethod
    def _guards_are_known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if strangers := set(names) - set(GUARDS):
            raise ValueError(unknown("guard", min(strangers), GUARDS))
        return names

    @field_validator("exploration")
    @classmethod
    def _policy_is_known(cls, policy: Any) -> Any:
        if isinstance(policy, str) and policy not in POLICIES:
            raise ValueError(unknown("policy", policy, POLICIES))
        return policy

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.reward_range and not self.reward_range[0] < self.reward_range[1]:
            raise ValueError("reward_range must be [lowest, highest]")
        return self


class NoiseOptions(LearnerOptions):
    noise_pseudocount: PositiveFloat = 0.3
    """Pseudo-count of the prior on each arm's noise variance."""


@with_defaults(forced_exploration=2.0)
class RidgeOptions(NoiseOptions):
    ridge: float = Field(USUAL_RIDGE, ge=1e-6)
    """Ridge penalty on the features. Where the prior is learned, this is only its start."""


class LikelihoodOptions(NoiseOptions):
    likelihood: str = "auto"
    """bernoulli, gaussian, or auto, which takes the first while rewards have two values."""

    @field_validator("likelihood")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in (known := ("auto", "bernoulli", "gaussian")):
            raise ValueError(unknown("likelihood", name, known))
        return name


class ScheduleOptions(Options):
    learning_rate: PositiveFloat = 7e-3
    """Adam's step size."""
    half_life: PositiveInt | None = None
    """The step size halves after every so many minibatches, up to ten times. By default, never."""
    batch_size: PositiveInt = 64
    """Rounds in a minibatch."""
    priority: float = Field(0.85, ge=0, lt=1)
    """The share of a minibatch that favours rounds with large errors (prioritised replay)."""
    updates: PositiveFloat = 2.0
    """Minibatches of training after each round, early in a run."""
    decay_after: PositiveInt = 250
    """From this round on, the minibatches for each round fall as 1 / rounds."""
    min_updates: NonNegativeFloat = 0.02
    """The fewest minibatches for each round, late in a run."""


class TrainingOptions(ScheduleOptions, RidgeOptions, LikelihoodOptions):
    linear: bool = True
    """Whether a linear path from the features runs beside the network."""
    radial: bool = True
    """Whether the wide path has radial units, which tell where an arm has been played."""
    anchor: NonNegativeFloat = 0.3
    """Strength of the weight decay towards the network's starting weights."""

    @property
    def follows_paper(self) -> bool:
        """If so, the model is one network, added to a ridge regression if that is asked for."""
        return False

    @property
    def idle(self) -> set[str]:
        if self.linear:
            return set()
        return {"ridge", "width"} if self.follows_paper else {"ridge"}

    @model_validator(mode="after")
    def _the_papers_model_is_gaussian(self) -> Self:
        if self.follows_paper and self.likelihood not in ("auto", "gaussian"):
            raise ValueError(f"the paper's protocol cannot take likelihood={self.likelihood}")
        return self


class MLPOptions(OwnNetworkOptions, TrainingOptions):
    hidden: tuple[PositiveInt, ...] = (100, 50)
    """Widths of the hidden layers."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_a_users_network(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Torch's layers start with smaller weights than ours, and must be free to grow."""
        follows_paper = given.get("protocol") == "paper" or not cls.model_fields["anchor"].default
        if given.get("network") is None or follows_paper:
            return given
        return {x: y for x, y in tuned.FOR_OWN_NETWORKS.items() if x in cls.model_fields} | given


@with_defaults(learning_rate=6e-3, min_updates=1.0)
class PonderOptions(OwnNetworkOptions, TrainingOptions):
    step: Literal["rnn", "gru", "mlp", "local"] | Callable[..., Any] | None = None
    """A step module, a function (inputs, outputs) that makes one, or the name of a ready one."""
    network: Callable[..., Any] | None = None
    """Your own torch module, whose outputs the step reads, or a function (inputs, units) that
    makes one."""
    units: PositiveInt = 64
    """Width of the recurrent state."""
    max_steps: int = Field(8, ge=1, le=1000)
    """The most steps that a decision may take."""
    lambda_p: float = Field(0.9, gt=0, lt=1)
    """The geometric prior's chance of halting at a step."""
    beta: NonNegativeFloat = 0.03
    """Weight of the KL to the halting prior, beside half the squared standardised error."""
    every_step: NonNegativeFloat = 3.0
    """Weight of the mean loss over all the steps, which is added to the paper's loss."""
    threshold: float = Field(0.5, gt=0, lt=1)
    """A decision halts once the summed chance of having halted reaches this."""
    halting: bool = True
    """With false, training and decisions always take max_steps."""

    @property
    def has_own_module(self) -> bool:
        return self.network is not None or self.step is not None


class NetworkOptions(MLPOptions):
    action_input: bool = False
    """Feed the arm to the network one-hot, in place of an output for each arm."""
    fused: bool = True
    """Use the compiled update where it applies: the default network on the CPU."""


class SamplingOptions(Options):
    draws: PositiveInt = 6
    """Posterior draws for each decision."""
    combine: Literal["best", "mean"] = "best"
    """Act on the best of the draws, or on their mean."""
    width: NonNegativeFloat = 0.6
    """Multiplies the standard deviation of the last layers' draws. Higher explores more."""


@with_defaults(forced_exploration=0.0, draws=12, width=0.5)
class PosteriorOptions(SamplingOptions, TrainingOptions):
    anchor: PositiveFloat = 0.3
    """The prior on each weight is Gaussian about its start. Its variance is the noise's, divided by
    this and by the number of the layer's inputs."""
    temperature: PositiveFloat = 0.007
    """Multiplies the noise variance in the ELBO. Below 1, the posterior is narrower (cold)."""
    drawn: Literal["all", "last", "none"] = "all"
    """For ablations. last: decisions draw only the last layers. none: σ is 0, even in training."""


class BayesOptions(PosteriorOptions, NetworkOptions):
    pass


PAPER_PROTOCOL: dict[str, Any] = {
    # As Blundell et al. state in section 5.3.
    "hidden": (100, 100),
    "action_input": True,
    "memory": 4096,
    "updates": 64.0,
    "min_updates": 64.0,
    "linear": False,
    "priority": 0.0,
    "anchor": 0.0,
    "guards": ("forced_exploration",),  # for the warm-up alone
    "forced_exploration": 0.0,
    "retries": 0.0,
    # They leave these out.
    "learning_rate": 1e-4,
    "warmup": 3,
}
