"""The options that several commands share, and their output as JSON and on standard error."""

import sys
from typing import Annotated

import typer

from snugfit.records.errors import printable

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
Names = Annotated[
    str | None, typer.Option(metavar="A,B,C", help="The columns of a file that has no header.")
]
Module = Annotated[
    str | None,
    typer.Option("--model", metavar="FILE.py:NAME", help="What makes your own PyTorch module."),
]
Loss = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="Your module's own loss function.")
]


def show_json(record: object) -> None:
    """Print plain data or records as one line of JSON, in ASCII so that any console shows it."""
    import json

    from snugfit.records.storage import plain_data

    print(json.dumps(plain_data(record)))


def say(message: str) -> None:
    """Print a message on standard error, apart from the command's result."""
    print(printable(message), file=sys.stderr)
