"""From version 1 of the format to version 2. It is pure: plain values in, plain values out.

Nothing here may follow today's classes or defaults, since the old files do not.
"""

from itertools import pairwise
from typing import Any

import numpy as np

Plain = dict[str, Any]

# Version 1 stored every option that it had. These are the later ones, with the values it implied.
_LEARNER = {"exploration": None, "reward_range": None, "robust": False}
_TRAINING = _LEARNER | {"model": "summed", "likelihood": "gaussian", "radial": False}
_TRAINING |= {"half_life": None}
_LATER_OPTIONS: dict[str, Plain] = {
    "uniform": {},
    **dict.fromkeys(["lin-ucb", "lin-ts"], _LEARNER),
    **dict.fromkeys(["neural-linear", "bootstrap", "dropout"], _TRAINING),
    **dict.fromkeys(["ponder-thompson", "ponder-greedy"], _TRAINING | {"every_step": 0.0}),
    **dict.fromkeys(["bbb-thompson", "bbb-paper"], _TRAINING | {"flatten": True}),
    **dict.fromkeys(["eps-greedy", "greedy"], _TRAINING | {"flatten": True}),
}
_KINDS = ("weight", "bias")


def upgrade(old: Plain) -> Plain:
    options = old["options"] | _LATER_OPTIONS[old["agent"]]
    if old["own_network"]:
        options["network"] = True
    state = old["state"]
    if old["agent"] == "uniform":
        learned = state["moments"]
    else:
        features = state["learner"]["replay"]["contexts"].shape[1]
        sizes = _layer_sizes(options, features, arms=old["action_space"]["n"])
        learned = {
            "model": _model(state["model"], state["learner"]["errors"], options, sizes),
            "learner": _learner(state["learner"], options),
        }
    kept = {name: state[name] for name in ("rounds", "acting", "learning", "looking_seed")}
    kept |= {"fitted_logs": "", "columns": None}
    new = old | {"options": options, "state": kept | {"learned": learned}}
    del new["own_network"]
    return new | {"added_arms": 0}


def _layer_sizes(options: Plain, features: int, arms: int) -> list[int]:
    if "units" in options:
        return [features, options["units"], options["units"], arms + 1]
    if options.get("action_input"):
        return [features + arms, *options["hidden"], 1]
    return [features, *options.get("hidden", ()), arms]


def _learner(old: Plain, options: Plain) -> Plain:
    replay, errors = old["replay"], old["errors"]
    held, leaves = min(replay["added"], options["memory"]), len(replay["tree"]) // 2
    # The quota of plays was revisit × √(rounds / arms).
    root = old["quota"] / options["revisit"] if options["revisit"] else 0
    return {
        "scaler": old["scaler"],
        "replay": {
            "added": replay["added"],
            "rounds": {
                "contexts": replay["contexts"][:held],
                "arms": replay["arms"][:held],
                "rewards": replay["rewards"][:held],
                "notes": np.column_stack([replay["surprises"], replay["novelties"]])[:held],
            },
            "priorities": replay["tree"][leaves : leaves + held],
        },
        "plays": errors["plays"],
        "moments": old["moments"],
        "bounds": {
            "low": old["moments"]["lowest"],
            "high": old["moments"]["highest"],
            "is_two_valued": False,
            "has_stray": False,
        },
        "unit": old["unit"],
        "timing": {
            "waiting": 0,
            "next_refit": old["next_refit"],
            "updates_due": old["updates_due"],
            "rounds_at_rescale": round(root**2 * len(errors["plays"])),
            "unit_at_refit": old["unit"],
        },
    }


def _model(old: Plain, errors: Plain, options: Plain, sizes: list[int]) -> Plain:
    if "head" in old:
        return old | {part: _model(old[part], errors, options, sizes) for part in ("head", "body")}
    linear = old["linear"]
    return {
        "linear": linear and linear | {"covariance": np.tril(linear["covariance"])},
        "network": _network(old["network"], options, sizes),
        "errors": {
            "plays": errors["plays"].copy(),
            "squares": errors["surprise"].copy(),
            "leverages": errors["novelty"].copy(),
            "leveraged_squares": errors["novel_surprise"].copy(),
        },
        "scale": old["scale"],
    }


def _network(old: Plain, options: Plain, sizes: list[int]) -> Plain | None:
    if not old:
        return None
    if "inner" in old:
        return _network(old["inner"], options, sizes)
    if "members" in old:
        return old | {"members": [_network(member, options, sizes) for member in old["members"]]}
    if "torch_state" in old:
        torch = old["torch_state"]
        adam = {str(position): moments for position, moments in torch["adam"].items()}
        return {"tensors": torch["module"], "anchors": torch["anchors"], "adam": adam}
    return _fused_network(old, options, sizes)


def _fused_network(old: Plain, options: Plain, sizes: list[int]) -> Plain:
    def named(part: str, suffix: str) -> Plain:
        names = (f"{2 * i}.{kind}{suffix}" for i in range(len(sizes) - 1) for kind in _KINDS)
        return dict(zip(names, _split(old[part], sizes), strict=True))

    if "rho" in old:
        tensors, anchors = named("mu", "_mu") | named("rho", "_rho"), []
        if options["prior"] == "anchored":
            tensors |= named("anchor", "_centre")
    else:
        tensors, anchors = named("mu", ""), _split(old["anchor"], sizes)
    adam = [
        {"step": np.array(old["steps"], np.float32), "exp_avg": first, "exp_avg_sq": second}
        for part in ("mu_moments", "rho_moments")
        if part in old and old["steps"]
        for first, second in zip(*(_split(flat, sizes) for flat in old[part]), strict=True)
    ]
    return {"tensors": tensors, "anchors": _by_position(anchors), "adam": _by_position(adam)}


def _split(flat: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
    """Each layer's weights and then its biases, in torch's shapes."""
    tensors = []
    for inputs, outputs in pairwise(sizes):
        layer, flat = np.split(flat, [(inputs + 1) * outputs])
        matrix = layer.reshape(inputs + 1, outputs)
        tensors += [matrix[:-1].T, matrix[-1]]
    return tensors


def _by_position(items: list[Any]) -> Plain:
    return {str(position): item for position, item in enumerate(items)}
