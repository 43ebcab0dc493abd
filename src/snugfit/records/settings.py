"""Recipe settings as people type and read them: `hidden=64x64`, `l2=1e-4,1e-3`, `patience=none`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

from snugfit.records import limits
from snugfit.records.errors import SnugfitError, suggestion
from snugfit.records.recipe import SETTING_TYPES, Keyword, Recipe
from snugfit.records.rules import check

_WORDS = {"none": None, "true": True, "false": False}
_KEYWORD = "model."
_TUPLES = ("hidden", "betas")


def parse_set(options: Iterable[str]) -> dict[str, Any]:
    """Read `--set NAME=VALUE` options."""
    return {name: _parse(name, text) for name, text in _assignments(options, "--set").items()}


def parse_vary(options: Iterable[str]) -> dict[str, list[Any]]:
    """Read `--vary NAME=VALUE,VALUE` options."""
    return {
        name: [_parse(name, value) for value in text.split(",")]
        for name, text in _assignments(options, "--vary").items()
    }


def parse_cost(options: Iterable[str]) -> dict[str, Any]:
    """Read `--cost CLASS=PRICE` options. A class may hold `=`, as `>=50K` does."""
    parts = [option.rpartition("=") for option in options]
    if odd := [price for _, equals, price in parts if not equals]:
        raise SnugfitError(f"--cost takes CLASS=PRICE, such as bad=20; got {odd[0]!r}.")
    return {label.strip(): _scalar(price) for label, _, price in parts}


def checked(name: str, value: object) -> Any:
    """One recipe setting as a plain Python value. An unknown name or a bad value is refused."""
    if is_keyword(name) and name.removeprefix(_KEYWORD).isidentifier():
        return check(name, value, Keyword)
    if name not in SETTING_TYPES:
        raise SnugfitError(f"A recipe has no setting {name!r}. {suggestion(name, SETTING_TYPES)}")
    return check(name, value, SETTING_TYPES[name])


def changed(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """A copy of the recipe with these settings, which are checked first."""
    plain = {name: checked(name, value) for name, value in settings.items()}
    keywords = {n.removeprefix(_KEYWORD): plain.pop(n) for n in settings if is_keyword(n)}
    if keywords:
        plain["model"] = tuple(sorted((dict(recipe.model) | keywords).items()))
    return replace(recipe, **plain)


def is_keyword(name: str) -> bool:
    """Whether a setting is `model.NAME`, a keyword for the function that makes a user's module."""
    return name.startswith(_KEYWORD)


def of(recipe: Recipe) -> dict[str, Any]:
    """Every setting by name, with `model.NAME` for each of the factory's keywords."""
    own = {name: value for name, value in vars(recipe).items() if name != "model"}
    return own | {_KEYWORD + name: value for name, value in recipe.model}


def grid(base: Recipe, vary: Mapping[str, Sequence[Any]]) -> list[Recipe]:
    """The base recipe with every combination of the varied values, without repeats."""
    limits.RECIPES.check(math.prod(map(len, vary.values())))
    combinations = (dict(zip(vary, values, strict=True)) for values in product(*vary.values()))
    return list(dict.fromkeys(changed(base, settings) for settings in combinations))


def differences(recipe: Recipe, other: Recipe) -> dict[str, Any]:
    """The settings of `recipe` that `other` does not share."""
    theirs = of(other)
    return {name: value for name, value in of(recipe).items() if value != theirs.get(name, ...)}


def spell(value: object) -> str:
    """A setting's value as `--set` takes it."""
    if isinstance(value, tuple | list):
        return "x".join(map(spell, value)) or "none"
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else str(value).lower()


def spell_all(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={spell(value)}" for name, value in settings.items())


def _assignments(options: Iterable[str], flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for option in options:
        name, equals, text = option.partition("=")
        name = name.strip().replace("-", "_")
        if not equals:
            raise SnugfitError(f"{flag} takes NAME=VALUE, such as dropout=0.3; got {option!r}.")
        if name in found:
            raise SnugfitError(f"{flag} names {name} twice. Give each setting once.")
        found[name] = text
    return found


def _parse(name: str, text: str) -> Any:
    text = text.strip() if is_keyword(name) else text.strip().lower()
    if name in _TUPLES:
        return () if text in ("none", "()", "") else tuple(map(_scalar, text.split("x")))
    return _scalar(text)


def _scalar(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return _WORDS.get(text.lower(), text)
