"""The options that both groups of commands take, and output as JSON and on standard error."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snugfit.records.errors import SnugfitError, printable

if TYPE_CHECKING:
    from snugfit.records.summary import Notice

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Fix a setting, such as hidden=64x64."),
]
Vary = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=A,B", help="Compare these values; several give the grid."),
]
Sheet = Annotated[str | None, typer.Option(help="The sheet of an xlsx file.")]
Encoding = Annotated[str | None, typer.Option(help="The file's text encoding, such as cp1250.")]


def check_names_a_page(out: Path | None) -> None:
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise SnugfitError(f"--out names a web page, so it must end in .html; got {out}.")


def show_json(record: object) -> None:
    """Print plain data or records as one line of JSON, in ASCII so that any console shows it."""
    import json

    from snugfit.records.storage import plain_data

    print(json.dumps(plain_data(record)))


def say(message: str) -> None:
    """Print a message on standard error, apart from the command's result."""
    print(printable(message), file=sys.stderr)


def say_notices(notices: Sequence["Notice"]) -> None:
    for notice in notices:
        say(f"Note: {notice.message}")
