"""Examines a user's module and loss on the first fold, before any run."""

from dataclasses import replace

import numpy as np

from snugfit.model.module import ModuleForm
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.recipe import BUILT_IN_ONLY
from snugfit.records.summary import Notice
from snugfit.study.modules.naming import resolved
from snugfit.study.modules.own import OwnModule
from snugfit.study.options import Options, Sources
from snugfit.study.problem import Problem
from snugfit.training.pytorch.architecture import Architecture, fingerprint, first_rows
from snugfit.training.pytorch.checks import check_evaluation_rows, check_module
from snugfit.training.pytorch.devices import CPU, find_device
from snugfit.training.pytorch.ending import final_linear_layer
from snugfit.training.pytorch.evaluation import raw_outputs
from snugfit.training.pytorch.judging import OwnObjective
from snugfit.training.pytorch.layers import dropout_rates, weights_of
from snugfit.training.pytorch.losses import OwnLoss
from snugfit.training.pytorch.rows import Rows
from snugfit.training.pytorch.seeding import forked


def adopt(problem: Problem, sources: Sources, options: Options) -> tuple[OwnModule, list[Notice]]:
    factory, function = resolved("model", sources.model), resolved("loss", sources.loss)
    _check_settings(options, function)
    device, fold = find_device(options.device), problem.prepare_fold(0, "plain").fold
    # The user's loss is checked on the targets that it will get, which are in the user's units.
    targets = problem.targets[problem.split.folds[0].train].astype(np.float32)
    fold = replace(fold, train=replace(fold.train, targets=targets))
    module, _ = Architecture(factory).start(fold, device)
    identity = fingerprint(module)
    loss = None if function is None else OwnLoss.of(function, device)
    notices = check_module(module, fold, loss)
    for name, rows in (("validation", problem.split.validation), ("test", problem.split.test)):
        if isinstance(problem.inputs, Rows) and len(rows):
            check_evaluation_rows(name, problem.inputs[rows], module)

    with forked(fold.seed, device):
        batch = first_rows(fold)
        shape = tuple(raw_outputs(module, [batch]).shape[1:])
        own = loss and OwnObjective(problem.objective, OwnLoss.of(function, CPU), shape)
        may_standardize = not fold.classes and (not own or own.wants_the_targets(targets))
        final_layer = final_linear_layer(module, batch) if may_standardize else None
    signature = own.signature() if own else 0.0
    form = ModuleForm(
        output_shape=shape,
        final_layer=final_layer,
        loss_name=loss.name if loss else None,
        loss_signature=signature,
        has_dropout=bool(dropout_rates(module)),
        weights=sum(values.numel() for values in weights_of(module)),
        parameters=sum(values.numel() for values in module.parameters() if values.requires_grad),
        fingerprint=f"{identity} {signature:.5g}",
    )
    return OwnModule(form, factory, function), notices


def _check_settings(options: Options, function: object) -> None:
    if idle := {*BUILT_IN_ONLY} & {*options.set, *options.vary}:
        raise SnugfitError(
            f"{listing(sorted(idle))} describes the built-in network, and would change nothing in "
            "your module. Leave it out, and make that change in the module."
        )
    if function is not None and (isinstance(function, type) or not callable(function)):
        raise SnugfitError(
            f"loss must be a function of (outputs, targets), like nn.MSELoss(); got {function!r}."
        )
    if function is not None and options.recipe_loss:
        raise SnugfitError("There is a loss in the recipe, and a loss function too. Drop one.")
