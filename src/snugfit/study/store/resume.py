"""Starts a study in a folder: resumes the one that is there, mends it, or sets it aside."""

from dataclasses import replace

import polars as pl

from snugfit.data.split import Split, save_split
from snugfit.study.store.files import opens
from snugfit.study.store.folder import (
    MODEL,
    OUT_OF_FOLD,
    PLAN,
    REFIT_MODEL,
    SEALED,
    SPLIT,
    SUMMARY,
    TABLE,
    Folder,
    Plan,
)


def begin(folder: Folder, plan: Plan, table: pl.DataFrame, split: Split) -> str | None:
    """Make the folder this plan's, and say what became of any other study in it."""
    folder.claim()
    news = None
    if folder.has(PLAN):
        if change := _change(folder, plan, split):
            news = f"{change}, so the earlier study is set aside in {folder.set_aside()}."
        else:
            return _resume(folder, table, split)
    folder.write_frame(TABLE, table)
    save_split(split, folder.path / SPLIT)
    folder.write(PLAN, plan)
    return news


def _change(folder: Folder, plan: Plan, split: Split) -> str | None:
    """Why the study in the folder cannot go on as this plan's, if it cannot."""
    if not opens(folder.plan) or (folder.has(SUMMARY) and not opens(folder.summary)):
        return "The plan or the summary is damaged"
    if change := plan.change_from(earlier := folder.plan()):
        return change
    if folder.is_final() and _has_sound_results(folder):
        return None
    if folder.is_frozen():
        return "The tested model is damaged"
    is_same_split = not opens(folder.split) or split.equals(folder.split())
    return (
        None
        if plan.version == earlier.version and is_same_split
        else "snugfit's version has changed"
    )


def _has_sound_results(folder: Folder) -> bool:
    return all(map(folder.is_sound, [MODEL, *filter(folder.has, [SEALED])]))


def _resume(folder: Folder, table: pl.DataFrame, split: Split) -> str:
    """Writes again, from the data, whatever of the rows and their split is damaged."""
    mended = [
        name for name, read in ((TABLE, folder.table), (SPLIT, folder.split)) if not opens(read)
    ]
    if TABLE in mended or not folder.checksums():
        folder.write_frame(TABLE, table)
    for name in filter(folder.has, {PLAN, SUMMARY, OUT_OF_FOLD} - folder.checksums().keys()):
        folder.write_bytes(name, folder.read_bytes(name))
    if SPLIT in mended:
        save_split(split, folder.path / SPLIT)
    if folder.has(SUMMARY) and not _has_sound_results(folder):
        (folder.path / SUMMARY).unlink()
    news = "Resuming the study in this folder."
    if folder.is_frozen():
        news = "The study in this folder has been tested, so its choice stands."
    if folder.has(SUMMARY) and folder.summary().refit and not folder.is_sound(REFIT_MODEL):
        folder.save_summary(replace(folder.summary(), refit=False))
        news += " Its refitted model is damaged: run refit again."
    return f"Mended {' and '.join(mended)} from the data. {news}" if mended else news
