"""What an agent has learned, as nested values and arrays.

Each part lists in `saved` the attributes that change as it runs; everything else follows from the
options. Those names are part of the file format, so renaming one needs a migration.
"""

from typing import Any

import numpy as np


def state_of(part: Any) -> Any:
    if hasattr(part, "saved"):
        return {name.lstrip("_"): state_of(getattr(part, name)) for name in part.saved}
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    return list(map(state_of, part)) if isinstance(part, list) else part


def restored(part: Any, state: Any) -> Any:
    """`part`, as it was when `state` was taken from one built with the same options.

    Compiled code does not check bounds, so an array that does not fit is refused here.
    """
    if hasattr(part, "saved"):
        if hasattr(part, "make_room"):
            part.make_room(state)
        for name in part.saved:
            setattr(part, name, restored(getattr(part, name), state[name.lstrip("_")]))
        return part
    if isinstance(part, np.random.Generator):
        part.bit_generator.state = state
        return part
    if isinstance(part, list):
        return [restored(*pair) for pair in zip(part, state, strict=True)]
    if isinstance(part, np.ndarray) and (part.shape, part.dtype) != (state.shape, state.dtype):
        raise ValueError(f"an array has shape {state.shape}, where {part.shape} is needed")
    return state
