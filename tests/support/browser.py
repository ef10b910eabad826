"""Debian's Chromium through Playwright. Import both fixtures into a test module:

from tests.support.browser import browser, page  # noqa: F401
"""

import shutil

import pytest

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 844}}
TURNED = {"landscape": {"width": 667, "height": 375}}


@pytest.fixture(scope="module")
def browser():
    # Playwright holds the thread's event loop while it runs, so it does not outlive the module.
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture(params=SIZES)
def page(browser, request):
    """A page at each size. The test fails if its console or scripts leave anything in `page.errors`."""
    is_phone = request.param != "desktop"
    with browser.new_context(
        viewport=(SIZES | TURNED)[request.param], is_mobile=is_phone, has_touch=is_phone
    ) as context:
        page = context.new_page()
        page.errors = []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page
        assert page.errors == []


def only(*sizes):
    """Runs a test at these sizes of `page` alone."""
    return pytest.mark.parametrize("page", sizes, indirect=True)


def scrolls_sideways(page):
    # A phone widens its layout to fit the content, so the page's own width would hide an overflow.
    return page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]
