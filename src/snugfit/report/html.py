"""A page as one HTML file that needs nothing else."""

from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from snugfit.report.blocks import Frame, Page


def render(page: Page) -> str:
    plotly = files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8")
    return _environment().get_template("page.html").render(page=page, plotly=plotly)


def render_framed(page: Page) -> str:
    """The page inside a frame, which keeps its styles and scripts apart from its host's."""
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
