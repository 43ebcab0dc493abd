"""Which decimal mark, date order and unit a column uses. What stays ambiguous is refused."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from snugfit.data.tables.census import DATES, NUMBERS, Tally
from snugfit.data.tables.numbers import CURRENCIES
from snugfit.data.tables.schema import Column, Style
from snugfit.records.errors import SnugfitError

_MARKS: tuple[Style, Style] = ("point", "comma")
_ORDERS: tuple[Style, Style] = ("day-first", "month-first")


@dataclass(frozen=True)
class Evidence:
    """What one source shows about how it was written."""

    source: str
    delimiter: str
    tallies: Mapping[str, Tally]

    def styled(self, column: Column) -> Column:
        """The column as this source writes it. `column` may know how training's source did."""
        tally = self.tallies[column.name]
        if column.kind == "date":
            return replace(column, style=self._order(column, tally))
        if column.kind != "number" or not tally.total:
            return column
        style, unit = self._mark(column, tally), self._unit(column, tally)
        return replace(column, style=style, unit=unit, delimiter=self.delimiter)

    def check_unit(self, trained: Column, now: Column) -> None:
        """A unit that training did not have may mean another scale; money and shares do not."""
        harmless = ("", trained.unit) if trained.unit else ("", "%", *CURRENCIES)
        if now.unit not in harmless:
            raise SnugfitError(
                f"Column {now.name!r} was {f'in {trained.unit}' if trained.unit else 'plain'} in "
                f"training, but {self.source} has {self.tallies[now.name].units[now.unit]}. "
                "Write it as the training table did."
            )

    @cached_property
    def _shown(self) -> set[Style]:
        """The styles that some column of numbers or dates leaves no doubt about."""
        return {
            style
            for tally in self.tallies.values()
            for styles, shapes in ((_MARKS, NUMBERS), (_ORDERS, DATES))
            for style in styles
            if style in tally.counts and tally.count(shapes) == tally.total
        }

    def _proven(self, column: Column, tally: Tally, styles: tuple[Style, Style]) -> Style | None:
        """The style that the column itself shows, or else the rest of the source."""
        own = [style for style in styles if style in tally.counts]
        if len(own) == 2:
            raise SnugfitError(
                f"Column {column.name!r} of {self.source} is written in two ways: "
                f"{tally.firsts[own[0]]} and {tally.firsts[own[1]]}. Use one way throughout."
            )
        shown = own or [style for style in styles if style in self._shown]
        return shown[0] if len(shown) == 1 else None

    def _mark(self, column: Column, tally: Tally) -> Style | None:
        if proven := self._proven(column, tally, _MARKS):
            return proven
        doubtful = tally.firsts.get("1,234") or tally.firsts.get("1.234")
        if doubtful is None:
            return None
        if column.style and column.delimiter == self.delimiter:
            return column.style
        # Where the comma is the decimal mark, files are split at semicolons.
        if self.delimiter == "," or (self.delimiter != ";" and "1,234" not in tally.counts):
            return "point"
        raise SnugfitError(
            f"Column {column.name!r} of {self.source} has {doubtful}, and nothing shows whether "
            "that mark is for decimals or thousands. Remove the thousands marks, or add a zero "
            "to the decimals."
        )

    def _order(self, column: Column, tally: Tally) -> Style | None:
        order = self._proven(column, tally, _ORDERS) or column.style
        if order is None and (doubtful := tally.firsts.get("either-first")):
            raise SnugfitError(
                f"Column {column.name!r} of {self.source} has {doubtful}, and nothing shows "
                "whether the day or the month comes first. Write its dates as 2024-01-31, or "
                "leave it out."
            )
        return order

    def _unit(self, column: Column, tally: Tally) -> str:
        # A bare number beside percentages might be a share or a percentage.
        units = [unit for unit in tally.units if unit or "%" in tally.units]
        if len(units) > 1:
            raise SnugfitError(
                f"Column {column.name!r} of {self.source} mixes units: {tally.units[units[0]]} "
                f"and {tally.units[units[1]]}. Use one unit throughout."
            )
        return units[0] if units else ""
