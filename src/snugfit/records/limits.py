"""The largest job that snugfit accepts. Anything larger is refused before memory is spent on it."""

from dataclasses import dataclass

from snugfit.records.errors import SnugfitError


@dataclass(frozen=True)
class Limit:
    """The `most` of something that is accepted, and the `remedy` to offer when there is more."""

    what: str
    most: int
    remedy: str

    def check(self, found: int) -> None:
        if found > self.most:
            raise SnugfitError(
                f"snugfit takes at most {self.most:,} {self.what}; found {found:,}. {self.remedy}"
            )


ROWS = Limit("rows", 20_000_000, "Fit on a sample of the rows.")
COLUMNS = Limit("columns", 50_000, "Select the columns that matter first.")
CELLS = Limit("cells (rows x columns)", 1_000_000_000, "Use fewer rows or columns.")
INPUT_CELLS = Limit(
    "encoded values (rows x inputs)", 2_000_000_000, "Use fewer rows, or --ignore large categories."
)
CLASSES = Limit("classes", 2_000, "Check the target, or pass --task regression for numbers.")
WEIGHTS = Limit("weights in a network", 100_000_000, "Use narrower layers or fewer inputs.")
EPOCHS = Limit("epochs", 10_000_000, "Lower epochs.")
RECIPES = Limit("recipes in a grid", 2_000, "Vary fewer settings or values at once.")
