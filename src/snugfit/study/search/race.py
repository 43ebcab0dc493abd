"""The built-in network's search: a few very different recipes race for places in the blend."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from snugfit.data.encoding import Encoding, extra_inputs
from snugfit.records import settings
from snugfit.records.errors import counted
from snugfit.study.options import Effort
from snugfit.study.runner import Runner
from snugfit.study.search.search import STEP, Search
from snugfit.study.search.students import grow_trees_meanwhile, race_student
from snugfit.study.search.sweeps import count_trainings, run_sweeps
from snugfit.study.selection import Selector
from snugfit.study.trials import Candidate, ranked

LONGER = 2.5
"""The racing recipes train about this many times as long as the sweeps."""

_FIRST_ROUND = 0.4
"""Of a small table's folds. A large table's first round is on the experiment's folds."""
_FINALISTS: dict[Effort, int] = {"quick": 3, "normal": 6, "thorough": 8}
_MOVES: dict[Effort, int] = {"quick": 0, "normal": 0, "thorough": 3}
_ROWS_FOR_WIDE, _ROWS_FOR_WIDEST = 2_000, 100_000
_LEAST_STEPS = 200
_BEYOND_LINEAR = 0.98
"""Large networks are tried once a small one gets below this share of the linear model's loss."""
_RIDGE_ROWS = 3.0
"""The ridge penalty is this over the number of rows: a fixed prior, which more data outweighs."""
_MOST_CELLS = 100_000_000
"""What another encoding of all folds' training rows may take: 400 MB."""


@dataclass(frozen=True)
class _Variant:
    """Changes to the base recipe."""

    efforts: str
    """The first letters of the efforts that run it."""
    encoding: Encoding
    changes: dict[str, Any]
    length: float = LONGER
    """Its epochs, as a multiple of the base recipe's."""
    batch: int = 1
    """Multiplies its batch size, since Muon's steps on wide layers are dear."""


_WITH_MUON = 2.0
_DEEP = {"hidden": (64, 64, 64), "optimizer": "muon", "ema": 1.0}
_STEPS = _DEEP | {"activation": "silu", "lr": 0.02, "weight_decay": 0.15}
_SURFACES = _DEEP | {"dropout": 0.05, "weight_decay": 0.1}
_SHALLOW = {"hidden": (128,), "ema": 3.0, "dropout": 0.3, "weight_decay": 0.05}

# Picked one after another for what each added to a blend on 24 public tables, so each covers a
# kind of table that the others do not.
_SMALL = [
    # Steps and thresholds that act together.
    _Variant("qnt", "bins", _STEPS, _WITH_MUON),
    # Smooth and precise, or columns that nearly repeat each other.
    _Variant("qnt", "whitened", {"activation": "silu", "weight_decay": 0.03, "input_l1": 1e-3}),
    # Many columns that each matter a little.
    _Variant("nt", "bins", _SHALLOW | {"input_l1": 1e-3}),
    # A few columns that matter among many that do not.
    _Variant(
        "qnt", "bins", {"activation": "silu", "lr": 0.02, "weight_decay": 0.15, "input_l1": 4e-3}
    ),
    _Variant("nt", "plain", {"weight_decay": 0.05, "input_l1": 4e-3}),
    # Words and values that act together.
    _Variant(
        "qnt", "lookups", {"hidden": (32,), "input_scale": 0, "ema": 1.0, "dropout": 0.3}, 0.4
    ),
    _Variant("t", "whitened", {"weight_decay": 0.15, "input_l1": 4e-3}),
    _Variant("t", "bins", {"activation": "silu", "weight_decay": 0.01, "input_l1": 3e-4}),
    _Variant("t", "plain", _SURFACES, _WITH_MUON),
]
_SMOOTH = _DEEP | {"activation": "silu", "dropout": 0.05, "weight_decay": 0.1}
_FINE_STEPS = _STEPS | {"hidden": (64, 48, 32), "dropout": 0.05, "weight_decay": 0.1}
# Their layers grow with the rows.
_LARGE = [
    # Curved surfaces, along the columns and then along their principal components.
    _Variant("qnt", "plain", _SMOOTH | {"lr": 0.03, "dropout": 0.1}, 3.0, batch=2),
    _Variant("nt", "whitened", _SMOOTH | {"lr": 0.03}, 3.0, batch=2),
    # Many fine steps that act together.
    _Variant("qnt", "bins", _FINE_STEPS | {"input_l1": 1e-4}, _WITH_MUON),
    _Variant("t", "plain", _SURFACES, 3.0),
    _Variant("nt", "bins", _SHALLOW | {"hidden": (64, 32), "dropout": 0.25}),
    _Variant("t", "bins", _SHALLOW),
]


@dataclass(frozen=True)
class TablePolicy:
    """The sweeps, small recipes, and large ones if they may pay; the best finish all folds."""

    sweeps: bool
    blends = True

    def trainings(self, search: Search) -> int:
        variants = sum(search.effort[0] in variant.efforts for variant in _SMALL + _LARGE)
        return count_trainings(search) + 3 + variants + _MOVES[search.effort]

    def explore(self, search: Search, runner: Runner) -> None:
        if self.sweeps:
            run_sweeps(search, runner)
        rows = max(runner.dataset.split.summary.train_rows)
        folds = min(runner.folds.experiment, math.ceil(_FIRST_ROUND * runner.folds.count))
        ridge = float(f"{_RIDGE_ROWS / rows:.2g}")
        linear = [  # One shrinks every weight, and one turns inputs off.
            search.candidate({"hidden": (), **changes})
            for changes in ({"input_scale": 0, "l2": ridge}, {"l2": 1e-3, "input_l1": 3e-3})
            if "hidden" not in search.fixed
        ]
        runner.train(search.twins(*linear), "Linear models", runner.folds.experiment)
        grow_trees_meanwhile(search, runner)
        entrants = _entrants(_SMALL, 1, search, runner)
        _heats(entrants, "Other recipes", search, runner, folds)

        if rows >= _ROWS_FOR_WIDE and _is_beyond_linear(search, runner, folds):
            growth = 2 if rows < _ROWS_FOR_WIDEST else 1 if search.effort == "quick" else 4
            large = _entrants(_LARGE, growth, search, runner)
            _heats(large, "Larger networks", search, runner, folds)
            entrants += large
        step = f"Besides the regularizers, {counted(len(entrants), 'other recipe')} ran"
        if folds < runner.folds.count:
            step += f" on up to {counted(folds, 'fold')}, and the most useful finished the rest"
        search.steps.append(f"{step}.")
        if folds < runner.folds.experiment:
            # So few rows are a poor guide, so all go on that are not far behind.
            going_on = _going_on(entrants, search, runner, folds)
            runner.train(search.twins(*going_on), "More folds", runner.folds.experiment)
        race_student(search, runner)
        if runner.folds.experiment < runner.folds.count:
            finalists = _useful(search, runner, runner.folds.experiment)
            runner.train(search.twins(*finalists[: _FINALISTS[search.effort]]), "The last folds")
        _move_best(search, runner)


def _entrants(
    variants: Iterable[_Variant], growth: int, search: Search, runner: Runner
) -> list[Candidate]:
    """The variants that suit the effort and the table, with layers `growth` times as wide."""
    found, base, rows = [], search.base, max(runner.dataset.split.summary.train_rows)
    for variant in (one for one in variants if search.effort[0] in one.efforts):
        changes, suits = dict(variant.changes), _suits(variant.encoding, runner)
        if not suits and variant.encoding == "lookups":
            continue
        # Muon's steps cost the same at any batch size.
        is_muon = changes.get("optimizer") == "muon"
        least_batch = (
            256 if is_muon and rows >= 5_000 else 128 * (is_muon or rows >= _ROWS_FOR_WIDE)
        )
        changes["batch_size"] = (
            base.batch_size and max(base.batch_size, least_batch) * variant.batch
        )
        steps = math.ceil(rows / (changes["batch_size"] or rows))
        least = min(math.ceil(_LEAST_STEPS / steps), base.epochs)
        length = min(
            variant.length, _WITH_MUON if is_muon and search.effort == "quick" else math.inf
        )
        changes["epochs"] = max(math.ceil(base.epochs * length), least)
        changes["hidden"] = tuple(growth * width for width in changes.get("hidden", base.hidden))
        found.append(search.candidate(changes, variant.encoding if suits else "plain"))
    return list(dict.fromkeys(found))


def _heats(
    entrants: list[Candidate], label: str, search: Search, runner: Runner, folds: int
) -> None:
    """Train all on the first fold, and those that go on, on so many."""
    runner.train(search.twins(*entrants), label, 1)
    if folds > 1:
        runner.train(search.twins(*_going_on(entrants, search, runner, 1)), label, folds)


def _going_on(
    entrants: list[Candidate], search: Search, runner: Runner, folds: int
) -> list[Candidate]:
    """Those that are useful on the first so many folds, or not clearly behind."""
    useful = _useful(search, runner, folds)
    return [one for one in entrants if one in useful or not search.is_behind(runner, one, folds)]


def _is_beyond_linear(search: Search, runner: Runner, folds: int) -> bool:
    trials = ranked(runner.trials.on_folds(folds))
    linear = [trial for trial in trials if search.role(trial.candidate) == "linear"]
    return not linear or trials[0].validation_loss < _BEYOND_LINEAR * linear[0].validation_loss


def _useful(search: Search, runner: Runner, folds: int) -> list[Candidate]:
    """The best on the first so many folds, and then the members of their blend, by share.

    The best is one without a teacher, since the study's later questions need such a recipe.
    """
    selector = Selector(runner, folds)
    if not (trials := search.eligible(selector.trials)):
        return []
    untaught = [trial.candidate for trial in ranked(trials) if not trial.candidate.teacher]
    shares = dict.fromkeys(search.twins(*untaught)[:1], 1.0)
    for trial, share in selector.blend(trials).shares.items():
        whole = search.twins(trial.candidate)[0]
        shares[whole] = shares.get(whole, 0) + share
    return sorted(shares, key=lambda one: -shares[one])


def _move_best(search: Search, runner: Runner) -> None:
    """Move the strengths of the best few recipes a step each, as their diagnoses point."""
    moved: dict[Candidate, str] = {}
    # Early stopping hides overfitting, so the twin that trained to the end is diagnosed.
    untaught = (t for t in ranked(runner.trials.contenders()) if not t.candidate.teacher)
    best = dict.fromkeys(search.twins(t.candidate)[0] for t in untaught)
    for whole in map(runner.trials.of, list(best)[: _MOVES[search.effort]]):
        if new := search.moved(runner, whole, STEP if whole.overfits else 1 / STEP):
            changes = settings.spell_all(settings.differences(new.recipe, whole.candidate.recipe))
            moved[new] = (
                f"The verdict on [{search.name(whole.candidate)}] was {whole.diagnosis.verdict}, "
                f"so it was tried at {changes}."
            )
    runner.train(search.twins(*moved), "Moving the strengths")
    search.steps += moved.values()


def _suits(encoding: Encoding, runner: Runner) -> bool:
    if encoding == "plain":
        return True
    plain, fold = runner.folds.prepared(0, "plain")
    assert plain.encoder is not None
    if encoding == "lookups":
        return plain.effects is not None and len(plain.effects.starts) - 1 > len(
            plain.effects.categories
        )
    extra = extra_inputs(encoding, len(plain.encoder.numbers))
    rows, inputs = sum(runner.dataset.split.summary.train_rows), fold.train.inputs.shape[1]
    # Bins are lookups, which take two values for each number.
    return extra is not None and rows * (inputs + min(extra, 2 * inputs)) <= _MOST_CELLS
