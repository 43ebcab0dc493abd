"""Turns the trials and the choice into a `Summary`, and scores the test rows."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from snugfit.data.read.cells import free_name
from snugfit.evidence.metrics import Scored, class_scores, finite, number_scores
from snugfit.model.model import Decoder, Model
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import listing
from snugfit.records.objective import Objective
from snugfit.records.summary import (
    Choice,
    ConstantGuess,
    Coverage,
    Curves,
    Importance,
    Member,
    Notice,
    RunSummary,
    Scores,
    SplitSummary,
    Summary,
    Surface,
    TestResult,
)
from snugfit.report.snippets import Context, module_snippet, snippets
from snugfit.report.wording.diagnosis import worded
from snugfit.report.wording.formatting import metric as spell_metric
from snugfit.study import findings, sweeps
from snugfit.study.checks import KEEPS_TOTALS, leak_notice
from snugfit.study.dataset import Dataset
from snugfit.study.followups import Answers, Followups
from snugfit.study.options import Options, Sources, as_command, as_encode_call, as_python
from snugfit.study.runner import Runner, Trial
from snugfit.study.search import AS_GIVEN, Search
from snugfit.study.selection import Selection, Selector, average_folds

CONSTANT_GUESS = "constant guess"
_CURVE_POINTS = 150
_LEVEL = 0.9
_MOST_PROBABILITIES = 100
_OUTDONE = 1.1
_SHORT_TOTAL = 0.9
_TIME_NOTICE = Notice(
    "time-limit",
    "The time limit ended the work early, so this is the best of the runs that were made. "
    "Until the study in a folder is tested, the same command carries on from here.",
)


def summarize(
    selector: Selector,
    search: Search,
    chosen: Selection,
    model: Model,
    sources: Sources,
    options: Options,
    out: Path | None,
) -> Summary:
    """All that the study found before its test. The last three arguments are the call to `fit`."""
    runner, dataset, module = selector.runner, selector.dataset, selector.dataset.module
    baseline, experiment = runner.trial(search.baseline), selector
    if not search.grid and runner.experiment_folds < runner.folds:
        experiment = Selector(runner, runner.experiment_folds)
    leader = next(iter(chosen.shares or selector.best(selector.trials).shares))
    choice = _choice(selector, search, chosen, leader, model)
    likeliest, constant = replace(model.decoder, factors=None), selector.constant.predictions
    on_train, on_validation = leader.constant_losses().tolist()
    importance, surface = _look_inside(runner, chosen, baseline, model)
    answers = Followups(experiment, search, leader, model.decoder).answers(chosen, importance)
    metric_name: Literal["accuracy", "RMSE"] = "accuracy" if dataset.objective.classes else "RMSE"
    loss_name = (module and module.loss_name) or dataset.objective.title
    validation = _scores(dataset, model, selector.rows, chosen.predictions, constant)
    features = dataset.features
    code = {"model": sources.model, "loss": sources.loss}
    return Summary(
        verdict=baseline.diagnosis.verdict,
        beats_constant=bool(chosen.shares) and selector.has_skill(chosen),
        chosen=choice,
        diagnosis=worded(baseline.diagnosis),
        notices=_notices(runner, answers, metric_name)
        + _short_total(validation, options)
        + _for_new_values(answers, choice, on_validation),
        data=dataset.summary,
        split=_with_known_values(dataset.split.summary, answers),
        loss_name=loss_name + (" of the logarithm" if options.log_target else ""),
        metric_name=metric_name,
        network="module" if module else "built-in",
        base=search.base,
        varied=list(options.vary),
        search=search.steps,
        constant=ConstantGuess(
            on_train,
            on_validation,
            dataset.metric(likeliest, constant, selector.rows),
        ),
        runs=_run_summaries(runner, search, likeliest),
        effects=sweeps.effects(experiment, search),
        gains=findings.gains(experiment, search, chosen),
        as_given=findings.against_as_given(experiment, search, chosen),
        sweeps=sweeps.sweep_points(search, runner, experiment.folds),
        **vars(answers),
        validation=validation,
        importance=importance,
        shapes=findings.shapes(dataset, features, model, importance) if features else [],
        segments=findings.segments(selector, features, chosen) if features else [],
        surface=surface,
        folder=None if out is None else str(out),
        command=as_command(sources, options, out),
        python=as_python(sources, options, out),
        snippets=_snippets(runner, leader, sources, options),
        code={name: str(each) for name, each in code.items() if isinstance(each, str | Path)},
    )


def out_of_fold(dataset: Dataset, chosen: Selection, model: Model) -> pl.DataFrame:
    """Each validation row, its fold and target, and a prediction by a choice it had no part in."""
    split, decoder = dataset.split, model.decoder
    rows, sizes, positions = split.validation, split.summary.validation_rows, split.positions
    assert positions is not None
    place = {
        "row": positions[rows].astype(np.int64),
        "fold": np.repeat(np.arange(len(sizes)) + 1, sizes),
    }
    predicted = decoder.columns(chosen.predictions)
    if len(decoder.classes) > _MOST_PROBABILITIES:
        predicted[1:] = [pl.Series("probability", chosen.predictions.max(axis=1))]
    name = free_name(dataset.summary.target, [*place, *(column.name for column in predicted)])
    targets = dataset.targets[rows]
    if decoder.classes:
        actual = pl.Series(name, decoder.classes, strict=False).gather(targets.astype(np.int64))
    else:
        actual = pl.Series(name, decoder.in_units(targets))
    return pl.DataFrame(place).hstack([actual, *predicted]).sort("row")


def score_test(dataset: Dataset, model: Model, predictions: Floats) -> TestResult:
    """Score the model's `predictions` for the test rows."""
    rows = dataset.split.test
    constant = model.ensemble.constant.repeat(len(rows), axis=0)
    losses, constant_losses = (dataset.row_losses(of, rows) for of in (predictions, constant))
    sample = dataset.sample(rows)
    return TestResult(
        **vars(_scores(dataset, model, rows, predictions, constant)),
        loss=sample.mean(losses),
        interval=sample.loss_interval(losses),
        constant_loss=sample.mean(constant_losses),
        against_constant=sample.interval(losses - constant_losses),
        opened_before=False,
        coverage=_coverage(dataset, model, predictions),
    )


def _coverage(dataset: Dataset, model: Model, predictions: Floats) -> Coverage | None:
    if model.conformal is None or not model.conformal.reaches(_LEVEL):
        return None
    rows = dataset.split.test
    inputs = dataset.inputs[rows] if dataset.features else None
    low, high = model.interval(inputs, predictions, _LEVEL).T
    actual, sample = model.decoder.in_units(dataset.targets[rows]), dataset.sample(rows)
    return Coverage(
        _LEVEL, sample.mean((low <= actual) & (actual <= high)), sample.mean(high - low)
    )


def _run_summaries(runner: Runner, search: Search, decoder: Decoder) -> list[RunSummary]:
    runs = [_run_summary(runner, search, decoder, trial) for trial in runner.trials]
    lowest = {
        folds: min((trial.validation_loss for trial in runner.on_folds(folds)), default=np.inf)
        for folds in {run.folds for run in runs}
    }

    def beside_the_rest(run: RunSummary) -> RunSummary:
        """Its own curves may look settled, though it fits its training rows worse than another
        run does new ones."""
        is_outdone = (run.train_loss or 0) > _OUTDONE * lowest[run.folds] > 0
        if run.verdict == "good-fit" and run.role != "baseline" and is_outdone:
            return replace(run, verdict="underfitting")
        return run

    runs = list(map(beside_the_rest, runs))
    if search.as_given == search.baseline:  # One training stands for both.
        at = next(at for at, run in enumerate(runs) if run.role == "baseline")
        runs.insert(at + 1, replace(runs[at], name=AS_GIVEN, role="candidate"))
    return runs


def _run_summary(runner: Runner, search: Search, decoder: Decoder, trial: Trial) -> RunSummary:
    train_loss, _, weight_norm = trial.at_kept_epoch()
    dataset, best_epoch, metric = runner.dataset, trial.diagnosis.best_epoch, None
    if not trial.diverged:
        predictions = runner.predictions(trial)
        rows = dataset.split.validation[: len(predictions)]
        metric = dataset.metric(decoder, predictions, rows)
    return RunSummary(
        name=search.name(trial.candidate),
        role=search.role(trial.candidate),
        recipe=trial.candidate.recipe,
        encoding=trial.candidate.encoding,
        folds=trial.folds,
        verdict="diverged" if trial.diverged else trial.diagnosis.verdict,
        train_loss=finite(train_loss),
        validation_loss=finite(trial.validation_loss),
        gap=finite(trial.validation_loss - float(train_loss)),
        metric=metric,
        best_epoch=best_epoch,
        stopped_epoch=trial.stopped_epoch,
        weight_norm=finite(weight_norm),
        curves=_thinned(trial.curves(), best_epoch),
    )


def _choice(
    selector: Selector, search: Search, chosen: Selection, leader: Trial, model: Model
) -> Choice:
    members = [Member(search.name(t.candidate), share) for t, share in chosen.shares.items()]
    if (rest := round(1 - sum(member.share for member in members), 9)) > 0:
        members.append(Member(CONSTANT_GUESS, rest))
    return Choice(
        name=search.name(leader.candidate),
        recipe=leader.candidate.recipe,
        encoding=leader.candidate.encoding,
        epochs=leader.kept_epoch,
        members=members,
        networks=len(model.ensemble.members),
        validation_loss=selector.sample.loss_interval(chosen.losses, selector.runner.folds),
        against_constant=selector.sample.interval(chosen.losses - selector.constant.losses),
        metric=selector.dataset.metric(model.decoder, chosen.predictions, selector.rows),
        cutoff=model.decoder.cutoff,
    )


def _scores(
    dataset: Dataset, model: Model, rows: Ints, predictions: Floats, constant: Floats
) -> Scores:
    targets, weights, decoder = dataset.targets[rows], dataset.weights[rows], model.decoder
    if decoder.classes:
        if dataset.objective.loss == "mae":  # Its constant guess is certain, and has no log loss.
            pool, usual = dataset.split.pool, Objective.of(len(decoder.classes))
            shares = usual.constant_guess(dataset.targets[pool], dataset.weights[pool])
            constant = shares.repeat(len(rows), axis=0)
        scored = Scored(predictions, constant, targets, weights)
        costs = np.array(decoder.factors) if decoder.are_costs else None
        decisions = decoder.decisions(predictions)
        return class_scores(scored, decoder.classes, decisions, model.positive, costs)
    units, positions = decoder.in_units, dataset.split.positions
    scored = Scored(units(predictions), units(constant), units(targets), weights)
    return number_scores(scored, None if positions is None else positions[rows])


def _notices(runner: Runner, answers: Answers, metric_name: str) -> list[Notice]:
    """The dataset's, with the figure without any likely leak, and then the time limit's."""
    dataset = runner.dataset
    without = [
        f"Trained without it, the {metric_name} is {spell_metric(metric_name, one.metric)}."
        for one in answers.second_figures
        if one.kind == "without"
    ]
    notices = [
        leak_notice(dataset.leaks, *without) if n.kind == "leak" else n for n in dataset.notices
    ]
    return notices + [_TIME_NOTICE] * runner.cut_short


def _with_known_values(split: SplitSummary, answers: Answers) -> SplitSummary:
    leaned_on = [one.columns[0] for one in answers.second_figures if one.kind == "unseen values"]
    ending = f", with values of {listing(leaned_on)} that training saw."
    return replace(split, holds_for=split.holds_for[:-1] + ending) if leaned_on else split


def _for_new_values(answers: Answers, choice: Choice, constant_loss: float) -> list[Notice]:
    """A notice for each category whose unseen values lose over half of the model's gain."""
    gain = 1 - choice.validation_loss.estimate / constant_loss if constant_loss > 0 else 0
    return [
        Notice(
            "known-values",
            f"Most of the model's gain comes from knowing each {one.columns[0]!r}. If it is meant "
            "for new ones, its figures are too good: pass that column to --group.",
        )
        for one in answers.second_figures
        if one.kind == "unseen values" and one.loss.estimate > (1 - gain / 2) * one.constant_loss
    ]


def _short_total(validation: Scores, options: Options) -> list[Notice]:
    ratio = validation.metrics.get("total_ratio")
    if not options.log_target or ratio is None or ratio > _SHORT_TOTAL:
        return []
    message = (
        f"With --log-target, predictions are typical values, and add up to {ratio:.0%} of the "
        f"actual total. In its place, {KEEPS_TOTALS}"
    )
    return [Notice("short-total", message)]


def _look_inside(
    runner: Runner, chosen: Selection, baseline: Trial, model: Model
) -> tuple[list[Importance], Surface | None]:
    dataset, folds = runner.dataset, range(runner.folds)
    if not (features := dataset.features):
        return [], None
    by_fold = [average_folds(runner, chosen.shares, [fold]) for fold in folds]
    importance = findings.importance(dataset, features, by_fold)
    has_weights = runner.load(baseline.candidate, 0).fitted.tensors()
    if baseline.diverged or not has_weights or not findings.has_surface(features):
        return importance, None
    plain = average_folds(runner, {baseline: 1}, range(baseline.folds))
    return importance, findings.surface(dataset, features, model.decoder, plain, model.ensemble)


def _snippets(runner: Runner, leader: Trial, sources: Sources, options: Options) -> dict[str, str]:
    candidate, dataset = leader.candidate, runner.dataset
    context = Context(dataset.objective.classes, leader.kept_epoch)
    if module := dataset.module:
        fold = runner.prepared(0, "plain")[1]
        is_standardized = module.final_layer is not None
        return module_snippet(
            candidate.recipe, context, len(fold.train), fold.units if is_standardized else None
        )
    if candidate.encoding == "lookups":  # As dense arrays, its inputs might not fit in memory.
        return {}
    return snippets(candidate.recipe, context, as_encode_call(sources, options, candidate.encoding))


def _thinned(curves: Floats, best_epoch: int | None) -> Curves:
    """Evenly spaced epochs, more of the early ones, where curves bend, and the best."""
    last = curves.shape[1]
    spaced = [np.linspace(1, last, _CURVE_POINTS), np.geomspace(1, last, _CURVE_POINTS // 5)]
    epochs = np.unique(np.concatenate([*spaced, [best_epoch or 1]]).round().astype(int))
    train, validation, norm = ([finite(value) for value in row] for row in curves[:, epochs - 1])
    return Curves(epochs.tolist(), train, validation, norm)
