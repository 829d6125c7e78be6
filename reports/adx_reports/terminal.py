"""The summary of a run for a terminal or a CI log."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from adx_reports import drift
from adx_reports.matrix import UNMET, operations_of
from adx_reports.outline import (
    Outline,
    evidence,
    heading,
    label,
    provenance,
    replay_command,
    score,
    script_path,
    tags,
)
from adx_reports.record import Finding, RunRecord
from adx_reports.since import History
from adx_reports.text import counted, cut, for_log, pasteable, plain, some

_VERDICT_STYLES = {"pass": "green", "partial": "yellow", "fail": "red", "error": "yellow"}
_STATE_STYLES = {"observed": "green", "stale": "red", "skipped": "yellow"}
# Nobody reads further in a log, and the files have everything.
_FINDINGS_IN_FULL = 10
_MOST_LINES = 40
# These keep a passing run within 24 lines.
_MOST_KNOWN = 5
_MOST_REASONS = 4
_LONGEST_SCRIPT_LINES = 12
_LONGEST_SCRIPT = 1_200
_LONGEST_VALUE = 300


def print_summary(record: RunRecord, console: Console, since: Sequence[RunRecord] = ()) -> None:
    """Print with no wrapping of our own, so that commands can be pasted and logs searched."""
    outline = Outline(record)
    verdict = [_line((outline.verdict, f"bold {_VERDICT_STYLES[outline.standing]}"), f"  {outline.because}")]
    if outline.partial:
        verdict.append(_line((outline.partial, "yellow")))
    overview = list(_overview(outline))
    if console.is_terminal:
        for line in overview:
            line.truncate(max(console.width, 80), overflow="ellipsis")
    lines = [*verdict, *(_history(History(outline, since)) if since else ()), *overview, *_trouble(outline)]
    if record.verdict != "pass":
        # In a log, the end is what shows.
        lines += [Text(), _line("Reproduce: ", record.command), *verdict]
    console.print(Text("\n").join(lines), soft_wrap=True)


def _line(*parts: str | tuple[str, str]) -> Text:
    """Every line is made here, so nothing in a record is read as markup, an escape or a command to CI."""
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    line = Text.assemble(*((plain(text), style) for text, style in styled))
    return line if for_log(line.plain) == line.plain else Text(for_log(line.plain))


def _section(title: str, lines: Iterable[Text]) -> list[Text]:
    shown = list(lines)
    return [Text(), _line((title, "bold")), *shown] if shown else []


def _first(lines: Iterable[Text], limit: int = _MOST_LINES) -> list[Text]:
    shown = list(lines)
    if len(shown) <= limit:
        return shown
    return [
        *shown[: limit - 1],
        _line((f"  and {len(shown) - limit + 1:,} more, which the report lists", "dim")),
    ]


def _overview(outline: Outline) -> Iterator[Text]:
    record = outline.record
    yield from _section("Known divergences", _first(_known(outline), _MOST_KNOWN))
    yield Text()
    for target in record.targets:
        about = "; ".join(filter(None, [score(target), provenance(target)]))
        yield _line((label(target), "bold"), f": {about}")
        if steps := outline.steps(target.name):
            yield _line(f"  {steps}")
    untested = [
        _line(f"  {group.title}: ", (some(group.operations, 8), "dim"))
        for group in outline.untested
        if group.mark not in UNMET
    ]
    reasons = [_line(f"  {reason.title}: ", (reason.text, "dim")) for reason in outline.reasons]
    most = _MOST_REASONS if record.verdict == "pass" else 3 * _MOST_REASONS
    yield from _section("Not tested", [*untested, *_first(reasons, most)])
    yield _line(outline.totals)
    if record.differences:
        differences = counted(len(record.differences), "difference")
        yield _line(
            f"{differences} from execd where the contract is silent: no findings, listed in the report"
        )
    about = (
        f"contract {outline.contract}, profile {record.profile}, seed {record.seed}, {record.seconds:.1f} s"
    )
    yield _line((f"release {record.name}, {about}" if record.name else about, "dim"))


def _known(outline: Outline) -> Iterator[Text]:
    width = max((len(entry.name) for entry in outline.known[:_MOST_KNOWN]), default=0)
    for entry in outline.known:
        why = entry.note if entry.state == "skipped" and entry.note else entry.reason
        state = f"{entry.state:8}", _STATE_STYLES[entry.state]
        yield _line("  ", state, "  ", (entry.name.ljust(min(width, 40)), "bold"), "  ", why.strip())


def _history(history: History) -> Iterator[Text]:
    width = max(map(len, [*history.changes, *history.now.groups]))
    lines = [_line(f"  {name:{width}}  {change}") for name, change in history.changes.items()]
    for group, items in history.now.groups.items():
        # What stays accepted is no news.
        news = [item for item in items if group != "remaining" or item.finding.entry is None]
        rows = (
            _line(f"  {group:{width}}  ", (item.name, "bold"), f"  {cut(item.detail, 160)}") for item in news
        )
        lines += _first(rows, _FINDINGS_IN_FULL)
    if history.caveat:
        lines.append(_line((f"  {history.caveat}", "dim")))
    yield from _section(f"{history.title}: {history.now.headline}", lines)
    table = [list(map(plain, row)) for row in history.table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield from _section(
        "Trend", [_line("  ", "  ".join(map(str.ljust, row, widths)).rstrip()) for row in table]
    )


def _trouble(outline: Outline) -> Iterator[Text]:
    record = outline.record
    yield from _findings(outline.new)
    stale = (_named("stale", entry.name, entry.note) for entry in outline.stale)
    yield from _section("Stale allowlist entries: remove what no longer shows", _first(stale))
    unmet = (_named(mark.label, f"{target} {name}", note) for name, target, mark, note in outline.unmet)
    yield from _section("Supported operations without a success", _first(unmet))
    if record.drift:
        changes = drift.text_lines(record.drift) if outline.failing_drift else [drift.headline(record.drift)]
        yield from _section("Contract drift", _first(map(_line, changes), 3 * _MOST_LINES))
    waivers = (_line("  ", drift.unmatched_note(waiver)) for waiver in record.unmatched_waivers)
    yield from _section("Unused waivers", _first(waivers))
    yield from _section("Problems", [_line("  - ", problem) for problem in record.problems])


def _findings(findings: Sequence[Finding]) -> Iterator[Text]:
    shown = _FINDINGS_IN_FULL + _MOST_LINES
    for rank, finding in enumerate(findings[:shown], 1):
        if rank <= _FINDINGS_IN_FULL + 1:
            yield Text()
        about = f"  [{', '.join(tags(finding))}]"
        yield _line((f"NEW {rank}.", "bold red"), " ", (cut(heading(finding), _LONGEST_VALUE), "bold"), about)
        if rank <= _FINDINGS_IN_FULL:
            yield from _evidence(finding)
    if rest := findings[shown:]:
        harms = Counter(finding.harm for finding in rest if finding.harm)
        operations = list(dict.fromkeys(name for finding in rest for name in operations_of(finding)))
        by_harm = "".join(f"; {count:,} {harm}" for harm, count in harms.items())
        yield Text()
        yield _line(f"And {len(rest):,} more, which the report lists{by_harm}; in {some(operations, 60)}.")


def _evidence(finding: Finding) -> Iterator[Text]:
    script = finding.curl.rstrip("\n")
    short = len(script) <= _LONGEST_SCRIPT and script.count("\n") < _LONGEST_SCRIPT_LINES
    inline = short and pasteable(script)
    lines = {name: cut(value, _LONGEST_VALUE) for name, value in evidence(finding).items()}
    if finding.saved:
        lines["replay"] = replay_command(finding)
    if not inline:
        lines["script"] = f"sh {shlex.quote(script_path(finding))}" if finding.saved else "in the report"
    for name, value in lines.items():
        yield _line((f"  {name:10}", "dim"), value)
    if inline:
        # Not indented, since that would change what a script of several lines sends.
        yield from (_line((line, "cyan")) for line in script.split("\n"))


def _named(state: str, name: str, note: str) -> Text:
    return _line("  ", (state, "red"), "  ", (name, "bold"), f"  {note}".rstrip())
