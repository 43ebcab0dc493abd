"""Sets up a fit of a user's module, on a table or on the module's own kinds of data."""

from dataclasses import replace

from torch.utils.data import DataLoader

from snugfit.study import tables
from snugfit.study.folder import Folder
from snugfit.study.modules import arrays
from snugfit.study.modules.adoption import adopt
from snugfit.study.modules.kinds import is_table
from snugfit.study.modules.reopening import files_of
from snugfit.study.modules.search import module_design
from snugfit.study.options import Options, Sources
from snugfit.study.plan import Plan
from snugfit.study.sealing import sealed_rows
from snugfit.study.setup import Setup
from snugfit.training.protocol import Job


def set_up_module(sources: Sources, options: Options, folder: Folder | None) -> Setup:
    gathered = (tables.gather if is_table(sources) else arrays.gather)(sources, options)
    plan = Plan(options, gathered.rows, gathered.digests, files=files_of(sources))
    kept_test = sealed_rows(folder, plan, gathered.table.frame)
    folded = replace(options, folds=options.folds or 1)
    if isinstance(gathered, arrays.Gathered):
        problem, data, notices = arrays.pose(gathered, folded, kept_test)
    else:
        problem, data, notices = tables.pose(gathered, folded, kept_test)
    module, remarks = adopt(problem, sources, options)
    problem = replace(problem, module=module)

    fold = problem.prepare_fold(0, "plain").fold
    batch_size = sources.data.batch_size if isinstance(sources.data, DataLoader) else None
    design, per_fold = module_design(module.form, options, len(fold.train), batch_size)
    trainings = per_fold * len(problem.split.folds) + bool(options.single or options.roles.time)
    return Setup(
        plan=replace(plan, module=module.form.fingerprint),
        snapshot=gathered.table.frame,
        problem=problem,
        data=data,
        notices=notices + remarks,
        design=design,
        trainer=module.trainer(options.device, Job((design.base,), fold), trainings),
    )
