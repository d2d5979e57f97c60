"""An agent beside a log: its contexts for the log's rows, and its arms among the log's."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.errors import UsageError
from banditlab.offline.log import Log

_CHUNK_ROWS = 4096


def chunks(rows: np.ndarray, encoder: Any) -> Iterator[np.ndarray]:
    """With lasting arms, a row is as much work as it has arms."""
    size = _CHUNK_ROWS // len(getattr(encoder, "lasting", [None]))
    return (rows[start : start + size] for start in range(0, len(rows), size))


class Pairing:
    """An agent that knows a table is matched by names, and any other by position."""

    def __init__(self, agent: Any, log: Log) -> None:
        self.agent, self.log = agent, log
        self.encoder = getattr(agent, "encoder", None) or log.encoder
        self.arm_names: list[str] = getattr(agent, "arm_names", None) or log.arm_names
        if getattr(self.encoder, "lasting", True) is None:
            raise UsageError("this agent judges arms by features, so the log needs arm_features")
        if isinstance(agent, Agent):
            inputs, encoder = access.inputs_of(agent), self.encoder
            sides = [encoder.context, encoder.arms] if hasattr(encoder, "arms") else [encoder]
            has = inputs.features, inputs.arms
            needs = sum(len(side.feature_names) for side in sides), len(self.arm_names)
            if has != needs:
                raise UsageError(
                    f"the agent has {has[0]} features and {has[1]} arms, and the log "
                    f"{needs[0]} and {needs[1]}. An agent from fit is matched by name instead"
                )

    def __len__(self) -> int:
        return len(self.log)

    def contexts(self, rows: np.ndarray) -> Any:
        if self.encoder == self.log.encoder:
            return self.log._contexts(rows)
        return self.encoder.transform(self.log._columns.iloc[rows])

    def means(self, rows: np.ndarray) -> np.ndarray:
        """Rows × the agent's arms."""
        if isinstance(self.agent, Agent):
            return self._by_chunks(lambda contexts: access.means(self.agent, contexts), rows)
        if not hasattr(self.agent, "predict"):
            raise UsageError(f"a {type(self.agent).__name__} has no predict() method")
        return self._by_chunks(lambda contexts: self.agent.predict(contexts)[0], rows)

    def probabilities(self, rows: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """Rows × the agent's arms: how it would play them, learning nothing more."""
        found = self._by_chunks(lambda contexts: self._probabilities(contexts, mask), rows)
        if mask is None or mask.all():
            return found
        kept = (found + 1e-300) * mask  # a plug-in is not asked to heed it
        return kept / kept.sum(axis=1, keepdims=True)

    def _probabilities(self, contexts: np.ndarray, mask: np.ndarray | None) -> Any:
        agent = self.agent
        if isinstance(agent, Agent):
            return access.probabilities(agent, contexts, mask)
        if hasattr(agent, "probabilities"):
            return [agent.probabilities(context) for context in contexts]
        # One draw for a row has the same mean as its distribution.
        actions = np.array([agent.act(context) for context in contexts])
        return actions[:, None] == np.arange(len(self.arm_names))

    def _by_chunks(self, function: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), len(self.arm_names)))
        for at in chunks(np.arange(len(rows)), self.encoder):
            found[at] = function(self.contexts(rows[at]))
        return found
