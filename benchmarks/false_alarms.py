"""Changes that `auto` notices on a folder of tables, which are shuffled so that nothing changes."""

import sys
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete
from tables import tables_in
from trials import as_bandit

import banditlab

SEEDS, ROUNDS = range(100, 103), 5000


def alarms(path: Path, seed: int) -> int:
    contexts, rewards = as_bandit(str(path), seed, ROUNDS)
    spaces = Box(-np.inf, np.inf, contexts.shape[1:]), Discrete(rewards.shape[1])
    agent = banditlab.make_agent("auto", *spaces, seed=seed)
    for context, paid in zip(contexts, rewards, strict=True):
        agent.update(context, action := agent.act(context), paid[action])
    return len(agent.changes())


if __name__ == "__main__":
    for path in tables_in(Path(sys.argv[1])):
        print(path.name, [alarms(path, seed) for seed in SEEDS], flush=True)
