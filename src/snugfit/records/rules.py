"""The ranges that options and settings may take, as types, and the check that enforces them."""

import sys
from collections.abc import Mapping
from dataclasses import MISSING
from functools import cache
from typing import Annotated, Any, cast, get_args, get_type_hints

import msgspec
from msgspec import Meta, inspect

from snugfit.records.errors import SnugfitError, listing

_LARGEST = sys.float_info.max

Finite = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST, description="a finite number")]
Positive = Annotated[float, Meta(gt=0, le=_LARGEST, description="a number above 0")]
NotNegative = Annotated[float, Meta(ge=0, le=_LARGEST, description="a number of 0 or more")]
Fraction = Annotated[float, Meta(ge=0, lt=1, description="at least 0 and below 1")]
Share = Annotated[float, Meta(gt=0, lt=1, description="above 0 and below 1")]
Count = Annotated[int, Meta(ge=1)]
Seed = Annotated[int, Meta(ge=0, le=2**32 - 1)]
Jobs = Annotated[
    int,
    Meta(ge=-1024, extra={"not": 0}, description="a number of threads, or -1 for one per core"),
]


def whole(least: int, most: int | None = None) -> Any:
    """A type for `check`: the whole numbers from `least` to `most`, both included."""
    return Annotated[int, Meta(ge=least, le=most)]


def check(name: str, value: object, kind: Any) -> Any:
    """`value` as a plain Python value of the type `kind`, or an error that gives the rule."""
    rule, excluded = _describe(kind)
    try:
        plain = msgspec.convert(_without_numpy(value), kind, strict=kind is not bool)
        # msgspec would also make a record out of a dict, dropping any key that is misspelt.
        if plain not in excluded and not isinstance(value, Mapping):
            return plain
    except msgspec.ValidationError:
        pass
    raise SnugfitError(f"{name} must be {rule}; got {value!r}.")


def check_fields(record: object, *names: str) -> None:
    """Check a frozen dataclass's fields, or those named, and replace them with plain values."""
    kinds = field_types(cast(Any, type(record)))
    for name in names or kinds:
        # Defaults need no check, and a study makes a thousand recipes that hold mostly those.
        if (value := getattr(record, name)) is not getattr(type(record), name, MISSING):
            object.__setattr__(record, name, check(name, value, kinds[name]))


@cache
def field_types(record_type: type) -> dict[str, Any]:
    return get_type_hints(record_type, include_extras=True)


def _without_numpy(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_without_numpy(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


@cache
def _describe(kind: Any) -> tuple[str, list[object]]:
    """A type's rule in words, and any values that are excluded from inside its range."""
    info, ending = inspect.type_info(kind), ""
    if isinstance(info, inspect.UnionType):
        info, ending = info.types[0], ", or none"
    match info:
        case inspect.Metadata(extra_json_schema={"description": str(rule)}, extra=extra):
            return rule + ending, list((extra or {}).values())
        case inspect.LiteralType():  # msgspec would sort the choices.
            rule = f"one of {listing(get_args(get_args(kind)[0] if ending else kind))}"
        case inspect.IntType(ge=least, le=most):
            rule = f"a whole number from {least} to {most:,}" if most else ""
            rule = rule or f"a whole number of {least} or more"
        case inspect.DataclassType(cls=record_type):
            rule = f"a snugfit.{record_type.__name__}"
        case _:
            rule = "true or false"
    return rule + ending, []
