"""Turns trials and a choice into the rows and figures of a summary."""

import numpy as np

from snugfit.evidence.scores import finite
from snugfit.model.answers import Answers
from snugfit.model.ensemble import Ensemble
from snugfit.records.arrays import Floats
from snugfit.records.summary import Choice, ConstantGuess, Curves, Member, RunSummary
from snugfit.study.design import Design
from snugfit.study.judge import Judge, Pick
from snugfit.study.scoring import headline_metric
from snugfit.study.trials import Trial

CONSTANT_GUESS = "constant guess"
_CURVE_POINTS = 150


def run_summary(judge: Judge, design: Design, answers: Answers, trial: Trial) -> RunSummary:
    train_loss, _, weight_norm = trial.at_kept_epoch()
    metric = None
    if not trial.diverged:
        predictions = judge.runner.predictions(trial)
        metric = headline_metric(
            judge.problem, answers, judge.rows[: len(predictions)], predictions
        )
    return RunSummary(
        name=design.name(trial.candidate),
        role=design.role(trial.candidate),
        recipe=trial.candidate.recipe,
        encoding=trial.candidate.encoding,
        folds=len(trial.folds),
        verdict="diverged" if trial.diverged else trial.diagnosis.verdict,
        train_loss=finite(train_loss),
        validation_loss=finite(trial.validation_loss),
        gap=finite(trial.validation_loss - float(train_loss)),
        metric=metric,
        best_epoch=trial.best_epoch,
        stopped_epoch=trial.stopped_epoch,
        weight_norm=finite(weight_norm),
        curves=_thinned(trial.curves(), trial.best_epoch),
    )


def choice_summary(
    judge: Judge, design: Design, answers: Answers, pick: Pick, leader: Trial, ensemble: Ensemble
) -> Choice:
    members = [Member(design.name(trial.candidate), share) for trial, share in pick.members]
    if (rest := round(1 - sum(member.share for member in members), 9)) > 0:
        members.append(Member(CONSTANT_GUESS, rest))
    return Choice(
        name=design.name(leader.candidate),
        recipe=leader.candidate.recipe,
        encoding=leader.candidate.encoding,
        epochs=leader.kept_epoch,
        members=members,
        networks=len(ensemble.voters),
        validation_loss=judge.sample.loss_interval(pick.losses, judge.runner.folds),
        against_constant=judge.sample.interval(pick.losses - judge.constant.losses),
        metric=headline_metric(judge.problem, answers, judge.rows, pick.predictions),
        cutoff=answers.cutoff,
    )


def constant_summary(judge: Judge, answers: Answers, trial: Trial) -> ConstantGuess:
    train_loss, validation_loss = trial.constant_losses().tolist()
    metric = headline_metric(judge.problem, answers, judge.rows, judge.constant.predictions)
    return ConstantGuess(train_loss, validation_loss, metric)


def _thinned(curves: Floats, best_epoch: int | None) -> Curves:
    """Evenly spaced epochs, more of the early ones, where curves bend, and the best."""
    last = curves.shape[1]
    spaced = [np.linspace(1, last, _CURVE_POINTS), np.geomspace(1, last, _CURVE_POINTS // 5)]
    epochs = np.unique(np.concatenate([*spaced, [best_epoch or 1]]).round().astype(int))
    train, validation, norm = ([finite(value) for value in row] for row in curves[:, epochs - 1])
    return Curves(epochs.tolist(), train, validation, norm)
