"""Draws blocks as HTML. The markup, styles and script are in `templates/`."""

from functools import cache
from importlib.resources import files

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from snugfit.records.arrays import Floats
from snugfit.report.blocks import Frame, Page


def render(page: Page) -> str:
    """The page as one HTML document with Plotly inlined, so that it opens offline."""
    plotly = files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8")
    return _environment().get_template("page.html").render(page=page, plotly=plotly)


def render_framed(page: Page) -> str:
    """The page in an iframe, which keeps its styles and scripts apart from a notebook's."""
    return _environment().get_template("framed.html").render(page=page, html=render(page))


def _png(values: Floats) -> str:
    """An image as a data URI: blue below 0 and orange above, more opaque further from 0."""
    from plotly.utils import image_array_to_data_uri  # Slow to import, and most pages need none.

    colours = np.where(values[..., None] < 0, [0, 114, 178], [217, 130, 0])
    pixels = np.dstack([colours, np.abs(values).clip(max=1) * 255]).astype(np.uint8)
    return str(image_array_to_data_uri(pixels, backend="pypng"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("snugfit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["png"] = _png
    environment.globals["Frame"] = Frame
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
