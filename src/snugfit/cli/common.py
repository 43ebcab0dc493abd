"""What all commands share: option types, and printing that treats users' text as text."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from snugfit.records.errors import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, typer.Option(help="Seeds the split, the starting weights and the batches.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Fix a setting, such as hidden=64x64."),
]
Vary = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=A,B", help="Compare these values; several give the grid."),
]
Jobs = Annotated[int | None, typer.Option(help="Threads to use.  [default: one per core]")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of an xlsx file.")]
Encoding = Annotated[str | None, typer.Option(help="The file's text encoding, such as cp1250.")]
Module = Annotated[
    str | None,
    typer.Option("--model", metavar="FILE.py:NAME", help="What makes your own PyTorch module."),
]
Loss = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="Your module's own loss function.")
]


def show(*parts: "RenderableType") -> None:
    """Print text and rich tables. No string is markup, and an indented one never wraps."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for part in parts:
        if isinstance(part, str):
            console.print(
                printable(part), soft_wrap=part.startswith("  ") or not console.is_terminal
            )
        else:
            console.print(part)


def show_json(record: object) -> None:
    """Plain data or records, as one line of ASCII that any console can carry."""
    import json

    from snugfit.records.storage import plain_data

    print(json.dumps(plain_data(record)))


def say(message: str) -> None:
    """A message that is not the command's result, so on standard error."""
    print(printable(message), file=sys.stderr)
