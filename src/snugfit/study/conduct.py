"""The order of a fit. All input is checked before the folder is touched."""

import math
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

from snugfit.records import limits
from snugfit.study import archive, defaults, equipment, tables
from snugfit.study.design import Design, sweep
from snugfit.study.experiment import Brief, run_experiment
from snugfit.study.folder import RUNS, Folder
from snugfit.study.opening import load_study
from snugfit.study.options import Options, Sources, Work
from snugfit.study.plan import Plan
from snugfit.study.problem import Problem
from snugfit.study.progress import Progress
from snugfit.study.runner import Runner
from snugfit.study.sealing import sealed_rows
from snugfit.study.search import search
from snugfit.study.setup import Setup
from snugfit.study.store import RunStore
from snugfit.study.study import Study
from snugfit.training.protocol import Trainer

_SHARE_OF_TIME_FOR_RUNS = 0.9
"""The rest of a time limit is for choosing and for the report."""


def conduct(
    sources: Sources, options: Options, work: Work, out: Path | None, progress: Progress
) -> Study:
    deadline = time.monotonic() + _SHARE_OF_TIME_FOR_RUNS * (work.time_limit or math.inf)
    folder = None if out is None else Folder(out)
    if folder:
        folder.check_may_write()
    setup = _set_up(sources, options, folder)
    problem = setup.problem
    brief = Brief(sources, options, out, setup.data, setup.notices, setup.design)
    progress.started(setup.data, setup.notices, setup.design.base)

    with ExitStack() as held:
        # With one BLAS thread, whitening and predictions do not depend on the number of cores.
        held.enter_context(threadpool_limits(1, "blas"))
        workshop = held.enter_context(equipment.workshop(setup.trainer, work, progress))
        if folder:
            held.enter_context(folder.locked())
            if news := archive.begin(folder, setup.plan, setup.snapshot, problem.split):
                progress.say(news)
            if archive.is_frozen(folder):
                progress.say("It has been tested, so its choice stands.")
                return load_study(
                    folder.path, problem.module and problem.module.factory, problem=problem
                )
        del setup  # A large table is not worth keeping beside its features.
        runs = folder.path / RUNS if folder else Path(held.enter_context(TemporaryDirectory()))
        outcome = run_experiment(brief, Runner(problem, workshop, RunStore(runs), deadline))
        if folder:
            archive.save_results(
                folder, problem, outcome.summary, outcome.model, outcome.out_of_fold
            )
    return Study(outcome.summary, outcome.model, options, problem, folder)


def _set_up(sources: Sources, options: Options, folder: Folder | None) -> Setup:
    if sources.model is not None:
        from snugfit.study.modules.setup import set_up_module

        return set_up_module(sources, options, folder)
    gathered = tables.gather(sources, options)
    plan = Plan(options, gathered.rows, gathered.digests)
    kept_test = sealed_rows(folder, plan, gathered.table.frame)
    problem, data, notices = tables.pose(gathered, options, kept_test)
    trainer = equipment.built_in_trainer(options.device)
    return Setup(
        plan=plan,
        snapshot=gathered.table.frame,
        problem=problem,
        data=data,
        notices=notices,
        design=_design(problem, options, trainer),
        trainer=trainer,
    )


def _design(problem: Problem, options: Options, trainer: Trainer) -> Design:
    base = defaults.base_recipe(options, max(problem.split.summary.train_rows))
    shapes = options.vary.get("hidden", [base.hidden])
    for hidden in shapes:
        sized = replace(base, hidden=hidden)
        limits.WEIGHTS.check(
            sized.penalized_values(problem.inputs.shape[1], problem.objective.outputs)
        )
    applicable = tuple(name for name in trainer.regularizers if name != "dropout" or any(shapes))
    if options.vary:
        return sweep(base, options.vary, applicable)
    return search(base, options, applicable)
