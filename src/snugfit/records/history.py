"""What a run records as it trains."""

from dataclasses import dataclass

from snugfit.records.arrays import Floats


@dataclass(frozen=True, eq=False)
class History:
    """A value per epoch, measured after that epoch's last update. Epoch 1 is at index 0.

    Both losses are the data loss alone: no penalty and no dropout.
    """

    train_loss: Floats
    validation_loss: Floats
    """NaN throughout for a run without validation rows."""
    weight_norm: Floats
    """`sum(w**2)` over the weights, without the biases."""

    @property
    def epochs(self) -> int:
        return len(self.train_loss)
