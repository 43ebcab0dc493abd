"""The command and the Python that repeat a study."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from snugfit.data.tables.schema import Roles
from snugfit.records.recipe import Recipe
from snugfit.records.settings import differences, spell
from snugfit.study.modules.kinds import is_table
from snugfit.study.options import Options, Sources


def command(sources: Sources, options: Options, out: Path | None) -> str | None:
    """`None` when the data came from memory."""
    if any(_path(source) is None for source in vars(sources).values() if source is not None):
        return None
    arguments = _arguments(sources, options, out or Path("study"))
    if base := arguments.pop("base", None):
        fixed = {name: value for name, value in vars(base).items() if name in options.fixed}
        fixed = {name: value for name, value in fixed.items() if name not in options.vary}
        arguments["set"] = fixed | options.set
    flags = (word for name, value in arguments.items() for word in _flags(name, value))
    return shlex.join(["snugfit", "fit", os.fspath(sources.data), *flags])


def python(sources: Sources, options: Options, out: Path | None) -> str:
    arguments = {name: repr(value) for name, value in _arguments(sources, options, out).items()}
    if options.base:
        changes = differences(options.base, Recipe()).items()
        arguments["base"] = f"snugfit.Recipe({', '.join(f'{k}={v!r}' for k, v in changes)})"
    for name, source in vars(sources).items():
        if source is not None:
            arguments[name] = repr(path) if (path := _path(source)) else name
    if isinstance(sources.data, tuple):
        arguments["data"] = "(X, y)"
        arguments.pop("target", None)
    words = [arguments.pop("data"), *(f"{name}={text}" for name, text in arguments.items())]
    return f"import snugfit\n\nstudy = snugfit.fit({', '.join(words)})"


def _arguments(sources: Sources, options: Options, out: Path | None) -> dict[str, Any]:
    """`fit`'s keyword arguments that are not at their defaults."""
    given, usual = (_flat(one) for one in (options, Options(roles=Roles(target=""))))
    changed = {name: value for name, value in given.items() if value != usual[name]}
    paths = {
        "validation": _path(sources.validation),
        "test": _path(sources.test),
        "model": _path(sources.model),
        "loss": _path(sources.loss),
        "out": _path(out),
    }
    if not is_table(sources):
        changed.pop("target")
    return changed | {name: path for name, path in paths.items() if path}


def _flat(options: Options) -> dict[str, Any]:
    rest = dict(vars(options))
    return {**vars(rest.pop("roles")), **vars(rest.pop("reading")), **rest}


def _path(source: object) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def _flags(name: str, value: Any) -> Iterator[str]:
    flag = f"--{name.replace('_', '-')}"
    if name == "set":
        value = tuple(f"{setting}={spell(one)}" for setting, one in value.items())
    elif name == "vary":
        value = tuple(f"{setting}={','.join(map(spell, many))}" for setting, many in value.items())
    for one in value if isinstance(value, tuple) else (value,):
        yield from (flag,) if one is True else (flag, str(one))
