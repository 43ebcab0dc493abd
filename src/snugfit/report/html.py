"""Draws blocks as HTML. The markup, styles and script are in `templates/`."""

import zlib
from base64 import b64encode
from functools import cache
from importlib.resources import files
from struct import pack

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
    """A data address. The colours are fixed, and the strength of a value is its opacity."""
    height, width = values.shape
    colours = np.where(values[..., None] < 0, [0, 114, 178], [217, 130, 0])
    pixels = np.dstack([colours, np.abs(values).clip(max=1) * 255]).astype(np.uint8)
    lines = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0))).tobytes()
    chunks = (
        b"IHDR" + pack(">IIBBxxx", width, height, 8, 6),
        b"IDAT" + zlib.compress(lines),
        b"IEND",
    )
    body = b"".join(pack(">I", len(c) - 4) + c + pack(">I", zlib.crc32(c)) for c in chunks)
    return "data:image/png;base64," + b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()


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
