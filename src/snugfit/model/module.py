"""What a model holds of a user's module: its weights and a few facts, but never its code."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from snugfit.model.ensemble import Ensemble
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.network import Fitted
from snugfit.records.recipe import Recipe
from snugfit.records.storage import write_whole
from snugfit.tasks import Scorer, TargetScale, Task
from snugfit.torch.optional import ModuleInfo

if TYPE_CHECKING:
    from torch import nn

FACTORY_NEEDED = (
    "This model is your own PyTorch module, and snugfit stores no code. Give it again: "
    "--model nets.py:make_net, or snugfit.load(path, model=make_net)."
)
UNBOUNDED = TargetScale(low=-sys.float_info.max, high=sys.float_info.max)


@dataclass(frozen=True, eq=False)
class _WeightsAlone:
    stored: Mapping[str, Any]

    def outputs(self, inputs: Any) -> Floats:
        raise SnugfitError(FACTORY_NEEDED)

    def tensors(self) -> Mapping[str, Any]:
        return self.stored


def restore_module(tensors: Mapping[str, Any], recipe: Recipe, factory: Any) -> Fitted:
    """On the CPU, wherever it was trained. Without the factory it cannot predict."""
    if factory is None:
        return _WeightsAlone(tensors)
    from snugfit.torch.devices import CPU
    from snugfit.torch.fitted import FittedModule
    from snugfit.torch.module import Architecture

    fitted = FittedModule(Architecture(factory), tensors, recipe, CPU)
    fitted.module()  # A factory that does not match is refused now, not at the first prediction.
    return fitted


def scorer_for(task: Task, info: ModuleInfo | None, loss: Any) -> Scorer:
    """The task, or the user's loss function, which must be the one that was fitted with."""
    if info is None or not info.loss_name:
        if loss is not None:
            raise SnugfitError("This study was fitted with the usual loss. Leave yours out.")
        return task
    if loss is None:
        raise SnugfitError(
            f"This study is judged by a loss function ({info.loss_name}), and snugfit "
            "stores no code. Give it again: --loss nets.py:NAME, or loss= in Python."
        )
    from snugfit.torch.devices import CPU
    from snugfit.torch.losses import OwnLoss, OwnScorer

    scorer = OwnScorer(task, OwnLoss.of(loss, CPU), info.output_shape)
    # No rows can be made up for a loss of arrays, so it is known by its name alone.
    if info.arrays and scorer.loss.name == info.loss_name:
        return task
    if info.arrays or not math.isclose(scorer.signature(), info.loss_signature, rel_tol=1e-4):
        raise SnugfitError(
            f"The loss must be the one that the study was fitted with ({info.loss_name}), "
            f"and {scorer.loss.name} {'has another name' if info.arrays else 'gives other values'}."
        )
    return scorer


def plain_module(ensemble: Ensemble, info: ModuleInfo) -> "nn.Module":
    import torch

    from snugfit.torch.fitted import FittedModule

    if len(ensemble.members) != 1:
        raise SnugfitError(
            f"This model averages {len(ensemble.members)} modules, so no one module stands for it. "
            "Fit with single=True or folds=1."
        )
    fitted, units = ensemble.members[0].fitted, ensemble.members[0].preprocessor.target_scale
    if not isinstance(fitted, FittedModule):
        raise SnugfitError(FACTORY_NEEDED)
    module = fitted.module()
    if info.final_layer is not None:
        last: Any = module.get_submodule(info.final_layer)
        limits, reach = torch.finfo(last.bias.dtype), abs(units.centre) + 5 * units.scale
        # In bfloat16, answers near 1,000 would move in steps of 4. float16 ends at 65,504.
        if limits.bits == 16 and reach > min(units.scale / 10 / limits.eps, limits.max):
            last.float().register_forward_pre_hook(_in_own_type)
        with torch.no_grad():
            last.weight.mul_(units.scale)
            last.bias.mul_(units.scale).add_(units.centre)
    return module


def _in_own_type(layer: Any, inputs: Any) -> Any:
    return inputs[0].to(layer.weight.dtype)


def save_weights(module: "nn.Module", path: Path) -> None:
    """The tensors of the module's `state_dict` and nothing else, for use without snugfit."""
    import torch
    from safetensors.torch import save

    # safetensors refuses tensors that share memory, as tied weights do.
    own = module.state_dict().items()
    state = {name: values.contiguous().clone() for name, values in own if torch.is_tensor(values)}
    write_whole(path, save(state))
