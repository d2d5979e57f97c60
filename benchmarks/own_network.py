"""Small convolutional networks for MNIST. `headline.py mnist` plays them."""

import torch
from torch import nn


def plain(shape, outputs):
    convolutions = nn.Conv2d(1, 16, 5, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()
    dense = nn.Linear(800, 64), nn.ReLU(), nn.Linear(64, outputs)
    return nn.Sequential(*convolutions, nn.Flatten(), *dense)


class Shift(nn.Module):
    """In training, it moves a minibatch by up to two pixels."""

    def forward(self, images):
        return images.roll(torch.randint(-2, 3, (2,)).tolist(), (2, 3)) if self.training else images


def pooled(shape, outputs):
    first = nn.Conv2d(1, 16, 5, 2), nn.BatchNorm2d(16), nn.ReLU()
    second = nn.Conv2d(16, 32, 5, 1, 1), nn.BatchNorm2d(32), nn.ReLU(), nn.AvgPool2d(4, 3)
    return nn.Sequential(Shift(), *first, *second, nn.Flatten(), nn.Linear(288, outputs))


def agent(*spaces, name="bbb-thompson", network="plain", **options):
    from banditlab import make_agent  # late, as `trials` needs

    return make_agent(name, *spaces, network=globals()[network], flatten=False, **options)
