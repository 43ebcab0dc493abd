"""Opening pages in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("Chromium is not on PATH; on Debian, run: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML as a file. The test fails if the page logs an error or asks for anything else."""
    trouble, tabs = [], []
    path = tmp_path / "page.html"

    def note_request(request):
        if request.url.partition("#")[0] != path.as_uri() and not request.url.startswith("data:"):
            trouble.append(request.url)

    def open_page(html, width=1280, scheme="light"):
        path.write_text(html, encoding="utf-8")
        viewport = {"width": width, "height": 800}
        tab = browser.new_page(viewport=viewport, color_scheme=scheme, offline=True)
        tabs.append(tab)
        tab.on("console", lambda entry: entry.type == "error" and trouble.append(entry.text))
        tab.on("pageerror", trouble.append)
        tab.on("request", note_request)
        tab.goto(path.as_uri())
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert not trouble
