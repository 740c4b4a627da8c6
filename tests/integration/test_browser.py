"""report.html in headless Chromium, with the network off."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import damage
from recordings import write_recording

MARKUP = "</table><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture
def open_report(project):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_context(offline=True).new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        yield lambda: page.goto((project.results / "report.html").as_uri()) and page
        assert problems == []


def test_the_verdict_comes_first_and_markup_stays_text(project, open_report):
    damage.one_nan(write_recording("raw/a", tasks=[MARKUP]))
    project.build(on_error="skip")

    page = open_report()

    assert page.title() == "set: sealed"
    assert page.inner_text("body").startswith("set is sealed, with part of its sources left out")
    assert MARKUP in page.inner_text("#episodes")
    assert "is NaN in row 3" in page.inner_text("#findings")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [64] * 6


@pytest.mark.exhaustive
def test_ten_thousand_episodes_stay_small_and_usable(project, open_report):
    tasks = [f"sort parcel {n}" for n in range(3000)]
    write_recording("raw/a", lengths=[1] * 10_000, per_file=500, tasks=tasks, size=(96, 128))
    project.build(cores=2)
    assert (project.results / "report.html").stat().st_size < 20e6

    page = open_report()

    rows = page.locator("#episodes tbody tr:not([hidden])")
    assert rows.count() == 12
    page.click("#episodes button:text('Next')")
    assert "a#12" in rows.first.inner_text()
    page.fill("#episodes input", "a#9999")
    assert "sort parcel 999" in rows.inner_text()
