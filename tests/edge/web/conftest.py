import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from siamese_edge.edge.station.draft import Draft
from siamese_edge.edge.station.labeled_image import LabeledImage
from tests.support.page import PASSWORD, make_painted_part, run_line
from tests.support.requirements import require_program
from tests.support.tiny import create_tiny_station

BROWSER_TIMEOUT_MS = 240_000  # a preview builds a gallery, which takes minutes on a loaded machine

expect.set_options(timeout=BROWSER_TIMEOUT_MS)


@pytest.fixture
def line(taught_station):
    """A running line with the pretrained encoder, for tests that depend on real scores."""
    with run_line(taught_station) as line:
        yield line


@pytest.fixture(scope="session")
def _tiny_station_template(tmp_path_factory):
    station = create_tiny_station(tmp_path_factory.mktemp("tiny"), good_count=0)
    for label, seeds in (("good", range(6)), ("paint", (20, 21))):
        draft = Draft(station, "test")
        draft.update_settings(profile="auto")
        draft.add_images(LabeledImage(make_painted_part(seed, label), label, name=f"{label}-{seed}") for seed in seeds)
        draft.commit()
    return station.directory


@pytest.fixture
def tiny_station_directory(_tiny_station_template, tmp_path):
    """A station with the tiny encoder. Revision 1 has 6 good parts, and revision 2 adds paint-20 and paint-21."""
    return shutil.copytree(_tiny_station_template, tmp_path / "station")


@pytest.fixture
def tiny_line(tiny_station_directory):
    with run_line(tiny_station_directory, web={"upload_limit_mb": 30}) as line:
        yield line


@pytest.fixture(scope="module")
def browser():
    executable_path = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def open_page(browser):
    """Open the page at `server.url` on a touch screen. A script error or a request to another host fails."""
    contexts, errors = [], []

    def open_page(server, view="", role=None, size=(1280, 800)):
        def check_request(request):
            if server.url not in request.url and not request.url.startswith("data:"):
                errors.append(request)

        context = browser.new_context(viewport={"width": size[0], "height": size[1]}, has_touch=True)
        context.set_default_timeout(BROWSER_TIMEOUT_MS)
        contexts.append(context)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("request", check_request)
        page.goto(f"{server.url}#{view}")
        if role:
            page.get_by_label("Name").fill(role)
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Sign in").tap()
        expect(page.locator("main > *").first).to_be_visible()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors
