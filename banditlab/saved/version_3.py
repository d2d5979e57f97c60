"""From version 3 of the format to version 4. It is pure: plain values in, plain values out.

Nothing here may follow today's classes or defaults, since the old files do not.
"""

import math
from itertools import product
from typing import Any

import numpy as np

Plain = dict[str, Any]

_GUARDS = ("level_shift", "change_detection", "forced_exploration", "outliers", "bounds")
_SIGMA_BY_CURVATURE = ("auto", "bbb-thompson", "ponder-thompson")
_SIGMA_BY_GRADIENT = "prior prior_pi prior_sigma1 prior_sigma2 init_sigma rho_learning_rate"


def upgrade(old: Plain) -> Plain:
    old = old | {"state": old["state"] | {"backbone_probe": None, "budget": None}}
    learner = old["state"]["learner"]
    if "fitter" not in learner:
        return old
    new = _experience(learner, old["agent"], old["options"])
    return old | {
        "options": _options(old["agent"], old["options"]) | _flattening(old),
        "state": old["state"] | {"learner": new},
    }


def _flattening(old: Plain) -> Plain:
    """Only an array was ever given in its own shape."""
    is_array = old["observation_space"]["type"] in ("Box", "MultiBinary")
    return {"flatten": True} if "flatten" in old["options"] and not is_array else {}


def _options(agent: str, old: Plain) -> Plain:
    gone = ["robust", *["model"] * (agent != "composed")]
    guards = ["change_detection" if x == "level_shift" else x for x in _guards_on(old)]
    new: Plain = {"guards": list(dict.fromkeys(guards))}
    new["retries"] = float(old["robust"] and old["forced_exploration"] > 0 and agent != "bbb-plain")
    if agent in _SIGMA_BY_CURVATURE:
        gone += _SIGMA_BY_GRADIENT.split()
        new |= {"drawn": "all", "anchor": old["anchor"] or 0.3}  # only this prior is left
    if agent == "auto":
        new["members"] = [x for x in old["members"] if x != "linear"]
    return {name: value for name, value in old.items() if name not in gone} | new


def _guards_on(options: Plain) -> list[str]:
    return [
        x
        for x in _GUARDS
        if x in options["guards"] and (options["robust"] or x == "forced_exploration")
    ]


def _experience(old: Plain, agent: str, options: Plain) -> Plain:
    guards = {x: y or {} for x, y in zip(_guards_on(options), old["guards"], strict=True)}
    fitter, detection = old["fitter"], guards.get("change_detection", {})
    plays = fitter["rewards"]["moments"][0]
    starts = detection.get("starts", np.zeros(len(plays), np.int64))
    changes = detection.get("found", np.zeros((0, 4), np.int64))
    if shifted_at := guards.get("level_shift", {}).get("start"):
        starts, changes = (
            starts.clip(shifted_at),
            np.vstack([changes, [shifted_at, shifted_at, -1, -1]]),
        )
    model = fitter["model"]
    known = {
        "memory": old["memory"],
        "units": None,
        "starts": starts,
        "changes": changes,
        "weights": _weights(model),
    }
    follows_paper = agent == "bbb-paper" or options.get("protocol") == "paper"
    if options.get("network") or options.get("model") == ("gated" if follows_paper else "summed"):
        return known | {"fitted": None}  # that model is gone, so today's is fitted to the rounds
    learner = fitter | {
        "starts": starts,
        "units": None,
        "extremes": None,
        "until_review": 0,
        "errors": None,
    }
    learner["model"] = model and _model(model, plays, options)
    fitted = {"learners": [learner], "detector": None, "judge": None, "alarms": changes}
    return known | {
        "fitted": fitted | {"adopted": len(changes), "waiting": old["waiting"], "layout": 1}
    }


def _weights(model: Plain | None) -> Plain | None:
    holder: Plain = model or {}
    holder = holder.get("body") or holder.get("network") or holder
    if not (trainer := holder.get("trainer")):
        return None
    if "members" not in (network := trainer["network"]):
        return network["tensors"]
    members = enumerate(member["tensors"] for member in network["members"])
    return {f"{index}/{name}": x for index, tensors in members for name, x in tensors.items()}


def _model(old: Plain, plays: np.ndarray, options: Plain) -> Plain:
    if "totals" in old:
        if "drawn" not in options:
            return old
        network = old["trainer"]["network"]
        network = network | {"tensors": network["tensors"] | {"noise": np.ones((), np.float32)}}
        return old | {"trainer": old["trainer"] | {"network": network}}
    gated = old.get("network", old)
    wide, gate = gated.get("wide", gated), gated.get("gate")
    members = [{"inputs": wide["inputs"], "layer": wide["layer"], "coverage": None}]
    if "trainer" in gated:
        members.append(_deep_path(gated, is_bayesian="prior" in options))
    if others := [x for x in old.get("members", []) if "layer" not in x]:
        members += others
        gate = _one_gate(gate, old["gate"], ["layer" not in x for x in old["members"]])
    found = {"members": members, "gate": gate, "likelihood": wide["likelihood"], "plays": plays}
    return found | {"is_fitted": wide["rounds_at_refit"] > 0}


def _deep_path(old: Plain, is_bayesian: bool) -> Plain:
    """A Bayesian network starts from its old means, and its σ is set when it next trains."""
    path = {"trainer": old["trainer"] | {"network": None} if is_bayesian else old["trainer"]}
    path["usual_variance"] = math.inf  # so that nothing is added before the next refit
    if not old["deep"]:
        return path
    mu = np.pad(old["hidden"]["mu"], (0, old["deep"]["regression"]["weights"].size))
    return path | {"weights": {"mu": mu, "variance": np.zeros_like(mu)}, "layer": old["deep"]}


def _one_gate(inner: Plain, outer: Plain, is_kept: list[bool]) -> Plain:
    """`inner` weighed the two paths, and `outer` their blend against the other members."""
    steps = 10 if len(is_kept) == 1 else 5
    rows = dict(zip(_grid(len(is_kept), steps), outer["losses"], strict=True))
    by_paths, losses = inner["losses"] - inner["losses"].min(), []
    for deep, *others in _grid(1 + sum(is_kept), 5):
        both, shares = 5 - sum(others), np.zeros(len(is_kept), int)
        shares[is_kept] = np.multiply(others, steps // 5)
        own = np.interp(10 * deep / (both or 1), range(11), by_paths) * (both / 5) ** 2
        losses.append(rows[tuple(shares.tolist())] + own)
    return outer | {"losses": np.array(losses)}


def _grid(others: int, steps: int) -> list[tuple[int, ...]]:
    """The shares of all but the first predictor, in steps, for each of a gate's losses."""
    return [x for x in product(range(steps + 1), repeat=others) if sum(x) <= steps]
