"""Trains candidates on the folds, once each. A `Run` is one fold's result, a `Trial` all folds'."""

import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from snugfit.data.encoding import Encoding
from snugfit.data.split import PANELS
from snugfit.evidence.diagnosis import assess
from snugfit.evidence.symptoms import Constant, has_diverged
from snugfit.model.ensemble import Preprocessor
from snugfit.records.arrays import Floats
from snugfit.records.diagnosis import Assessment
from snugfit.records.errors import SnugfitError
from snugfit.records.network import Fitted
from snugfit.records.recipe import Recipe
from snugfit.records.storage import nested, read_tensors, under, write_tensors
from snugfit.report.progress import Progress
from snugfit.study.dataset import Dataset
from snugfit.study.options import Work
from snugfit.training.protocol import Fold, History, Job, Run, Trainer
from snugfit.training.workers import Threads, Workers

_ROWS_FOR_EXPERIMENT = 1_000
"""So many validation rows show a regularizer's effect, so a large table needs fewer folds."""
_LEARNS = 0.02
_MANY_CLASSES = 100
_LARGE_FILE = 4_000_000
_CACHED_PREDICTIONS = 20_000_000
"""How many held-out values are kept in memory. The rest are read from the run files again."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class OutOfTime(Exception):
    """The time limit has passed; the study goes on with the runs that it has."""


@dataclass(frozen=True)
class Candidate:
    """One thing to try: a recipe, and the encoding of its inputs."""

    recipe: Recipe
    encoding: Encoding = "plain"

    @property
    def to_the_end(self) -> "Candidate":
        """The same training, without early stopping."""
        return Candidate(self.recipe.without(["patience"]), self.encoding)


class RunHeader(msgspec.Struct):
    """The stored format of a run's file. Its arrays are `curves`, `held_out` and `weights/*`."""

    candidate: Candidate
    fold: int
    kept_epoch: int
    diverged: bool
    cut_short: bool
    """By the time limit. Such a run serves its own study, but is made again on resuming."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate's results on some folds. Lists have an item per fold, in the user's units."""

    candidate: Candidate
    fold_curves: list[Floats]
    """`[3, epochs]`: training loss, validation loss and weight norm."""
    kept_epochs: list[int]
    panel_losses: list[Floats]
    """The summed weight times loss of each panel's held-out predictions."""
    weights: list[float]
    """Of the validation rows."""
    fold_constants: list[Floats]
    """The constant guess's loss on the training and on the validation rows."""
    blew_up: list[bool]

    @staticmethod
    def joined(parts: Sequence["Trial"]) -> "Trial":
        """One trial over the folds of all the parts."""
        names = list(Trial.__annotations__)[1:]
        lists = ([item for part in parts for item in getattr(part, name)] for name in names)
        return Trial(parts[0].candidate, *lists)

    @property
    def folds(self) -> int:
        return len(self.weights)

    @cached_property
    def diverged(self) -> bool:
        (train, validation, _), constant = self.curves(), self.constant_losses()
        return any(self.blew_up) or has_diverged(
            train, validation, Constant(constant[0], constant[1], True)
        )

    @property
    def overfits(self) -> bool:
        return self.diagnosis.verdict == "overfitting"

    @property
    def validation_loss(self) -> float:
        return float(np.sum(self.panel_losses, axis=0).sum()) / sum(self.weights)

    @property
    def stopped_epoch(self) -> int:
        """Of the fold that trained longest."""
        return max(len(curves[0]) for curves in self.fold_curves)

    @property
    def kept_epoch(self) -> int:
        """The last epoch or, with patience, the lowest point of the mean validation curve."""
        return self.candidate.recipe.kept_epoch(self.diagnosis.best_epoch, self.stopped_epoch)

    @cached_property
    def diagnosis(self) -> Assessment:
        (train, validation, _), constant = self.curves(), self.constant_losses()
        return assess(train, validation, Constant(constant[0], constant[1], both_known=True))

    def curves(self) -> Floats:
        """`[3, epochs]`, averaged over the folds; one that has stopped holds its last values."""
        epochs = np.arange(self.stopped_epoch)
        return self._mean([curves.take(epochs, axis=1, mode="clip") for curves in self.fold_curves])

    def at_kept_epoch(self) -> Floats:
        """The curves' three values for the weights that the runs returned."""
        pairs = zip(self.fold_curves, self.kept_epochs, strict=True)
        return self._mean([curves[:, epoch - 1] for curves, epoch in pairs])

    def constant_losses(self) -> Floats:
        return self._mean(self.fold_constants)

    def _mean(self, values: list[Floats]) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(np.average(values, axis=0, weights=self.weights))


@dataclass(eq=False)
class Runner:
    """Finished runs go to `folder`, a file each: for resuming, and so that memory stays flat."""

    dataset: Dataset
    trainer: Trainer
    workers: Workers
    progress: Progress
    folder: Path
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    cut_short: bool = False
    may_give_up: bool = False
    """On regularized runs that have not begun to learn."""
    wants_stopped: bool = False
    """Whether the user's own recipes are the ones that stop early."""

    def __post_init__(self) -> None:
        dataset, split = self.dataset, self.dataset.split
        self.folds = len(split.folds)
        enough = np.searchsorted(np.cumsum(split.summary.validation_rows), _ROWS_FOR_EXPERIMENT)
        self.experiment_folds = min(int(enough) + 1, self.folds)
        """The sweeps and the yardsticks use the first so many folds."""
        self.prepared = cache(self._prepare)
        self._kept: dict[tuple[Candidate, int], Floats] = {}
        """Held-out predictions, for as many runs as there is `_room`."""
        self._room = _CACHED_PREDICTIONS
        self._scales = [dataset.target_scale(fold.train) for fold in split.folds]
        self._constant_losses = cache(self._score_constant)
        self._finished: dict[Candidate, dict[int, Trial]] = {}
        self._dropped: set[Candidate] = set()
        self._joined: dict[tuple[Candidate, int], Trial] = {}

    @property
    def threads(self) -> int:
        """For work that stays on this machine."""
        return self.workers.count if isinstance(self.workers, Threads) else 1

    @property
    def trials(self) -> list[Trial]:
        """Every candidate that has finished its first fold, in the order that they were planned."""
        return [self.trial(candidate) for candidate, done in self._finished.items() if 0 in done]

    def trial(self, candidate: Candidate, folds: int | None = None) -> Trial:
        """Over the folds that it has finished, or the first so many of them."""
        done = self._finished[candidate]
        count = next(fold for fold in range(self.folds + 1) if fold not in done or fold == folds)
        if (candidate, count) not in self._joined:  # A trial remembers its diagnosis.
            self._joined[candidate, count] = Trial.joined([done[at] for at in range(count)])
        return self._joined[candidate, count]

    def contenders(self) -> list[Trial]:
        """The trials that may win: those with every fold, that did not diverge."""
        return self.on_folds(self.folds)

    def eligible(self, trials: list[Trial]) -> list[Trial]:
        """Those of the trials that the model may use.

        In time order, a run stops at the epoch whose forecast happened to meet its window's level,
        and its loss flatters. Such runs are used only if the user asked for them.
        """
        if self.dataset.split.structure.times is None or self.wants_stopped:
            return trials
        return [trial for trial in trials if not trial.candidate.recipe.patience] or trials

    def on_folds(self, folds: int, diverged_too: bool = False) -> list[Trial]:
        """The trials that finished the first so many folds, each over those folds alone."""
        trials = (self.trial(t.candidate, folds) for t in self.trials if t.folds >= folds)
        return [trial for trial in trials if diverged_too or not trial.diverged]

    def train(self, candidates: Iterable[Candidate], label: str, folds: int | None = None) -> None:
        """Train on the first so many folds. Raises `OutOfTime`, keeping the runs that finished."""
        self._train(list(candidates), folds or self.folds, label, self.check_clock)

    def train_in_time(self, baseline: Candidate) -> None:
        """Under a time limit, train the baseline first, with fewer epochs if it must be."""
        if math.isinf(self.deadline):
            return
        allowance = (self.deadline - time.monotonic()) / math.ceil(self.folds / self.workers.count)
        starts: dict[int, float] = {}

        def is_overdue(position: int) -> bool:
            return time.monotonic() - starts.setdefault(position, time.monotonic()) > allowance

        self._train([baseline], self.folds, "Baseline", is_overdue)

    def check_clock(self, _: int = 0) -> bool:
        """Raises `OutOfTime` after the deadline. It never asks a job to wrap up."""
        if time.monotonic() > self.deadline:
            self.cut_short = True
            raise OutOfTime
        return False

    def run_jobs(
        self, jobs: Sequence[Job], label: str, wrap_up: Callable[[int], bool] = lambda _: False
    ) -> Iterator[tuple[int, list[Run]]]:
        """Each job's position and runs as it finishes, under a progress bar.

        `wrap_up(position)` is asked several times a second whether to make this epoch the last.
        """
        with self.progress.bar(label, len(jobs)) as advance:

            def report(position: int, share: float) -> bool:
                advance(position, share)
                return wrap_up(position)

            for position, runs in self.workers.run(self.trainer, jobs, report):
                advance(position, 1)
                yield position, runs

    def each(self, work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """For NumPy's and SciPy's share of the work, side by side on this machine's threads."""
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(work, items))

    def predictions(self, trial: Trial) -> Floats:
        """Held-out predictions for the trial's folds, in the order of `Split.validation`."""
        return np.vstack(
            [
                self._kept[trial.candidate, at]
                if (trial.candidate, at) in self._kept
                else self._held_out(self.load(trial.candidate, at), at)
                for at in range(trial.folds)
            ]
        )

    def load(self, candidate: Candidate, fold: int) -> Run:
        """A finished run, from its file."""
        header, arrays = read_tensors(self._files[candidate, fold], RunHeader)
        recipe = candidate.recipe
        fitted = self.trainer.restore(under("weights", arrays), recipe)
        held_out = arrays.get("held_out")
        return Run(
            recipe=recipe,
            objective=self.dataset.objective,
            history=History(*arrays["curves"]),
            best_epoch=header.kept_epoch if recipe.patience else None,
            diverged=header.diverged,
            fitted=fitted,
            held_out=self._outputs(fitted, candidate, fold) if held_out is None else held_out,
        )

    @property
    def _is_wide(self) -> bool:
        """Whether a run's outputs dwarf its weights. They are then made again, or kept short."""
        return self.dataset.objective.outputs > _MANY_CLASSES and not self.dataset.module

    def _outputs(self, fitted: Fitted, candidate: Candidate, fold: int) -> Floats:
        validation = self.prepared(fold, candidate.encoding)[1].validation
        assert validation
        return fitted.outputs(validation.inputs)

    @cached_property
    def _files(self) -> dict[tuple[Candidate, int], Path]:
        """Runs are known by their headers, so their names are no part of the stored format."""
        files = {}
        for path in self.folder.glob("*.safetensors"):
            with suppress(SnugfitError):  # A damaged run is made again.
                header, _ = read_tensors(path, RunHeader)
                if not header.cut_short:
                    files[header.candidate, header.fold] = path
        return files

    def _save(self, candidate: Candidate, fold: int, run: Run, cut_short: bool) -> None:
        digest = hashlib.sha256(msgspec.json.encode(candidate)).hexdigest()[:16]
        path = self._files[candidate, fold] = self.folder / f"{digest}-{fold}.safetensors"
        arrays = {"curves": _curves(run)}
        if run.recipe.patience or not self._is_wide:
            arrays["held_out"] = run.held_out
        header = RunHeader(candidate, fold, run.kept_epoch, run.diverged, cut_short)
        write_tensors(path, header, arrays | nested("weights", run.fitted.tensors()), durable=False)

    def _train(
        self, candidates: list[Candidate], folds: int, label: str, wrap_up: Callable[[int], bool]
    ) -> None:
        if not (tasks := self._missing(candidates, folds)):
            return
        encodings: dict[int, set[Encoding]] = defaultdict(set)
        for group, fold in tasks:
            encodings[fold].add(group[0].encoding)
        self.each(lambda fold: [self.prepared(fold, one) for one in encodings[fold]], encodings)
        jobs = [self._job(group, fold) for group, fold in tasks]
        hurried: set[int] = set()

        def hurries(position: int) -> bool:
            if wrap_up(position):
                hurried.add(position)
            return position in hurried

        for position, runs in self.run_jobs(jobs, label, hurries):
            group, fold = tasks[position]
            for candidate, run in zip(group, runs, strict=True):
                if self._is_wide and not run.recipe.patience:
                    run = replace(run, held_out=self._outputs(run.fitted, candidate, fold))
                elif self._is_wide:
                    run = replace(run, held_out=run.held_out.clip(-6e4, 6e4).astype(np.float16))
                self._save(candidate, fold, run, position in hurried)
                self._record(candidate, fold, run)
            if self.dataset.module:
                self._drop_weights()
        self.cut_short |= bool(hurried)

    def _job(self, group: list[Candidate], fold: int) -> Job:
        job = Job(tuple(one.recipe for one in group), self.prepared(fold, group[0].encoding)[1])
        if not self.may_give_up or not group[0].to_the_end.recipe.regularizers:
            return job
        unit = self.dataset.objective.loss_unit(self._scales[fold].scale)
        constant = self._constant_losses(fold)[0] / unit
        return replace(job, give_up_above=constant - _LEARNS * abs(constant))

    def _drop_weights(self) -> None:
        """A module's weights are large, and a run that another has beaten is never chosen."""
        complete = sorted(self.contenders(), key=lambda trial: trial.validation_loss)
        leader = self.eligible(complete)[:1]
        for candidate in {t.candidate for t in complete if t not in leader} - self._dropped:
            self._dropped.add(candidate)
            for path in (self._files[candidate, fold] for fold in range(self.folds)):
                if path.stat().st_size > _LARGE_FILE:
                    header, arrays = read_tensors(path, RunHeader)
                    kept = {name: arrays[name] for name in ("curves", "held_out")}
                    write_tensors(path, header, kept, durable=False)

    def _missing(
        self, candidates: list[Candidate], folds: int
    ) -> list[tuple[list[Candidate], int]]:
        """The trainings still to do: the candidates that each serves, and its fold."""
        groups: dict[tuple[Candidate, int], list[Candidate]] = {}
        for candidate in dict.fromkeys(candidates):
            done = self._finished.setdefault(candidate, {})
            for fold in set(range(folds)) - done.keys():
                if run := self._stored(candidate, fold):
                    self._record(candidate, fold, run)
                else:
                    groups.setdefault((candidate.to_the_end, fold), []).append(candidate)
        # The longest go first, so that no core waits for a straggler.
        tasks = [(group, fold) for (_, fold), group in groups.items()]
        return sorted(tasks, key=lambda task: -_work(task[0][0].recipe))

    def _stored(self, candidate: Candidate, fold: int) -> Run | None:
        """An earlier process's run, if its weights still give the loss that it recorded.

        They do not if an upgrade has changed how this table is encoded.
        """
        if (candidate, fold) not in self._files:
            return None
        try:
            run = self.load(candidate, fold)
        except ValueError:  # Its outputs cannot be made again from inputs of another width.
            return None
        return (
            run if not run.fitted.tensors() or self.reproduces(run, candidate, fold, 1e-5) else None
        )

    def reproduces(self, run: Run, candidate: Candidate, fold: int, tolerance: float) -> bool:
        """Whether a run's weights give the validation loss that it recorded."""
        scale = self._scales[fold]
        try:
            outputs = self._outputs(run.fitted, candidate, fold)
        except (ValueError, RuntimeError):  # The inputs have another width.
            return False
        rows = self.dataset.split.folds[fold].validation
        unbounded = run.objective.predictions(outputs) * scale.scale + scale.centre
        loss = self.dataset.mean_loss(unbounded, rows)
        recorded = run.history.validation_loss[run.kept_epoch - 1] * run.objective.loss_unit(
            scale.scale
        )
        return math.isclose(loss, recorded, rel_tol=tolerance, abs_tol=1e-9)

    def _record(self, candidate: Candidate, fold: int, run: Run) -> None:
        dataset, rows = self.dataset, self.dataset.split.folds[fold]
        weights = dataset.weights[rows.validation]
        held_out = self._held_out(run, fold)
        if held_out.size <= self._room:
            self._kept[candidate, fold], self._room = held_out, self._room - held_out.size
        losses = weights * dataset.row_losses(held_out, rows.validation)
        unit = dataset.objective.loss_unit(self._scales[fold].scale)
        self._finished[candidate][fold] = Trial(
            candidate,
            fold_curves=[_curves(run) * np.array([[unit], [unit], [1]])],
            kept_epochs=[run.kept_epoch],
            panel_losses=[np.bincount(rows.panels, losses, minlength=PANELS).astype(float)],
            weights=[float(weights.sum())],
            fold_constants=[self._constant_losses(fold)],
            blew_up=[run.diverged or not np.isfinite(losses).all()],
        )

    def _prepare(self, fold: int, encoding: Encoding) -> tuple[Preprocessor, Fold]:
        return self.dataset.prepare(self.dataset.split.folds[fold], encoding, fold)

    def _held_out(self, run: Run, fold: int) -> Floats:
        return self._scales[fold].undo(run.objective.predictions(run.held_out))

    def _score_constant(self, fold: int) -> Floats:
        dataset, rows = self.dataset, self.dataset.split.folds[fold]
        guess = dataset.constant_guess(rows.train)
        return np.array([dataset.mean_loss(guess, part) for part in (rows.train, rows.validation)])


@contextmanager
def open_runner(
    dataset: Dataset, trainer: Trainer, work: Work, progress: Progress, folder: Path | None = None
) -> Iterator[Runner]:
    """A runner with its workers started. Without `folder`, runs are kept until the block ends."""
    if work.cluster and trainer.parallelism != "threads":
        raise SnugfitError("--cluster is for the built-in network on CPUs. Leave it out.")
    with ExitStack() as held:
        # With one BLAS thread, whitening and predictions do not depend on the number of cores.
        held.enter_context(threadpool_limits(1, "blas"))
        workers: Workers = Threads(work.jobs, has_time=work.time_limit is None)
        if work.cluster:
            workers = held.enter_context(_cluster(work.cluster))
        trainer.prepare(progress.say)
        folder = folder or Path(held.enter_context(TemporaryDirectory()))
        yield Runner(dataset, trainer, workers, progress, folder, work.deadline)


def _cluster(address: str) -> AbstractContextManager[Workers]:
    if find_spec("distributed") is None:
        raise SnugfitError('--cluster needs Dask. Install the extra: pip install "snugfit[dask]"')
    from snugfit.training.cluster import connected

    return connected(address)


def _work(recipe: Recipe) -> int:
    """Roughly how long it trains, beside other recipes."""
    return recipe.epochs * recipe.penalized_values(inputs=32, outputs=1)


def _curves(run: Run) -> Floats:
    history = run.history
    return np.array([history.train_loss, history.validation_loss, history.weight_norm])
