"""From version 2 of the format to version 3. It is pure: plain values in, plain values out.

Nothing here may follow today's classes or defaults, since the old files do not.
"""

from typing import Any

import numpy as np

Plain = dict[str, Any]

_RENAMED = {"revisit": "forced_exploration", "doubt": "noise_pseudocount"}


def upgrade(old: Plain) -> Plain:
    options = {_RENAMED.get(name, name): value for name, value in old["options"].items()}
    state = dict(old["state"])
    learned = state.pop("learned")
    if old["agent"] == "uniform":
        learner = {"rewards": _rewards(learned)}
    else:
        change = ["change_detection"] if old["agent"] == "bbb-thompson" else []
        options["guards"] = ["level_shift", *change, "forced_exploration", "outliers", "bounds"]
        model = _model(learned["model"], learned["learner"])
        learner = _pipeline(learned["learner"], model, options)
    state |= {"learner": learner, "columns": state["columns"] or [], "arm_columns": []}
    state["is_seeded"] = True
    return old | {"options": options, "state": state}


def _pipeline(old: Plain, model: Plain, options: Plain) -> Plain:
    added, rounds, bounds = old["replay"]["added"], old["replay"]["rounds"], old["bounds"]
    low, high = options["reward_range"] or (bounds["low"], bounds["high"])
    has_middle = bool(added and low < high and not bounds["is_two_valued"])
    known = {"low": low, "high": high, "has_middle": has_middle, "scale": old["unit"]}
    outliers = {"low": low, "high": high, "has_outlier": bounds["has_stray"], "until_review": 0}
    guards = {"forced_exploration": {}, "outliers": outliers, "bounds": {}}
    scaler, timing = {"directions": []} | old["scaler"], old["timing"]
    scaler.pop("crossing", None)
    return {
        "memory": {name: rounds[name] for name in ("contexts", "arms", "rewards")}
        | {"added": added, "weights": np.ones(len(rounds["arms"]))},
        "guards": list(map(guards.get, options["guards"])) if options["robust"] else [{}],
        "fitter": {
            "scaler": scaler,
            "rewards": _rewards(old["moments"]) | known,
            "model": model,
            "until_refit": timing["next_refit"] - added + timing["waiting"],
            "scale_at_refit": timing["unit_at_refit"],
        },
        "waiting": timing["waiting"],
    }


def _rewards(old: Plain) -> Plain:
    moments = np.array([old["counts"], old["means"], old["squares"]])
    plays, means, squares = moments[:, moments[0] > 0]
    has_varied = old["lowest"] < old["highest"]
    return {
        "moments": moments,
        "low": old["lowest"],
        "high": old["highest"],
        "has_middle": has_varied,
        "mean": float(means.mean()) if len(means) else 0.0,
        "scale": float(np.sqrt((squares / plays).mean() + means.var())) if has_varied else 0.0,
    }


def _model(old: Plain, learner: Plain) -> Plain:
    notes = learner["replay"]["rounds"]["notes"]
    if "layer" in old:
        return _shallow(old, notes)
    if "gate" in old:
        deep = old["deep"]
        return {
            "wide": _shallow(old["wide"], notes),
            "gate": old["gate"],
            "trainer": _trainer(old["network"], learner, 1.0),
            "hidden": deep and {"mu": deep["mu"], "variance": deep["variance"]},
            "deep": deep and _layer(deep["layer"], notes[:, 3:5]),
        }
    if "head" in old:  # version 4 keeps only its network
        return _model(old["body"], learner)
    scale, totals = old["scale"], ("plays", "squares", "leverages", "leveraged_squares")
    return {
        "linear": old["linear"] and _regression(old["linear"]),
        "trainer": old["network"] and _trainer(old["network"], learner, scale["unit"]),
        "location": scale["origin"],
        "scale": scale["unit"],
        "totals": np.array([old["errors"][name] for name in totals]),
        "noise": scale["novel_noise"],
        "errors": notes.copy(),
    }


def _shallow(old: Plain, notes: np.ndarray) -> Plain:
    frame = old["frame"]
    likelihood = {"location": frame["origin"], "scale": frame["unit"], "offset": frame["offset"]}
    return {
        "rounds_at_refit": old["rounds_at_refit"],
        "likelihood": likelihood | {"name": old["likelihood"]},
        "inputs": old["inputs"],
        "layer": _layer(old["layer"], notes[:, 1:3]),
    }


def _layer(old: Plain, sites: np.ndarray) -> Plain:
    return {
        "regression": _regression(old["regression"]),
        "prior_variances": old["amplitudes"],
        "intercept": old["intercept"],
        "noise": old["noise"],
        "sites": sites.copy(),
    }


def _regression(old: Plain) -> Plain:
    covariances = [np.tril(lower) + np.tril(lower, -1).T for lower in old["covariance"]]
    return {"weights": old["weights"], "covariances": covariances}


def _trainer(network: Plain, learner: Plain, unit: float) -> Plain:
    priorities, due = learner["replay"]["priorities"] / unit, learner["timing"]["updates_due"]
    return {"network": network, "updates_due": due, "priorities": priorities}
