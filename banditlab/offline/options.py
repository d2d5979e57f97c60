"""The options with which a log is read."""

from contextlib import suppress
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from banditlab.data.reading.options import Name, Names, ReadingOptions


def _number_or_name(given: Any) -> Any:
    with suppress(ValueError, ZeroDivisionError):
        return float(Fraction(given)) if isinstance(given, str) else given
    return given


class LogOptions(ReadingOptions):
    action: Name = "action"
    """The column of the actions that were taken."""
    reward: Name = "reward"
    """The column of their rewards."""
    propensity: Annotated[float | str | None, BeforeValidator(_number_or_name)] = None
    """The column of each action's chance, or one number for all. Without it, it is estimated."""
    arms: Names = ()
    """Every arm, if the log may lack some."""
    arm_features: Any = None
    """A table with a row of features for each arm, named in a column called as the action is."""
    success: Names = ()
    """For a reward column of labels: those that count as 1. The others count as 0."""
    cost: bool = False
    """Whether lower is better, so that the reward is minus the column."""
    outcomes: Names = ()
    """Columns of other results, such as a cost. Each is estimated beside the reward."""
    keep: Names = ()
    """Columns to keep in the context, though they seem a unit, the propensity or an outcome."""
    unit: Annotated[Names, BeforeValidator(lambda given: () if given is None else given)] = ()
    """The column of whatever rows share, such as a user or a store; or several that do together."""
    time: Name | None = None
    """The column of when each row happened."""
    available: Name | None = None
    """The column that lists each row's allowed arms."""
    weight: Name | None = None
    """The column of how many rows each stands for."""
    format: Literal["table", "vw", "dsjson"] | None = None
    """vw and dsjson are Vowpal Wabbit's forms. By default, the file's name and start tell."""

    @property
    def roles(self) -> dict[str, str]:
        named = {role: getattr(self, role) for role in ("time", "available", "weight")}
        named |= {"unit" + f" {at}" * bool(at): name for at, name in enumerate(self.unit)}
        return {role: name for role, name in named.items() if name is not None}
