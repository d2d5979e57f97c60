"""The guards by name. The first is the outermost."""

from banditlab.agents.guards.bounds import Bounds
from banditlab.agents.guards.change_detection import ChangeDetection
from banditlab.agents.guards.forced_exploration import ForcedExploration
from banditlab.agents.guards.guard import Guard
from banditlab.agents.guards.level_shift import LevelShift
from banditlab.agents.guards.outliers import Outliers

GUARDS: dict[str, type[Guard]] = {
    "level_shift": LevelShift,
    "change_detection": ChangeDetection,
    "forced_exploration": ForcedExploration,
    "outliers": Outliers,
    "bounds": Bounds,
}
