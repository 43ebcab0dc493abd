"""One experiment from start to finish: train, choose, build the model and sum it all up."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from snugfit.evidence.cutoffs import balancing_factors
from snugfit.evidence.intervals import finding
from snugfit.model.answers import Answers
from snugfit.model.predictor import Model
from snugfit.model.readers import TableReader
from snugfit.records.errors import SnugfitError
from snugfit.records.summary import DataSummary, Importance, Notice, Summary, Surface
from snugfit.report.snippets import snippets
from snugfit.study import assembly, findings, insight, repeat, summarize
from snugfit.study.assembly import Ingredient
from snugfit.study.design import Design
from snugfit.study.judge import Judge, Pick
from snugfit.study.options import Options, Sources
from snugfit.study.runner import OutOfTime, Runner
from snugfit.study.scoring import scores
from snugfit.study.trials import Trial

_LOSS_NAMES = {
    "cross-entropy": "log loss",
    "mse": "mean squared error",
    "mae": "mean absolute error",
}


@dataclass(frozen=True)
class Brief:
    """What was asked for, and what is known before any training."""

    sources: Sources
    options: Options
    out: Path | None
    data: DataSummary
    notices: list[Notice]
    design: Design


@dataclass(frozen=True, eq=False)
class Outcome:
    summary: Summary
    model: Model
    out_of_fold: pl.DataFrame


def run_experiment(brief: Brief, runner: Runner) -> Outcome:
    design, options, problem = brief.design, brief.options, runner.problem
    steps: list[str] = []
    with suppress(OutOfTime):
        runner.secure(design.baseline)
        design.conduct(runner, steps.append)
    if not (contenders := runner.contenders()):
        raise SnugfitError(
            "Every run diverged: its loss blew up or became NaN. Lower lr, which was "
            f"{min(trial.candidate.recipe.lr for trial in runner.trials):g} at its lowest."
        )

    judge = Judge(runner)
    pick = (
        judge.blend(contenders) if design.blends and not options.single else judge.best(contenders)
    )
    ingredients = [Ingredient(t.candidate, share, t.kept_epoch) for t, share in pick.members]
    if options.single or options.roles.time:
        # In time order, every fold's networks have missed the latest rows.
        copies = 1 if options.single else math.ceil(runner.folds / max(len(ingredients), 1))
        pool = problem.split.pool
        ensemble = assembly.retrained(problem, runner.workshop, ingredients, pool, copies)
        steps.append("The choice was then trained afresh on all rows but the test rows.")
    else:
        ensemble = assembly.from_folds(runner, ingredients, range(runner.folds))
    model = Model(problem.reader, ensemble, _answers(brief, judge, pick), problem.form)
    summary = _summary(brief, judge, pick, model, ingredients, steps)
    return Outcome(summary, model, _out_of_fold(judge, pick, model))


def _answers(brief: Brief, judge: Judge, pick: Pick) -> Answers:
    factors = None
    if brief.options.balance:
        targets = judge.problem.targets[judge.rows]
        factors = tuple(balancing_factors(pick.predictions, targets, judge.sample.weights).tolist())
    return Answers(tuple(brief.data.classes), brief.options.log_target, factors)


def _summary(
    brief: Brief,
    judge: Judge,
    pick: Pick,
    model: Model,
    ingredients: list[Ingredient],
    steps: list[str],
) -> Summary:
    design, runner, problem = brief.design, judge.runner, judge.problem
    contenders, baseline = runner.contenders(), runner.trial(design.baseline)
    leader = (pick if pick.members else judge.best(contenders)).members[0][0]
    chosen = summarize.choice_summary(judge, design, model.answers, pick, leader, model.ensemble)
    likeliest = replace(model.answers, factors=None)
    diagnosis, form = baseline.diagnosis, problem.form
    importance, surface = _look_inside(runner, model, ingredients, baseline)
    return Summary(
        verdict=diagnosis.verdict,
        beats_constant=bool(pick.members) and finding(chosen.against_constant) == "helped",
        chosen=chosen,
        diagnosis=diagnosis,
        notices=[*brief.notices, *([_TIME_NOTICE] if runner.cut_short else [])],
        data=brief.data,
        split=problem.split.summary,
        loss_name=((form and form.loss_name) or _LOSS_NAMES[problem.objective.loss])
        + (" of the logarithm" if brief.options.log_target else ""),
        metric_name="accuracy" if problem.objective.classes else "RMSE",
        network="module" if form else "built-in",
        base=design.base,
        varied=list(brief.options.vary),
        search=steps,
        constant=summarize.constant_summary(judge, likeliest, leader),
        runs=[summarize.run_summary(judge, design, likeliest, trial) for trial in runner.trials],
        effects=findings.effects(judge, design, contenders),
        gains=findings.gains(judge, design, contenders, pick),
        validation=scores(
            problem, model.answers, judge.rows, pick.predictions, judge.constant.predictions
        ),
        importance=importance,
        surface=surface,
        folder=None if brief.out is None else str(brief.out),
        command=repeat.command(brief.sources, brief.options, brief.out),
        python=repeat.python(brief.sources, brief.options, brief.out),
        snippets=_snippets(runner, leader),
    )


def _look_inside(
    runner: Runner, model: Model, ingredients: list[Ingredient], baseline: Trial
) -> tuple[list[Importance], Surface | None]:
    problem, folds = runner.problem, range(runner.folds)
    if not isinstance(problem.reader, TableReader):
        return [], None
    features = problem.reader.features
    by_fold = [assembly.from_folds(runner, ingredients, [fold]) for fold in folds]
    importance = insight.importance(problem, features, by_fold)
    if baseline.diverged or not insight.has_surface(features):
        return importance, None
    alone = [Ingredient(baseline.candidate, 1, baseline.kept_epoch)]
    plain = assembly.from_folds(runner, alone, folds)
    return importance, insight.surface(problem, features, model.answers, plain, model.ensemble)


_TIME_NOTICE = Notice(
    "time-limit",
    "The time limit ended the work early, so this is the best of the runs that were made. "
    "Until the study in a folder is tested, the same command carries on from here.",
)


def _snippets(runner: Runner, leader: Trial) -> dict[str, str]:
    recipe, objective = leader.candidate.recipe, runner.problem.objective
    train, inputs = runner.prepared(0, leader.candidate.encoding).fold.train, None
    if form := runner.problem.form:
        penalized = form.parameters if recipe.penalize_bias else form.weights
    else:
        inputs = train.inputs.shape[1]
        penalized = recipe.penalized_values(inputs, objective.outputs)
    return snippets(
        recipe,
        classes=objective.classes,
        inputs=inputs,
        train_rows=len(train),
        epochs=leader.kept_epoch,
        penalized_values=penalized,
    )


def _out_of_fold(judge: Judge, pick: Pick, model: Model) -> pl.DataFrame:
    sizes = judge.problem.split.summary.validation_rows
    place = {"row": judge.rows, "fold": np.repeat(np.arange(len(sizes)) + 1, sizes)}
    return pl.DataFrame(place).hstack(model.as_columns(pick.predictions)).sort("row")
