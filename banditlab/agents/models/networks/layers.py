"""Dense layers in one flat vector, as the kernels read them."""

from itertools import pairwise

import numpy as np

from banditlab.agents.state import require_array


class Layers:
    """Each layer is inputs × outputs weights, with its biases as one more row."""

    def __init__(self, sizes: list[int]) -> None:
        self.sizes = np.array(sizes)
        self.spans: list[tuple[slice, int]] = []
        """Where each layer lies, and its number of inputs."""
        self.length = 0
        for inputs, outputs in pairwise(sizes):
            start, self.length = self.length, self.length + (inputs + 1) * outputs
            self.spans.append((slice(start, self.length), inputs))

    def matrices(self, flat: np.ndarray) -> list[np.ndarray]:
        return [flat[span].reshape(inputs + 1, -1) for span, inputs in self.spans]

    def starting_weights(self, rng: np.random.Generator, bound: float, last: float) -> np.ndarray:
        """Uniform within ±`bound` / √inputs, and `last` times that in the last layer."""
        flat = np.empty(self.length)
        for span, inputs in self.spans:
            flat[span] = rng.uniform(-bound, bound, span.stop - span.start) / np.sqrt(inputs)
        flat[self.spans[-1][0]] *= last
        return flat.astype(np.float32)

    def tensors(self, flat: np.ndarray, suffix: str = "") -> dict[str, np.ndarray]:
        """Views of `flat`, named and shaped as in a torch `Sequential` with activations between."""
        views = {}
        for index, matrix in enumerate(self.matrices(flat)):
            views[f"{2 * index}.weight{suffix}"] = matrix[:-1].T
            views[f"{2 * index}.bias{suffix}"] = matrix[-1]
        return views

    def moments_in(self, tensors: dict[str, np.ndarray]) -> np.ndarray:
        """The flat means and variances of a network's weights. Point weights have no variance."""
        mu, variance = found = np.zeros((2, self.length), np.float32)
        copy_into(self.tensors(mu, "" if "0.weight" in tensors else "_mu"), tensors)
        if "0.weight_variance" in tensors:
            copy_into(self.tensors(variance, "_variance"), tensors)
        return found


def copy_into(views: dict[str, np.ndarray], saved: dict[str, np.ndarray]) -> None:
    for name, view in views.items():
        require_array(saved[name], view.shape, view.dtype)
        view[...] = saved[name]
