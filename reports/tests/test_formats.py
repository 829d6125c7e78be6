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

from adx_reports import annotations, badge, drift, files, gfm, junit, markdown, page, terminal
from adx_reports.outline import Outline, evidence_lines
from adx_reports.record import Gap
from adx_reports.since import History
from adx_reports.text import plain
from sample_runs import (
    CURL,
    KNOWN,
    PROVENANCE,
    change,
    crowded,
    entry,
    failing,
    filled_with,
    finding,
    passing,
    three_servers,
)

GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *("<script>alert(1)</script>", "<img src=x onerror=a()>", "</pre></details>", "<!--", "]]>", "&lt;"),
    *('"', "'", "|", "\\|", "\\", "`", "```", "**b**", "_i_", "~~s~~", "[a](b)", "![a](b)", "# ", " "),
    *("[bold]", "[/]", ":smile:", "{{ 1 }}", "\n", "\r\n", "\n::error::", "\t", "\x00", "\x7f", "\x9b"),
    *("\x1b[31m", "\x1b]0;title\x07", "\u202e", "\u2066", "\u2028", "\ud800", "\uffff", "é", "漢"),
]
foreign_text = st.lists(st.sampled_from(PIECES) | st.characters(), min_size=1, max_size=6).map("".join)


def summary(record, since=(), **options):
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
    since = History(outline, [record])
    html = Parsed(page.render(outline, since))
    rendered = Parsed(GFM.render(markdown.render(outline, since)))
    xml = ElementTree.fromstring(junit.render(outline).encode())
    log, changes = summary(record, [record]), drift.as_text(record.drift)
    assert len(ElementTree.fromstring(badge.as_svg(outline).encode())) == 5
    assert all(map(str.isprintable, annotations.lines(replace(record, drift=[], unmatched_waivers=[]))))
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


@settings(max_examples=20)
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


@pytest.mark.parametrize("extra", [0, 100])
def test_a_passing_summary_leads_with_the_verdict_and_fits_one_screen(extra):
    names = [*KNOWN, *(f"baseline-{n}" for n in range(extra))]
    record = passing(
        entries=[replace(entry(name), reason="Long. " * 80) for name in names],
        findings=[],
        unchecked=[Gap(scenario="walk", target="py", reason=f"reason {n}", steps=1) for n in range(30)],
    )
    lines = re.sub(r"\x1b\[[\d;]*m", "", summary(record, force_terminal=True)).splitlines()
    assert lines[0] == f"PASS  No new findings. {len(names)} of {len(names)} known divergences observed."
    assert [line.split()[:2] for line in lines[3:7]] == [["observed", name] for name in KNOWN]
    assert sum(len(line) // 81 + 1 for line in lines) <= 24


def test_a_failing_summary_has_every_cause_and_commands_to_paste():
    text = summary(failing())
    assert "\x1b" not in text
    assert (
        "NEW 1. py file.stat: value /size  [wrong result, by the contract, 2 seen]\n"
        "  expected  3\n  got       4\n"
        f"  replay    adx-conformance replay 'out dir/findings/1.json'\n{CURL}\n"
    ) in text
    causes = ["NEW 1.", "stale  gone-away", "never succeeded  py file.rename", "Breaks", "stopped"]
    assert sorted(causes, key=text.index) == causes
    assert text.splitlines()[0] == text.splitlines()[-1]
    assert CURL in re.sub(r"\x1b\[[\d;]*m", "", summary(failing(), force_terminal=True))
    assert "\n".join(evidence_lines(finding("file.stat"))).endswith(f"\n{CURL}")


@pytest.mark.parametrize("script", ["true\n" * 50, "a" * 2_000, "a\tb", "a '\n ::error::b'", "a '##[error]'"])
def test_a_script_that_is_long_or_unsafe_in_a_log_is_named_instead(script):
    text = summary(passing(verdict="fail", findings=[finding("file.read", curl=script)]))
    assert "  script    sh 'out dir/findings/1.sh'\n" in text
    assert script not in text


def test_no_line_of_a_summary_is_a_command_to_ci():
    text = summary(filled_with("::error::a ##[error]b"))
    assert "error::a" in text
    assert not re.search(r"^\s*::|##\[", text, re.MULTILINE)


def test_two_hundred_findings_stay_readable_and_name_every_operation():
    record = crowded(199)
    text = summary(replace(record, findings=[*record.findings, finding("the.last")]))
    assert re.findall(r"NEW (\d+)\. py file.read: value /field(\d+)", text) == [
        (str(n + 1), str(n)) for n in range(50)
    ]
    assert text.count(CURL) == 10
    assert re.search(r"And 150 more.*17 lost data.* in file.read, the.last", text)
    assert text.count("\n") < 200


def every_format(record):
    outline = Outline(record)
    return {
        "terminal": summary(record),
        "html": " ".join(Parsed(page.render(outline, None)).text.split()),
        "markdown": " ".join(Parsed(GFM.render(markdown.render(outline, None))).text.split()),
        "junit": junit.render(outline),
    }


def test_every_format_counts_every_outcome_and_gives_the_reasons():
    shown = every_format(passing(rerun=three_servers().rerun))
    counts = {"passed": 371, "known": 28, "failed": 0, "flaky": 0, "unchecked": 14, "skipped": 7}
    words = [f"{count} {outcome}" for outcome, count in counts.items()]
    assert f"420 steps: {', '.join(words)}" in shown["terminal"]
    assert f"420 steps: {' '.join(words)}" in shown["html"]
    assert f"py (live) 3 of 7 operations clean {' '.join(map(str, counts.values()))}" in shown["markdown"]
    assert all(f'"steps {outcome}" value="{count}"' in shown["junit"] for outcome, count in counts.items())
    reasons = ["14 steps unchecked on py", "a name is not UTF-8", "7 steps skipped on py", "unprivileged"]
    for name, text in shown.items():
        assert all(words in text for words in [*reasons, "2 steps run again on go", "stalled"]), name


def test_every_format_shows_three_servers_and_keeps_differences_apart():
    record = three_servers()
    for name, text in every_format(record).items():
        wanted = ["go (live)", "node.js (live)", "rust (live)", "2 new findings, 1 operation never sent"]
        wanted += ["lost data", "line endings", "flaky", "the contract", "/entries/*/size", "--target go="]
        assert [words for words in wanted if words not in text] == [], name
    assert results(record, "failure") == [
        *(("run", "verdict"), ("go (live)", "file.read"), ("go (live)", "file.stat")),
        *(("node.js (live)", "file.read"), ("rust (live)", "file.rename")),
    ]


def test_a_partial_run_looks_like_a_full_pass_nowhere():
    record = passing(partial=["--only file.read"])
    for name, text in every_format(record).items():
        assert "PARTIAL PASS" in text, name
        assert "--only file.read" in text, name
    assert ("run", "whole run") in results(record, "skipped")
    assert annotations.lines(record)[0].startswith("::warning title=Partial run::")


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (passing(name="v1"), "ADX conformance v1: passing | 3/7"),
        (passing(partial=["--only a"]), "ADX conformance: partial run"),
        (passing(verdict="error"), "ADX conformance: could not finish"),
        (three_servers(), "ADX conformance: failing | go 0/3 | node.js 1/3 | rust 2/3"),
    ],
)
def test_the_badge_has_the_verdict_and_the_scores_of_a_whole_run(record, words):
    assert ElementTree.fromstring(badge.as_svg(Outline(record)))[0].text == words
    assert "{label}: {message}".format(**json.loads(badge.as_json(Outline(record)))) == words


def test_annotations_are_errors_exactly_where_the_run_fails():
    assert annotations.lines(passing()) == []
    record = failing(drift=[change("breaking"), change(fails=False, waiver="agreed")])
    assert [line.split("::")[1] for line in annotations.lines(record)] == [
        "error title=Could not finish",
        "error title=Breaks clients (property-added)",
        "notice title=Waived (property-added)",
        "error title=py file.stat%3A value /size",
        "error title=Stale allowlist entry gone-away",
        "error title=py file.rename%3A never succeeded",
    ]


def test_drift_that_is_let_pass_is_no_cause_of_a_failure():
    record = replace(three_servers(), drift=[change(fails=False)])
    assert Outline(record).because.endswith("1 operation never sent. 1 change to the contract let pass.")
    assert ("run", "contract drift") not in results(record, "failure")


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


def test_a_huge_run_fits_a_step_summary():
    findings = [finding("file.read", pointer=f"/field{n}", got="漢" * 300) for n in range(2_000)]
    changes = [change(subject="漢" * 400)] * 2_000
    outline = Outline(failing(findings=findings, differences=findings, drift=changes))
    text = markdown.render(outline, History(outline, [passing()]))
    assert len(text.encode()) < 2**20
    assert "Cut for length" in text
    assert text.count("```") % 2 == 0
