"""At evaluation, PonderNet's time follows the mean number of steps and not the limit."""

import time
import timeit
from functools import partial

import torch

from banditlab.nn import FixedDepth, PonderNet, RNNStep


def milliseconds(model: torch.nn.Module, inputs: torch.Tensor) -> float:
    return 1000 * min(timeit.repeat(partial(model, inputs), timer=time.process_time, number=1))


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    step, inputs = RNNStep(64, 256, 2), torch.randn(4096, 64)
    step.head.weight[-1] = 0
    one_step = milliseconds(FixedDepth(step, 10), inputs) / 10
    for chance in (0.5, 0.25, 0.1):
        step.head.bias[-1] = torch.tensor(chance).logit()
        for limit in (20, 1000):
            model = PonderNet(step, limit)
            steps, cost = model(inputs).steps.float().mean(), milliseconds(model, inputs) / one_step
            print(f"limit {limit}: {steps:.1f} steps on average cost {cost:.1f} fixed ones")
