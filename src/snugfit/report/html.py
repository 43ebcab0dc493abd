"""Draws blocks as HTML. The markup, styles and script are in `templates/`."""

from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from snugfit.report.blocks import Frame, Page


def render(page: Page) -> str:
    """The page as one HTML document with Plotly inlined, so that it opens offline."""
    plotly = files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8")
    return _environment().get_template("page.html").render(page=page, plotly=plotly)


def render_framed(page: Page) -> str:
    """The page in an iframe, which keeps its styles and scripts apart from a notebook's."""
    return _environment().get_template("framed.html").render(page=page, html=render(page))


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
    environment.globals["Frame"] = Frame
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
