"""The policies by name, for `compose` and for the option `exploration`."""

from banditlab.agents.policies.epsilon_greedy import EpsilonGreedy
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.square_cb import SquareCB
from banditlab.agents.policies.thompson import Thompson
from banditlab.agents.policies.upper_bound import UpperBound

POLICIES: dict[str, type[Policy]] = {
    "thompson": Thompson,
    "ucb": UpperBound,
    "eps-greedy": EpsilonGreedy,
    "square-cb": SquareCB,
}
