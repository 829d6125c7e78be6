import json
import shutil

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from adx_reports import files
from adx_reports.change import Witness
from adx_reports.record import Answer
from sample_runs import (
    CURL,
    KNOWN,
    PY,
    RECORDED,
    change,
    crowded,
    failing,
    filled_with,
    passing,
    three_servers,
)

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


@pytest.fixture(scope="module")
def tab(browser):
    """The tests share it, since a new one costs more than most of them."""
    return browser.new_page(permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def show(tab, tmp_path):
    """Open a record's page. It must load nothing else, and log neither an error nor a policy breach."""
    address = (tmp_path / "report.html").as_uri()
    tab.events = events = []
    listeners = dict.fromkeys(("console", "pageerror", "dialog"), lambda what: events.append(what))
    listeners["request"] = lambda request: request.url == address or events.append(request)

    def open_page(record, at="", since=(), width=1280, color_scheme="light"):
        files.write_all(record, tmp_path, since)
        tab.set_viewport_size({"width": width, "height": 720})
        tab.emulate_media(media="screen", color_scheme=color_scheme)
        tab.goto(address + at)
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert events == []


def operations(page):
    return page.locator(".operation:visible > summary code").all_inner_texts()


def open_everything(page):
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    expect(page.locator("noscript")).to_have_count(0)


def shown(page):
    return page.locator(".item:visible").evaluate_all("items => items.map(item => item.id)")


def test_the_first_screen_has_the_verdict_what_was_not_tested_and_the_known_divergences(show):
    page = show(passing())
    assert page.inner_text("#verdict strong") == "PASS"
    assert page.locator("#untested :is(dt, dd)").all_inner_texts() == [
        *("1 operation not implemented, never sent", "updateNetwork", "1 operation skipped", "openPty"),
        *("1 operation not compared", "createEnvironment"),
        *("14 steps unchecked", "a name is not UTF-8", "7 steps skipped", "needs an unprivileged user"),
    ]
    assert page.locator("#known .entry > summary > code").all_inner_texts() == list(KNOWN)
    for part in (".recorded", "#untested", "#known"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    page.click("text=1 operation not compared")
    expect(page.locator(".operation:not(.filtered)")).to_have_count(1)
    assert operations(page) == ["createEnvironment"]


def test_a_partial_pass_has_other_words_and_another_colour(show):
    colour = "getComputedStyle(document.querySelector('#verdict strong')).color"
    page = show(passing(partial=["--only file.read"]))
    assert page.title().startswith("PARTIAL PASS")
    assert "--only file.read" in page.inner_text("#verdict")
    assert page.evaluate(colour) == "rgb(133, 85, 0)"


def test_a_finding_shows_all_its_requests_and_the_value_that_differs(show, tmp_path):
    record = three_servers()
    first = record.findings[0]
    rows = json.dumps({"rows": [{"size": n} for n in range(100)]})
    record.findings[0] = replace(
        first, differs_at="/rows/80/size", answers=first.answers | {"go": Answer(status=200, body=rows)}
    )
    page = show(record, f"#finding-{first.id}")
    row = page.locator(f"#finding-{first.id}")
    titles = [text.split("\n")[0] for text in row.locator(".panes figcaption").all_inner_texts()]
    assert titles[:3] == ["Request 1", "go (live)", "Request 2, which shows it"]
    assert titles[3:] == ["go (live)", "node.js (live)", "rust (live)"]
    expect(row.locator("mark")).to_have_text('"size": 80')
    row.locator(".at-fault").scroll_into_view_if_needed()
    expect(row.locator("mark")).to_be_in_viewport()

    replay = f"adx-conformance replay findings/{first.id}.json --target go=http://127.0.0.1:1"
    for button, text in zip(row.locator(".copy").all(), ["mkdir -p ws", CURL, replay], strict=True):
        button.press("Enter")
        expect(button).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()") == text
    with page.expect_download() as download:
        row.get_by_text("Download the replay file").click()
    assert json.loads(download.value.path().read_text()) == first.case
    linked = [tmp_path / link.get_attribute("href") for link in row.locator("a[href^=findings]").all()]
    assert [path.is_file() for path in linked] == [True, True]


def test_every_link_leads_somewhere_and_what_is_open_survives_a_reload(show):
    page = show(failing(), since=[passing()])
    page.click("#operation-file\\.list summary")
    page.reload()
    page.click("#operation-file\\.list .links a")
    for _ in ("followed", "reloaded"):
        expect(page.locator("#entry-permissions-null .at-fault")).to_be_in_viewport()
        page.reload()
    page.go_back()
    expect(page.locator("#operation-file\\.list table")).to_be_in_viewport()
    open_everything(page)
    targets = page.evaluate("[...document.links].map(link => link.hash.slice(1).split('?')[0])")
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
    assert len(ids) == len(set(ids))
    assert {"operation-file.list", "entry-no-408", "matrix"} <= set(targets) <= {"", *ids}


def test_filters_survive_a_reload_and_never_reach_paper(show):
    page = show(failing())
    everything = operations(page)
    page.check("[value=known]")
    assert operations(page) == ["process.exec", "file.list", "file.search"]
    page.fill("[name=q]", "a & b? #")
    page.reload()
    assert page.input_value("[name=q]") == "a & b? #"
    page.fill("[name=q]", "why NO-408")
    page.reload()
    assert page.is_checked("[value=known]")
    assert shown(page) == ["entry-no-408", "operation-file.search"]
    page.check("[value=new]")
    assert page.is_visible("text=No operation matches")
    page.emulate_media(media="print")
    assert operations(page) == everything
    assert not page.is_visible("#filter")


def test_search_filters_and_rows_work_by_keyboard_alone(show):
    record = three_servers()
    lost, flaky = (f"finding-{found.id}" for found in record.findings)
    page = show(record)
    keys = page.keyboard
    for words, found in {
        "/entries/*/size": [lost],
        "stalled": ["steps-run-again-the-machine-stalled"],
        "ORDER": [f"difference-{record.differences[0].id}"],
        "flaky": [flaky],
    }.items():
        keys.press("Escape")
        keys.press("Tab")
        keys.press("/")
        keys.type(words)
        assert shown(page) == found
    keys.press("Enter")
    keys.press("Enter")
    expect(page.locator(f"#{flaky} .at-fault")).to_be_visible()
    assert page.url.endswith(f"#{flaky}?q=flaky")
    for key in ("Escape", "Shift+Tab", "Shift+Tab", "ArrowRight"):
        keys.press(key)
    assert page.url.endswith("#new?target=go")
    assert [name for name in shown(page) if name.startswith("finding")] == [lost]


def test_a_link_reaches_the_last_of_many_findings_and_builds_only_that_one(show):
    record = crowded(400)
    last = f"#finding-{record.findings[-1].id}"
    page = show(record, f"{last}?harm=lost+data")
    expect(page.locator(f"{last} .at-fault")).to_be_in_viewport()
    assert (page.locator(".finding").count(), page.locator(".panes").count()) == (400, 1)
    page.fill("[name=q]", "/field255/")
    expect(page.locator(f"#finding-{record.findings[255].id}")).to_be_in_viewport()


def test_drift_shows_its_words_witness_waiver_and_every_operation(show):
    names = [f"op{n}" for n in range(25)]
    witness = Witness(where="request body", value={"depth": 0}, accepted_by="old")
    words = {"rule": "prose-changed", "old": "at most ten files", "new": "at most nine files"}
    changes = [
        change("breaking", id="bound-1", operations=names, witness=witness),
        change("wording", id="prose-1", waiver="a typo", fails=False, **words),
    ]
    page = show(failing(drift=changes), "#change-bound-1")
    text = page.inner_text("#change-bound-1")
    assert all(part in text for part in ("fails", ", ".join(names), '{"depth": 0} was valid'))
    page.click("#change-prose-1 summary")
    assert page.locator("del, ins").all_inner_texts() == ["ten", "nine"]
    assert "a typo" in page.inner_text("#change-prose-1")


def test_without_scripts_a_new_finding_still_shows_whole(browser, tmp_path):
    files.write_all(failing(), tmp_path)
    page = browser.new_page(java_script_enabled=False)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("#new .command pre").first.inner_text() == CURL
    assert page.is_visible("#new .panes")
    assert page.locator("#filter:visible, .copy:visible, .choices:visible").count() == 0


def test_latency_is_charted_only_between_live_targets(show):
    assert show(failing(targets=[PY, RECORDED])).locator("#latency").count() == 0
    chart = show(failing()).locator("#latency")
    assert chart.locator("text").all_text_contents() == ["0.1", "1", "10"]
    assert "createEnvironment" not in chart.inner_text()
    dots = [chart.locator(f".series-{n} circle").first.get_attribute("cx") for n in (0, 1)]
    assert dots == ["65.1%", "30.1%"]


def test_dark_on_screen_and_light_on_paper(show):
    page = show(passing(), color_scheme="dark")
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(15, 19, 25)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


@pytest.mark.parametrize("record", [three_servers(), filled_with("W" * 300)])
def test_nothing_overflows_a_phone_and_no_command_is_clipped(show, record):
    page = show(record, since=[record], width=360)
    open_everything(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    fits = "pre.scrollWidth <= pre.clientWidth && pre.scrollHeight <= pre.clientHeight"
    assert set(page.locator(".command pre").evaluate_all(f"all => all.map(pre => {fits})")) == {True}


def test_markup_from_a_target_is_text_and_the_policy_stops_any_other_script(show):
    markup = '"></pre></noscript></script><img src=x onerror=alert(1)><script>alert(2)</script>'
    page = show(filled_with(markup))
    open_everything(page)
    assert page.inner_text("#new .at-fault pre") == markup
    assert page.locator("img").count() == 0
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate(
            "document.body.append(Object.assign(document.createElement('script'), {text: 'ran=1'}))"
        )
    assert page.evaluate("window.ran") is None
    assert len(page.events) == 1
    page.events.clear()
