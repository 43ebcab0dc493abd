from torch import nn


def make_net(inputs, outputs):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(inputs, 4), nn.ReLU(), nn.Dropout(), nn.Linear(4, outputs)
    )
