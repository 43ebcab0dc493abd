"""A second blend, for rows whose key was seen in training.

The study itself holds whole entities out, so its networks learn to do without the key. That is
right for a new customer, and wasteful for one who comes back. The data cannot say which will come.
"""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from snugfit.model.model import Model
from snugfit.records.errors import counted
from snugfit.records.summary import Part, SecondFigure, Summary
from snugfit.study.choice import choose, parts_of
from snugfit.study.difficulty import learn_intervals
from snugfit.study.options import Options
from snugfit.study.runner import Runner
from snugfit.study.search.search import Search
from snugfit.study.selection import Selector


@dataclass(frozen=True, eq=False)
class KnownKeys:
    model: Model
    parts: list[Part]
    figure: SecondFigure | None

    def added_to(self, summary: Summary) -> Summary:
        networks = counted(len(self.model.ensemble.members), "network")
        return replace(
            summary,
            chosen=replace(summary.chosen, for_known_values=self.parts),
            second_figures=[*filter(None, [self.figure]), *summary.second_figures],
            search=[*summary.search, f"A second search gave {networks} for rows with a known key."],
        )


def fit_known_keys(main: Runner, search: Search, options: Options) -> KnownKeys:
    """`search` is made for `main.dataset.known`. It takes half of any time limit."""
    dataset = main.dataset.known
    assert dataset and dataset.features
    runner = main.beside(dataset, "known")
    if math.isfinite(runner.deadline):
        runner = replace(runner, deadline=(time.monotonic() + runner.deadline) / 2)
    search.run(runner)
    main.cut_short |= runner.cut_short
    selector = Selector(runner, runner.folds.count)
    chosen, model = choose(selector, search, options)
    model = replace(model, conformal=learn_intervals(selector, chosen))

    keys = dataset.inputs.values[:, dataset.features.keys[0]]
    is_seen = np.concatenate([np.isin(keys[f.validation], keys[f.train]) for f in selector.folds])
    predictions, constant = chosen.predictions[is_seen], selector.constant.losses[is_seen]
    figure = dataset.known_figure(
        model.task, selector.rows[is_seen], predictions, constant, len(selector.folds)
    )
    return KnownKeys(model, parts_of(chosen), figure)
