import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a file in Chromium. A page that logs an error, or loads anything but a page, fails the test."""
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def open_(path):
        page.goto(path.as_uri())
        return page

    yield open_
    page.close()
    assert trouble == []
