"""One Bayes-by-Backprop update (119-100-100-1, batch 64, Adam) against bayesian-torch's.

Ours has the mixture prior. The peer has only a Gaussian one, which is cheaper.
"""

import timeit
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from bayesian_torch.layers import LinearReparameterization
from threadpoolctl import threadpool_limits

from banditlab.agents.bbb import PaperOptions
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.agents.models.networks.config import NetworkConfig
from banditlab.agents.models.networks.network import Batch, Objective
from banditlab.envs.mushroom import MushroomEnv

SIZES, ROWS, ROUNDS = [119, 100, 100, 1], 64, 4096


def fused_update(inputs: np.ndarray, targets: np.ndarray) -> Callable[[], object]:
    rng = np.random.default_rng(0)
    posterior = PaperOptions(half_life=None).posterior
    network = NetworkConfig(hidden=SIZES[1:-1], posterior=posterior).build(SIZES[0], SIZES[-1], rng)
    shares = np.full(ROWS, 1 / ROWS, np.float32)
    batch = Batch(inputs, np.zeros(ROWS, np.int64), targets, shares, np.arange(ROWS))
    return lambda: network.train(batch, Objective(Likelihood(), variance=0.01, rounds=ROUNDS), rng)


def peer_update(inputs: np.ndarray, targets: np.ndarray) -> Callable[[], object]:
    layers = torch.nn.ModuleList(LinearReparameterization(*pair) for pair in pairwise(SIZES))
    optimiser = torch.optim.Adam(layers.parameters())
    x, y = torch.tensor(inputs), torch.tensor(targets, dtype=torch.float32)

    def update() -> None:
        units, kl = x, 0
        for index, layer in enumerate(layers):
            units, layer_kl = layer(units.relu() if index else units)
            kl = kl + layer_kl
        optimiser.zero_grad()
        ((units[:, 0] - y).square().mean() + kl / ROUNDS).backward()
        optimiser.step()

    return update


def main() -> None:
    rng = np.random.default_rng(0)
    mushrooms = np.hstack([MushroomEnv().features[:ROWS], np.eye(2)[rng.integers(2, size=ROWS)]])
    for name, rows in {"Mushroom": mushrooms, "dense": rng.normal(size=(ROWS, SIZES[0]))}.items():
        data = rows.astype(np.float32), rng.normal(size=ROWS)
        updates = [fused_update(*data), peer_update(*data)]
        updates[0]()  # compiles
        with threadpool_limits(1):
            # In turns, so that a busy moment slows both alike.
            times = np.array([[timeit.timeit(u, number=100) for u in updates] for _ in range(15)])
        ours, peer = np.median(times, axis=0) * 1e4
        ratio = np.median(times[:, 1] / times[:, 0])
        print(f"{name} rows: fused {ours:.0f} µs, bayesian-torch {peer:.0f} µs, ratio {ratio:.1f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
