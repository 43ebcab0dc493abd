"""Users' modules and datasets draw from global generators, so those are borrowed and put back."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from snugfit.training.pytorch.devices import CPU


def reseed(seed: int) -> None:
    """Seed the three generators that augmentation draws from."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def seeds(count: int, *key: int) -> list[int]:
    """Unrelated seeds that depend on the key alone."""
    return [int(seed) for seed in np.random.SeedSequence(key).generate_state(count)]


@contextmanager
def forked(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed every global generator for the block, and leave each as it was afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    accelerators = [] if device == CPU else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        try:
            reseed(seed)
            for accelerator in accelerators:
                state = torch.Generator(accelerator).manual_seed(seed).get_state()
                torch.get_device_module(accelerator).set_rng_state(state, accelerator)
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
