"""How long trainings will take, from a few timed steps."""

import time
from itertools import islice

from snugfit.training.protocol import TRAIN_CURVE_ROWS, Job
from snugfit.training.pytorch.devices import Placement
from snugfit.training.pytorch.evaluation import evaluation_batch_size, raw_outputs
from snugfit.training.pytorch.learner import Learner
from snugfit.training.pytorch.loop import Training
from snugfit.training.pytorch.rows import Reader, Rows, in_order
from snugfit.training.pytorch.seeding import forked

_TIMED_EPOCHS = 2
_TIMED_STEPS = 8


def seconds_per_epoch(learner: Learner, job: Job) -> float:
    """The learner is left partly trained."""
    fold, rows = job.fold, Rows.of(job.fold.train.inputs)
    sample = in_order(len(rows), evaluation_batch_size(job.recipes[0]))[:1]
    with forked(fold.seed, Placement.of(learner.module).device):
        training = Training(learner, job)
        for epoch in range(_TIMED_EPOCHS):  # The first round warms up; the last one counts.
            started = time.perf_counter()
            *_, share = islice(training.learn(epoch + 1), _TIMED_STEPS)
            training.weight_norm()  # Reading a number back waits for a GPU to finish.
            learned = time.perf_counter()
            raw_outputs(learner.module, Reader(rows).read(sample, fold.seed)).cpu()
            evaluated = time.perf_counter()
    evaluated_rows = min(len(rows), TRAIN_CURVE_ROWS) + len(fold.validation or ())
    return (learned - started) / share + (evaluated - learned) * evaluated_rows / len(sample[0])


def spell_duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
