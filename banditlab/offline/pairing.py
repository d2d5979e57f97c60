"""An agent beside a log: its contexts for the log's rows, and its arms among the log's."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.errors import UsageError
from banditlab.offline.logged import Logged

_CHUNK_ROWS, _USUAL_CANDIDATES = 4096, 16


def chunks(rows: np.ndarray, encoder: Any) -> Iterator[np.ndarray]:
    """With lasting arms, a row is as much work as it has arms."""
    lasting = getattr(encoder, "lasting", [None])
    size = _CHUNK_ROWS // (_USUAL_CANDIDATES if lasting is None else len(lasting))
    return (rows[start : start + size] for start in range(0, len(rows), size))


class Pairing:
    """An agent that knows a table is matched by names, and any other by position."""

    def __init__(self, agent: Any, log: Logged) -> None:
        self.agent, self.log = agent, log
        self.encoder = getattr(agent, "encoder", None) or log.encoder
        self.arm_names: list[str] = getattr(agent, "arm_names", None) or log.arm_names
        if getattr(self.encoder, "lasting", True) is None and not log.candidates_change:
            raise UsageError("this agent judges arms by features, so the log needs arm_features")
        if isinstance(agent, Agent):
            inputs, encoder = access.inputs_of(agent), self.encoder
            sides = [encoder.context, encoder.arms] if hasattr(encoder, "arms") else [encoder]
            width = flatdim(agent.observation_space) if inputs.backbone else inputs.features
            has = width, inputs.arms
            needs = sum(len(side.feature_names) for side in sides), len(self.arm_names)
            if has != needs:
                raise UsageError(
                    f"the agent has {has[0]} features and {has[1]} arms, and the log "
                    f"{needs[0]} and {needs[1]}. An agent from fit is matched by name instead"
                )

    def __len__(self) -> int:
        return len(self.log)

    def contexts(self, rows: np.ndarray) -> Any:
        return self.log.contexts(rows, self.encoder)

    def rounds(self, rows: np.ndarray, arms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What a built-in agent learns from: of candidates, only the chosen one's features."""
        inputs = access.inputs_of(self.agent)
        features = np.empty((len(rows), inputs.features), np.float32)
        for at in chunks(np.arange(len(rows)), self.encoder):
            contexts = self.contexts(rows[at])
            if inputs.crossing:
                chosen = zip(contexts, arms[at], strict=True)
                contexts = [np.append(x["context"], x["arms"][arm]) for x, arm in chosen]
            features[at] = inputs.contexts(contexts) if inputs.backbone else contexts
        return features, (0 * arms if inputs.crossing else arms).astype(np.int64)

    def means(self, rows: np.ndarray) -> np.ndarray:
        """Rows × the agent's arms, with 0 after a row's last candidate."""
        agent = self.agent
        if not hasattr(agent, "predict"):
            raise UsageError(f"a {type(agent).__name__} has no predict() method")
        if isinstance(agent, Agent):
            found = self._by_chunks(lambda at: access.means(agent, self.contexts(at)), rows)
        else:
            found = self._by_chunks(lambda at: agent.predict(self.contexts(at))[0], rows)
        return np.where(self.log.allowed[rows], found, 0.0) if self.log.candidates_change else found

    def probabilities(self, rows: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Rows × the agent's arms: how it would play them, learning nothing more.

        Args:
            masks: All the log's rows × the agent's arms.
        """
        return self._by_chunks(lambda at: self._probabilities(self.contexts(at), masks[at]), rows)

    def _probabilities(self, contexts: Any, masks: np.ndarray) -> np.ndarray:
        agent = self.agent
        if isinstance(agent, Agent):
            return access.probabilities(agent, contexts, masks)
        if hasattr(agent, "probabilities"):
            found = np.array([_padded(agent.probabilities(x), masks.shape[1]) for x in contexts])
        else:  # one draw for a row has the same mean as its distribution
            found = np.array([[agent.act(x)] for x in contexts]) == np.arange(masks.shape[1])
        if masks.all():
            return found
        kept = (found + 1e-300) * masks  # a plug-in is not asked to heed them
        return kept / kept.sum(axis=1, keepdims=True)

    def _by_chunks(self, function: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
        found = np.empty((len(rows), len(self.arm_names)))
        for at in chunks(np.arange(len(rows)), self.encoder):
            found[at] = function(rows[at])
        return found


def _padded(values: Any, length: int) -> np.ndarray:
    return np.pad(values, (0, max(length - len(values), 0)))
