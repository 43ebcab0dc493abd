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


def make_net():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(),  # The study sets the rates; its baseline has them at 0.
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
    torch.set_num_threads(1)
    train, test = read(folder, "train", IMAGES), read(folder, "t10k")

    study = snugfit.fit(train, model=make_net, test=test, out="fashion-study")
    summary = study.summary()
    print(f"Baseline: {summary['verdict']}. {summary['diagnosis']['reason']}\n")
    print(f"{'run':<48}{'training':>9}{'validation':>12}{'accuracy':>10}")
    for run in summary["runs"]:
        losses = f"{run['train_loss']:>9.3f}{run['validation_loss']:>12.3f}"
        print(f"{run['name']:<48}{losses}{run['metric']:>10.1%}")
    print(f"\nChosen: {summary['chosen']['name']}")

    # The choice is fixed, so the baseline may now meet the test images too, as a study of one run.
    baseline = snugfit.fit(train, model=make_net, test=test, vary={"dropout": [0]})
    for name, result in (("baseline", baseline.test()), ("chosen", study.test())):
        interval = "{low:.3f} to {high:.3f}".format(**result["interval"])
        accuracy = result["metrics"]["accuracy"]
        print(f"Test, {name}: log loss {result['loss']:.3f} ({interval}), accuracy {accuracy:.1%}")
    print("The report is fashion-study/report.html, and study.model.module is the trained CNN.")


if __name__ == "__main__":
    main(*sys.argv[1:])
