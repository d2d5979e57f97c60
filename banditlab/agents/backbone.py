"""A user's frozen module or function, which turns each observation into features once."""

import copy
import hashlib
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from banditlab.agents.flattening import AsGiven, flatten, numbers
from banditlab.agents.inputs import Inputs
from banditlab.agents.memory import chunks
from banditlab.errors import UsageError
from banditlab.threads import one_thread

_NUMBERS_CACHED, _BATCH = 2**21, 64


class Backbone:
    """A module is given batches, and a function one observation at a time."""

    def __init__(self, given: Callable[..., Any], space: spaces.Space) -> None:
        self.space, self.function, self.runner = space, given, None
        self.as_given: AsGiven | None = None
        with suppress(UsageError):  # a function may read text, or anything else
            self.as_given = AsGiven(space)
        if hasattr(given, "named_parameters"):
            from banditlab.agents.models.networks.runner import Runner  # late, as it loads torch

            frozen: Any = copy.deepcopy(given)
            wanted = "backbone must map a batch of observations to their features"
            self.runner = Runner(frozen.requires_grad_(False).eval(), AsGiven(space), wanted)
        if self.as_given:
            example = self.as_given.example
        else:
            (sampler := copy.deepcopy(space)).seed(0)
            example = sampler.sample()
        self.probe = self._run([example])[0]
        """Its features for a fixed observation, by which another backbone can be told from it."""
        self._cache: dict[bytes, np.ndarray] = {}

    def features(self, observations: Iterable[Any], name: str) -> np.ndarray:
        """Flat rows. Those of recent observations are kept, since `update` follows `act`."""
        checked = [self._checked(x, name.format(at)) for at, x in enumerate(observations)]
        keys = [hashlib.blake2b(pickle.dumps(x)).digest() for x in checked]
        found = {key: self._cache.get(key) for key in keys}
        new = list({x: y for x, y in zip(keys, checked, strict=True) if found[x] is None}.items())
        for rows in chunks(len(new), _BATCH):
            own_keys, own = zip(*new[rows], strict=True)
            for key, features in zip(own_keys, self._run(own), strict=True):
                row = numbers(features, self.probe.shape, "the backbone's features")
                if len(self._cache) * row.size > _NUMBERS_CACHED or len(self._cache) > 10_000:
                    self._cache = {}
                found[key] = self._cache[key] = row
        return np.array([found[key] for key in keys], np.float32).reshape(-1, self.probe.size)

    def require_same(self, probe: np.ndarray) -> None:
        own = self.probe.ravel()
        if own.shape != probe.shape or np.abs(own - probe).max() > 0.02 * np.abs(probe).max():
            raise UsageError("this backbone gives other features than the saved agent's did")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def _checked(self, observation: Any, name: str) -> Any:
        if self.as_given:
            return self.as_given.checked(flatten(self.as_given.space, observation, name))
        if isinstance(self.space, spaces.Text) and not isinstance(observation, str):
            raise UsageError(f"{name} must be text, not {observation!r}")
        return observation

    @one_thread()
    def _run(self, checked: Any) -> list[np.ndarray]:
        if self.runner:
            return list(self.runner.evaluated(np.array(checked)))
        if as_given := self.as_given:
            checked = [as_given.unflatten(row[None], lambda x: x[0]) for row in checked]
        return [_as_array(self.function(x)) for x in checked]


class BackboneInputs(Inputs):
    """A row is an observation's features."""

    def __init__(
        self, space: spaces.Space, action_space: spaces.Space, given: Any, is_flat: bool
    ) -> None:
        self.backbone = Backbone(given, space)
        features = spaces.Box(-np.inf, np.inf, self.backbone.probe.shape)
        super().__init__(features, action_space, is_flat)

    def context(self, context: Any) -> Any:
        if hasattr(context, "iloc"):
            return self.contexts(context.to_frame().T)[0]
        return self.backbone.features([context], "context")[0]

    def contexts(self, contexts: Iterable[Any]) -> Any:
        if isinstance(contexts, str):
            raise UsageError("contexts must be a list of observations, not one")
        if hasattr(contexts, "iloc") and hasattr(contexts, "columns"):
            contexts = self.columns.in_order(contexts).to_numpy()
        return self.backbone.features(contexts, "context {} of the batch")


def _as_array(features: Any) -> np.ndarray:
    features = features.detach().float().cpu() if hasattr(features, "detach") else features
    try:
        return np.atleast_1d(np.asarray(features, np.float32))
    except (TypeError, ValueError):
        raise UsageError(f"backbone must give an array of numbers, not {features!r:.80}") from None
