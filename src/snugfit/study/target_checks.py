"""Refuses a target that cannot be learned, or that does not suit the options."""

import numpy as np

from snugfit.data.tables.reading import Table
from snugfit.records.arrays import Mask
from snugfit.records.errors import SnugfitError
from snugfit.study.options import Options

_LARGEST_TARGET = 1e70


def check_target(table: Table, weighs: Mask, options: Options) -> None:
    """`weighs` marks the rows whose weight is above 0."""
    target = table.target
    values = table.frame[target.name].to_numpy()
    if len(target.classes) > max(0.9 * len(values), 2):
        raise SnugfitError(
            f"Classes must repeat to be learned, and {target.name!r} has {len(target.classes):,} "
            f"in {len(values):,} rows. Check --target, or pass --task regression for a number."
        )
    if np.ptp(values[weighs]) == 0:
        raise SnugfitError(
            f"{target.name!r} must vary to be learned, and the rows that have weight hold one "
            f"{'class' if target.classes else 'value'}. Check --target and --weight."
        )
    if (largest := np.abs(values).max()) > _LARGEST_TARGET:
        raise SnugfitError(
            f"A target must stay within {_LARGEST_TARGET:g}, or its squared error overflows; "
            f"{target.name!r} reaches {largest:g}. Correct that value, or change the unit."
        )
    if options.balance and not target.classes:
        raise SnugfitError(
            f"--balance is for classes, and {target.name!r} is a number to predict. Drop it."
        )
    if options.log_target and target.classes:
        raise SnugfitError(
            f"--log-target is for a regression, and {target.name!r} holds classes. "
            "Drop it, or pass --task regression."
        )
    if options.log_target and (lowest := values.min()) <= 0:
        raise SnugfitError(
            f"--log-target needs every {target.name!r} above 0; found {lowest:g}. "
            "Drop the option or those rows."
        )
