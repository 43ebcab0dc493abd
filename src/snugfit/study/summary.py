"""Turns the trials and the choice into a `Summary`, and scores the test rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from snugfit.evidence.intervals import finding
from snugfit.evidence.metrics import Scored, class_scores, finite, number_scores
from snugfit.model.model import Decoder, Model, TableReader
from snugfit.records.arrays import Floats, Ints
from snugfit.records.objective import LOSSES
from snugfit.records.summary import (
    Choice,
    ConstantGuess,
    Curves,
    Importance,
    Member,
    Notice,
    RunSummary,
    Scores,
    Summary,
    Surface,
    TestResult,
)
from snugfit.report.snippets import snippets
from snugfit.study import findings
from snugfit.study.dataset import Dataset
from snugfit.study.options import Options, Sources, as_command, as_python
from snugfit.study.runner import Runner, Trial
from snugfit.study.search import Search
from snugfit.study.selection import Selection, Selector, average_folds

CONSTANT_GUESS = "constant guess"
_CURVE_POINTS = 150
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
    contenders, baseline = runner.contenders(), runner.trial(search.baseline)
    leader = next(iter(chosen.shares or selector.best(contenders).shares))
    choice = _choice(selector, search, chosen, leader, model)
    likeliest, constant = replace(model.decoder, factors=None), selector.constant.predictions
    on_train, on_validation = leader.constant_losses().tolist()
    importance, surface = _look_inside(runner, chosen, baseline, model)
    loss_name = (module and module.loss_name) or LOSSES[dataset.objective.loss].title
    code = {"model": sources.model, "loss": sources.loss}
    return Summary(
        verdict=baseline.diagnosis.verdict,
        beats_constant=bool(chosen.shares) and finding(choice.against_constant) == "helped",
        chosen=choice,
        diagnosis=baseline.diagnosis,
        notices=[*dataset.notices, *([_TIME_NOTICE] if runner.cut_short else [])],
        data=dataset.summary,
        split=dataset.split.summary,
        loss_name=loss_name + (" of the logarithm" if options.log_target else ""),
        metric_name="accuracy" if dataset.objective.classes else "RMSE",
        network="module" if module else "built-in",
        base=search.base,
        varied=list(options.vary),
        search=search.steps,
        constant=ConstantGuess(
            on_train,
            on_validation,
            _headline_metric(dataset, likeliest, selector.rows, constant),
        ),
        runs=[_run_summary(runner, search, likeliest, trial) for trial in runner.trials],
        effects=findings.effects(selector, search, contenders),
        gains=findings.gains(selector, search, contenders, chosen),
        validation=_scores(dataset, model.decoder, selector.rows, chosen.predictions, constant),
        importance=importance,
        surface=surface,
        folder=None if out is None else str(out),
        command=as_command(sources, options, out),
        python=as_python(sources, options, out),
        snippets=_snippets(runner, leader),
        code={name: str(each) for name, each in code.items() if isinstance(each, str | Path)},
    )


def out_of_fold(dataset: Dataset, chosen: Selection, model: Model) -> pl.DataFrame:
    """Each validation row, its fold, and its prediction by a choice that it had no part in."""
    sizes = dataset.split.summary.validation_rows
    place = {"row": dataset.split.validation, "fold": np.repeat(np.arange(len(sizes)) + 1, sizes)}
    return pl.DataFrame(place).hstack(model.decoder.columns(chosen.predictions)).sort("row")


def score_test(
    dataset: Dataset, model: Model, predictions: Floats, opened_before: bool
) -> TestResult:
    """Score the model's `predictions` for the test rows."""
    rows = dataset.split.test
    constant = model.ensemble.constant.repeat(len(rows), axis=0)
    losses, constant_losses = (dataset.row_losses(of, rows) for of in (predictions, constant))
    sample = dataset.sample(rows)
    return TestResult(
        **vars(_scores(dataset, model.decoder, rows, predictions, constant)),
        loss=sample.mean(losses),
        interval=sample.loss_interval(losses),
        constant_loss=sample.mean(constant_losses),
        against_constant=sample.interval(losses - constant_losses),
        opened_before=opened_before,
    )


def _run_summary(runner: Runner, search: Search, decoder: Decoder, trial: Trial) -> RunSummary:
    train_loss, _, weight_norm = trial.at_kept_epoch()
    dataset, best_epoch, metric = runner.dataset, trial.diagnosis.best_epoch, None
    if not trial.diverged:
        predictions = runner.predictions(trial)
        rows = dataset.split.validation[: len(predictions)]
        metric = _headline_metric(dataset, decoder, rows, predictions)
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
        metric=_headline_metric(selector.dataset, model.decoder, selector.rows, chosen.predictions),
        cutoff=model.decoder.cutoff,
    )


def _scores(
    dataset: Dataset, decoder: Decoder, rows: Ints, predictions: Floats, constant: Floats
) -> Scores:
    targets, weights = dataset.targets[rows], dataset.weights[rows]
    if decoder.classes:
        scored = Scored(predictions, constant, targets, weights)
        return class_scores(scored, decoder.classes, decoder.decisions(predictions))
    units = decoder.in_units
    return number_scores(Scored(units(predictions), units(constant), units(targets), weights))


def _headline_metric(dataset: Dataset, decoder: Decoder, rows: Ints, predictions: Floats) -> float:
    """Accuracy, or RMSE in the user's units."""
    targets, weights = dataset.targets[rows], dataset.weights[rows]
    if decoder.classes:
        return float(np.average(decoder.decisions(predictions) == targets, weights=weights))
    errors = decoder.decode(predictions) - decoder.in_units(targets)
    return float(np.sqrt(np.average(errors**2, weights=weights)))


def _look_inside(
    runner: Runner, chosen: Selection, baseline: Trial, model: Model
) -> tuple[list[Importance], Surface | None]:
    dataset, folds = runner.dataset, range(runner.folds)
    if not isinstance(dataset.reader, TableReader):
        return [], None
    features = dataset.reader.features
    by_fold = [average_folds(runner, chosen.shares, [fold]) for fold in folds]
    importance = findings.importance(dataset, features, by_fold)
    if baseline.diverged or not findings.has_surface(features):
        return importance, None
    plain = average_folds(runner, {baseline: 1}, folds)
    return importance, findings.surface(dataset, features, model.decoder, plain, model.ensemble)


def _snippets(runner: Runner, leader: Trial) -> dict[str, str]:
    recipe, objective = leader.candidate.recipe, runner.dataset.objective
    train, inputs = runner.prepared(0, leader.candidate.encoding)[1].train, None
    if module := runner.dataset.module:
        penalized = module.parameters if recipe.penalize_bias else module.weights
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


def _thinned(curves: Floats, best_epoch: int | None) -> Curves:
    """Evenly spaced epochs, more of the early ones, where curves bend, and the best."""
    last = curves.shape[1]
    spaced = [np.linspace(1, last, _CURVE_POINTS), np.geomspace(1, last, _CURVE_POINTS // 5)]
    epochs = np.unique(np.concatenate([*spaced, [best_epoch or 1]]).round().astype(int))
    train, validation, norm = ([finite(value) for value in row] for row in curves[:, epochs - 1])
    return Curves(epochs.tolist(), train, validation, norm)
