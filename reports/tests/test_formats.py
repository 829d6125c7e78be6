import io
import json
import re
import unicodedata
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace
from rich.console import Console

from adx_reports import drift, files, gfm, junit, markdown, page, terminal
from adx_reports.outline import Outline
from adx_reports.record import Answer
from adx_reports.since import progress
from adx_reports.text import plain
from sample_runs import CURL, KNOWN, PROVENANCE, change, entry, failing, filled_with, finding, passing

GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *("<script>alert(1)</script>", "<img src=x onerror=a()>", "</pre></details>", "<!--", "]]>", "&lt;"),
    *('"', "'", "|", "\\|", "\\", "`", "```", "**b**", "_i_", "~~s~~", "[a](b)", "![a](b)", "# ", " "),
    *("[bold]", "[/]", ":smile:", "{{ 1 }}", "\n", "\r\n", "\n::error::", "\t", "\x00", "\x7f", "\x9b"),
    *("\x1b[31m", "\x1b]0;title\x07", "\u202e", "\u2066", "\u2028", "\ud800", "\uffff", "é", "漢"),
]
foreign_text = st.lists(st.sampled_from(PIECES) | st.characters(), min_size=1, max_size=6).map("".join)


def summary(record, since=None, **options):
    console = Console(file=io.StringIO(), width=80, _environ={}, **options)
    terminal.print_summary(record, console, since)
    return console.file.getvalue()


def is_harmless(text):
    return not {unicodedata.category(c) for c in set(text) - {"\n"}} & {"Cc", "Cf", "Cs", "Zl", "Zp"}


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, [name for name, _ in attrs]))

    def handle_data(self, data):
        self.text += data


def as_shown(text):
    """The structure and the visible text of every format, for a run that holds this text everywhere."""
    record = filled_with(text)
    outline = Outline(record)
    since = progress(outline, record)
    html = Parsed(page.render(outline, since))
    rendered = Parsed(GFM.render(markdown.render(outline, since)))
    xml = ElementTree.fromstring(junit.render(outline).encode())
    log, changes = summary(record, record), drift.as_text(record.drift)
    return {
        "html": (html.tags, html.text),
        "markdown": (rendered.tags, rendered.text),
        "junit": ([element.tag for element in xml.iter()], "".join(xml.itertext())),
        "terminal": (log.count("\n"), log),
        "drift": (changes.count("\n"), changes),
    }


@pytest.fixture(scope="module")
def ordinary():
    return as_shown("ordinary")


@settings(max_examples=30)
@given(foreign_text)
@example("".join(PIECES))
def test_foreign_text_stays_text_in_every_format(ordinary, text):
    text = f"a{text}z"
    for name, (structure, visible) in as_shown(text).items():
        assert structure == ordinary[name][0], name
        assert plain(text) in visible, name
        assert is_harmless(visible), name


@given(foreign_text.filter(str.strip))
def test_a_markdown_cell_shows_exactly_its_text(text):
    for quote in (gfm.code, gfm.prose):
        cell = Parsed(GFM.render("\n".join(gfm.table(["h"], [[quote(text)]]))))
        assert cell.text.strip().removeprefix("h").strip() == plain(text).strip()


@given(foreign_text)
def test_backticks_in_a_reason_make_code_and_nothing_else(text):
    outline = Outline(passing(entries=[replace(entry("e"), reason=f"Has `<x>` set. {text}")], findings=[]))
    html = GFM.render(markdown.render(outline, None))
    cell = html[html.index("Has ") :].partition("</td>")[0]
    assert cell.startswith("Has <code>&lt;x&gt;</code> set.")
    assert {tag for tag, _ in Parsed(cell).tags} == {"code"}


def test_markdown_prose_makes_no_links():
    assert gfm.prose("see https://a.example or www.b.example") == r"see https\://a.example or www\.b.example"


def test_plain_shows_what_it_disarms_and_leaves_the_rest():
    assert plain("é 漢\x1b[0m\n\u202e\ud800") == r"é 漢\x1b[0m\n\u202e\ud800"


def test_recorded_execd_is_named_with_its_provenance_everywhere(tmp_path):
    files.write_all(passing(), tmp_path)
    written = [(tmp_path / name).read_text("utf-8") for name in ("report.html", "report.md", "junit.xml")]
    for text in (summary(passing()), *written):
        assert "execd (recorded)" in text
        assert PROVENANCE in text
        assert "execd (live)" not in text


def test_a_passing_summary_leads_with_the_verdict_and_fits_one_screen():
    record = passing(entries=[replace(entry(name), reason="Long. " * 80) for name in KNOWN], findings=[])
    lines = re.sub(r"\x1b\[[\d;]*m", "", summary(record, force_terminal=True)).splitlines()
    assert lines[0] == "PASS  No new findings. 4 of 4 known divergences observed."
    assert [line.split()[:2] for line in lines[3:7]] == [["observed", name] for name in KNOWN]
    assert sum(len(line) // 81 + 1 for line in lines) <= 24


def test_a_failing_summary_has_every_cause_and_commands_to_paste():
    text = summary(failing())
    assert "\x1b" not in text
    assert (
        f"  expected  3\n  got       4\n  request   {CURL}\n"
        "  replay    adx-conformance replay 'out dir/findings/1.json'\n"
    ) in text
    causes = [
        "NEW py (live) file.stat",
        "stale  gone-away",
        "not exercised  file.rename",
        "Breaks",
        "stopped",
    ]
    assert sorted(causes, key=text.index) == causes
    assert text.splitlines()[0] == text.splitlines()[-1]
    assert CURL in summary(failing(), force_terminal=True)


def results(record, tag):
    root = ElementTree.fromstring(junit.render(Outline(record)).encode())
    found = [(case.get("classname"), case.get("name")) for case in root.findall(f".//testcase[{tag}]")]
    assert root.get(tag if tag == "skipped" else f"{tag}s") == str(len(found))
    return found


def test_junit_fails_exactly_where_the_run_does():
    assert results(passing(), "failure") == results(passing(), "error") == []
    assert ("py (live)", "updateNetwork") in results(passing(), "skipped")
    assert results(failing(), "failure") == [
        ("run", "verdict"),
        ("run", "contract drift"),
        ("allowlist", "gone-away"),
        ("py (live)", "file.stat"),
        ("py (live)", "file.rename"),
    ]
    assert results(passing(verdict="error"), "error") == [("run", "verdict")]


def test_drift_leads_with_counts_then_the_gravest():
    changes = [change("wording"), change(), change(subject="urgent", entries=["no-408"]), change("breaking")]
    for text in (drift.as_text(changes), drift.as_markdown(changes)):
        order = ["1 breaking, 2 for implementers, 1 in wording", "Breaks", "Work", "urgent", "Wording (1)"]
        assert sorted(order, key=text.index) == order
        assert "data-plane.yaml:12" in text
    document = json.loads(drift.as_json(changes))
    assert document["counts"] == {"breaking": 1, "implementer": 2, "wording": 1}
    assert document["changes"][2]["entries"] == ["no-408"]
    assert drift.as_text([]) == "No drift: the contract means the same."


def test_a_huge_run_keeps_every_finding_on_the_page_and_fits_a_step_summary():
    findings = [finding("file.read", id=str(n), pointer=f"/field{n}", got="漢" * 300) for n in range(2_000)]
    outline = Outline(failing(findings=findings, drift=[change(subject="漢" * 400)] * 2_000))
    text = markdown.render(outline, progress(outline, passing()))
    assert len(text.encode()) < 2**20
    assert "Cut for length" in text
    assert text.count("```") % 2 == 0
    assert len(set(re.findall(r"/field\d+", page.render(outline, None)))) == 2_000


@pytest.mark.parametrize("depth", [900, 100_000])
def test_a_deeply_nested_answer_does_not_blow_up_the_page(depth):
    body = "[" * depth + "]" * depth
    record = passing(findings=[finding("file.read", answers={"py": Answer(status=200, body=body)})])
    assert body in page.render(Outline(record), None)
