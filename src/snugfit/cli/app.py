"""The `snugfit` command. Each command imports what it needs as it runs, so `--help` is quick."""

from typing import Annotated

import typer

from snugfit.cli.afterwards import compare, evaluate
from snugfit.cli.study import demo, export, fit, predict, refit, test
from snugfit.cli.tools import diagnose, lesson

app = typer.Typer(
    help="Train neural networks that generalize, and see the evidence.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (demo, fit, compare, test, refit, predict, evaluate, export, diagnose, lesson):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"snugfit {version('snugfit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass
