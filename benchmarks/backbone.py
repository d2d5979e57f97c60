"""Routing prompts between two language models, by hashed words and by a pretrained encoder.

It needs `pip install sentence-transformers`, and routing/routellm.csv.gz under BANDITLAB_DATA.
A right answer pays 1, and the strong model costs 0.15.
"""

import os
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from gymnasium import spaces
from recording import OUT, publish, resumed

import banditlab

ROWS, SEEDS, PRICES = 5000, range(100, 110), np.array([0, 0.15])
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@joblib.Memory(OUT, verbose=0).cache
def sentence_vectors(prompts: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Worked out once for all the runs. For one run, `backbone=encoder.encode` does the same."""
    from sentence_transformers import SentenceTransformer

    return dict(zip(prompts, SentenceTransformer(ENCODER).encode(list(prompts)), strict=True))


def sample() -> pd.DataFrame:
    table = pd.read_csv(Path(os.environ["BANDITLAB_DATA"], "routing/routellm.csv.gz"))
    return table.sample(ROWS, random_state=0)


def earned(name: str, reads: str, seed: int) -> float:
    table, arms = sample(), spaces.Discrete(2)
    rewards, contexts = table[["mixtral", "gpt4"]].to_numpy() - PRICES, table["prompt"].tolist()
    if reads == "Hashed words":
        env = banditlab.TableEnv(table.drop(columns="task"), rewards=["mixtral", "gpt4"])
        agent = banditlab.make_agent(name, env.observation_space, arms, seed=seed)
        contexts = env.encoder.transform(table)
    else:
        vectors = sentence_vectors(tuple(contexts))
        agent = banditlab.make_agent(
            name, spaces.Text(10**5), arms, seed=seed, backbone=lambda x: vectors.get(x, [0] * 384)
        )
    total = 0.0
    for row in np.random.default_rng(seed).permutation(ROWS):
        agent.update(contexts[row], action := agent.act(contexts[row]), rewards[row, action])
        total += rewards[row, action]
    return total / ROWS


if __name__ == "__main__":
    sentence_vectors(tuple(sample()["prompt"]))
    names, ways = ["auto", "bbb-thompson", "thompson"], ["Hashed words", "all-MiniLM-L6-v2"]
    found = resumed(earned, [(x, y, seed) for x in names for y in ways for seed in SEEDS])
    cells = [f"{x.mean():.3f} ({x.min():.3f})" for x in np.reshape(found, (-1, len(SEEDS)))]
    publish(
        "backbone.py", pd.DataFrame(np.reshape(cells, (-1, 2)), [f"`{x}`" for x in names], ways)
    )
