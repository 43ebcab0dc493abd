"""A small CNN overfits 2,000 Fashion-MNIST images, and a study cures it.

Fashion-MNIST is by Xiao, Rasul and Vollgraf, of Zalando Research. This takes some minutes:

    sudo apt install dataset-fashion-mnist
    python examples/fashion_mnist.py [FOLDER_OF_THE_IDX_FILES]
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

import snugfit

DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"
IMAGES = 2_000


class Shift(nn.Module):
    """Augmentation as a layer, so that its strength is a keyword of the factory."""

    def __init__(self, pixels):
        super().__init__()
        self.pixels = pixels

    def forward(self, images):
        if not self.training or not self.pixels:
            return images
        moves = torch.randint(-self.pixels, self.pixels + 1, (len(images), 2)).tolist()
        return torch.stack([one.roll(by, (1, 2)) for one, by in zip(images, moves, strict=True)])


def make_net(shift=0):
    return nn.Sequential(
        Shift(shift),
        nn.Conv2d(1, 16, 3),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(800, 128),
        nn.ReLU(),
        nn.Dropout(),
        nn.Linear(128, 10),
    )


def read(folder, part, count=None):
    def values(name, header_bytes):
        packed = (Path(folder) / f"{part}-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header_bytes)

    images = values("images-idx3", 16).reshape(-1, 1, 28, 28)[:count]
    return images.astype(np.float32) / 64 - 1, values("labels-idx1", 8)[:count]


def main(folder=DEBIAN_FOLDER):
    data = {"data": read(folder, "train", IMAGES), "test": read(folder, "t10k"), "model": make_net}
    study = snugfit.fit(**data, out="fashion-study")
    print(f"Baseline: {study.record.verdict}. {study.record.diagnosis.reason}\n")
    print(f"{'run':<72}{'training':>9}{'validation':>12}{'accuracy':>10}")
    for run in study.record.runs:
        print(
            f"{run.name:<72}{run.train_loss:>9.3f}{run.validation_loss:>12.3f}{run.metric:>10.1%}"
        )

    # A second question, on the same validation rows: does augmentation add to that choice?
    shifted = snugfit.fit(**data, base=study.record.chosen.recipe, vary={"model.shift": [0, 1]})

    # The choices are fixed, so the network as it was written may now meet the test images too.
    given = snugfit.fit(**data, base=study.record.base, vary={"dropout": [0.5]})
    for name, each in {"As given": given, "The study": study, "Then, with shifts": shifted}.items():
        result = each.test()
        interval = "{low:.3f} to {high:.3f}".format(**result["interval"])
        print(
            f"{name}: test log loss {result['loss']:.3f} ({interval}), "
            f"accuracy {result['metrics']['accuracy']:.1%}"
        )
    print("The report is fashion-study/report.html, and study.model.module is the trained CNN.")


if __name__ == "__main__":
    main(*sys.argv[1:])
