"""Writes a study into its folder, in an order that leaves it sound wherever the writing stops."""

import polars as pl

from snugfit.model.file import save_model
from snugfit.model.module import save_weights
from snugfit.model.predictor import Model
from snugfit.records.storage import write_whole
from snugfit.records.summary import Summary
from snugfit.report.pages import study_page
from snugfit.study import folder as names
from snugfit.study.folder import Folder
from snugfit.study.modules.reopening import seal
from snugfit.study.plan import Plan
from snugfit.study.problem import Problem
from snugfit.study.split import Split, save_split


def begin(folder: Folder, plan: Plan, table: pl.DataFrame, split: Split) -> str | None:
    """Make the folder this plan's, and say what became of any other study in it."""
    folder.claim()
    news = None
    if folder.has(names.PLAN):
        change = plan.change_from(folder.read(names.PLAN, Plan))
        if change is None:
            return "Resuming the study in this folder."
        news = f"{change}, so the earlier study is set aside in {folder.set_aside()}."
    folder.write_frame(names.TABLE, table)
    save_split(split, folder.path / names.SPLIT)
    folder.write(names.PLAN, plan)
    return news


def is_frozen(folder: Folder) -> bool:
    """A study that was tested or refitted is never chosen again."""
    if not folder.has(names.SUMMARY):
        return False
    summary = folder.read(names.SUMMARY, Summary)
    return summary.test is not None or summary.refit


def save_results(
    folder: Folder, problem: Problem, summary: Summary, model: Model, out_of_fold: pl.DataFrame
) -> None:
    # A summary marks the study as finished, so none may stand beside a model that is not its own.
    (folder.path / names.SUMMARY).unlink(missing_ok=True)
    _save_model(folder, model, names.MODEL, names.WEIGHTS)
    if problem.module:
        seal(folder, problem, model)
    folder.write_frame(names.OUT_OF_FOLD, out_of_fold)
    save_summary(folder, summary)


def save_refit(folder: Folder, model: Model) -> None:
    _save_model(folder, model, names.REFIT_MODEL, names.REFIT_WEIGHTS)


def save_summary(folder: Folder, summary: Summary) -> None:
    write_whole(folder.path / names.REPORT, study_page(summary).encode())
    folder.write(names.SUMMARY, summary)


def _save_model(folder: Folder, model: Model, name: str, weights_name: str) -> None:
    if model.form and len(model.ensemble.voters) == 1:
        save_weights(model.module, folder.path / weights_name)
    save_model(model, folder.path / name)
