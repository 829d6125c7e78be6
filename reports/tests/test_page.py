import shutil

import pytest
from playwright.sync_api import sync_playwright

from adx_reports import files
from sample_runs import CURL, KNOWN, PY, RECORDED, failing, filled_with, passing

# Without these, Chromium calls home at every start.
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def browser(require):
    path = shutil.which("chromium")
    require(path, "needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Open a record's page. It must load nothing else, and log neither an error nor a policy breach."""
    pages, events = [], []
    address = (tmp_path / "report.html").as_uri()

    def open_page(record, **options):
        files.write_all(record, tmp_path)
        page = browser.new_page(**options)
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: events.append(what))
        page.on("request", lambda request: request.url == address or events.append(request))
        page.goto(address)
        page.events = events
        return page

    yield open_page
    for page in pages:
        page.close()
    assert events == []


def operations(page):
    return page.locator(".operation:visible > summary > code").all_inner_texts()


def open_everything(page):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")


def test_the_first_screen_has_the_verdict_the_known_divergences_and_the_targets(show):
    page = show(passing())
    assert page.inner_text("#verdict strong") == "PASS"
    assert page.locator("#known summary code").all_inner_texts() == list(KNOWN)
    box = page.locator(".recorded").bounding_box()
    assert box["y"] + box["height"] < page.viewport_size["height"]

    row = page.locator(".operation", has_text="file.list")
    assert not row.locator(".panes").is_visible()
    row.locator("summary").first.click()
    row.locator(".finding summary").click()
    figures = row.locator("figure").all()
    assert [figure.inner_text().split("\n")[0] for figure in figures] == [
        *("Request", "py (live)", "execd (recorded)")
    ]
    assert len({figure.bounding_box()["y"] for figure in figures}) == 1
    assert row.locator("mark").all_inner_texts() == ['"size":'] * 2
    assert row.locator(".at-fault pre").inner_text() == '{\n  "name": "a",\n  "size": 4\n}'


def test_the_filter_narrows_the_matrix_on_screen_and_never_on_paper(show):
    page = show(failing())
    everything = operations(page)
    page.check("[value=KNOWN]")
    assert operations(page) == ["process.exec", "file.list", "file.search"]
    page.fill("[name=words]", "NO-408")
    page.press("[name=words]", "Enter")
    assert operations(page) == ["file.search"]
    page.check("[value=NEW]")
    assert operations(page) == []
    assert page.is_visible("#nothing")
    page.emulate_media(media="print")
    assert operations(page) == everything
    assert not page.is_visible("#filter")


def test_without_scripts_a_new_finding_still_shows_whole(show):
    page = show(failing(), java_script_enabled=False)
    assert page.inner_text("#new .request") == CURL
    assert page.is_visible("#new .panes")
    assert not page.is_visible("#filter")


def test_latency_is_charted_only_between_live_targets(show):
    assert show(failing(targets=[PY, RECORDED])).locator("#latency").count() == 0
    chart = show(failing()).locator("#latency")
    assert chart.locator("text").all_text_contents() == ["0.1", "1", "10"]
    assert "createEnvironment" not in chart.inner_text()
    dots = [chart.locator(f".{side} circle").first.get_attribute("cx") for side in ("py", "execd")]
    assert dots == ["65.1%", "30.1%"]


def test_dark_on_screen_and_light_on_paper(show):
    page = show(passing(), color_scheme="dark")
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(15, 19, 25)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


@pytest.mark.parametrize("record", [failing(), filled_with("W" * 300)])
def test_nothing_overflows_a_phone(show, record):
    page = show(record, viewport={"width": 360, "height": 740})
    open_everything(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_markup_from_a_target_is_text_and_the_policy_stops_any_other_script(show):
    markup = '"></pre></script><img src=x onerror=alert(1)><script>alert(2)</script>'
    page = show(filled_with(markup))
    assert page.inner_text("#new .at-fault pre") == markup
    assert page.locator("img").count() == 0
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), {text: 'ran=1'}))"
        )
    assert page.evaluate("window.ran") is None
    assert len(page.events) == 1
    page.events.clear()
