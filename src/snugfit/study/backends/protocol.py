"""What a study needs from the kind of network that it trains."""

from typing import Any, Protocol

from snugfit.data.folds import FoldRows
from snugfit.model.model import Model
from snugfit.records.recipe import Recipe
from snugfit.records.summary import DataSummary
from snugfit.study.dataset import Dataset, RawData
from snugfit.study.options import Options, Sources
from snugfit.study.search.search import Search
from snugfit.study.store.folder import Folder
from snugfit.training.protocol import Trainer


class Backend(Protocol):
    """Implemented by `BuiltInBackend` and `ModuleBackend`."""

    default_folds: int | None
    """`None` lets their number follow the rows."""
    loss: Any
    """The user's loss function, or `None`."""

    def read(self, sources: Sources, options: Options) -> RawData: ...

    def prepare(self, dataset: Dataset, options: Options) -> Dataset:
        """Check the network against the data, and add what a study must know about it."""

    def search(self, dataset: Dataset, options: Options) -> Search:
        """The search, with this kind of network's default recipe and policy."""

    def trainer(
        self, dataset: Dataset, device: str, recipe: Recipe, rows: FoldRows, trainings: int
    ) -> Trainer:
        """The last three arguments describe the work to come, for an estimate of its time."""

    def restore(self, folder: Folder, summary: DataSummary, model: Model) -> Dataset:
        """The dataset of the study in a folder."""
