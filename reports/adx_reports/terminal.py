"""The summary of a run for a terminal or a CI log."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from adx_reports import drift
from adx_reports.outline import Outline, evidence, label, provenance
from adx_reports.record import RunRecord
from adx_reports.since import Progress, progress
from adx_reports.text import cut, plain

_VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "error": "bold yellow"}
_STATE_STYLES = {"observed": "green", "stale": "red", "skipped": "yellow"}
# Nobody reads further in a log, and the files have everything.
_MOST_FINDINGS = 100
_MOST_SINCE_ITEMS = 10


def print_summary(record: RunRecord, console: Console, since: RunRecord | None = None) -> None:
    """Print with no wrapping of our own, so that commands can be pasted and logs searched."""
    outline = Outline(record)
    lines = _lines(outline, progress(outline, since) if since else None, console)
    console.print(Text("\n").join(lines), soft_wrap=True)


def _line(*parts: str | tuple[str, str]) -> Text:
    """Every line is made here, so nothing in a record is read as markup or as an escape."""
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((plain(text), style) for text, style in styled))


def _section(title: str, lines: Sequence[Text]) -> list[Text]:
    return [Text(), _line((title, "bold")), *lines] if lines else []


def _lines(outline: Outline, since: Progress | None, console: Console) -> Iterator[Text]:
    record = outline.record
    verdict = _line((outline.verdict, _VERDICT_STYLES[record.verdict]), f"  {outline.because}")
    yield verdict
    if since:
        yield from _section(f"{since.title}: {since.headline}", list(_since(since)) or [Text()])
    known = list(_known(outline))
    if console.is_terminal:
        # One line each keeps a passing run on one screen.
        for line in known:
            line.truncate(max(console.width, 80), overflow="ellipsis")
    yield from _section("Known divergences", known)
    targets = [_line("  ", (label(target), "bold"), f": {provenance(target)}") for target in record.targets]
    yield from _section("Targets", targets)
    yield Text()
    yield _line(", ".join(f"{value} {name}" for name, value in outline.totals.items()))
    commit = (record.contract.commit or record.contract.digest)[:12]
    yield _line(
        (f"contract {commit}, profile {record.profile}, seed {record.seed}, {record.seconds:.1f} s", "dim")
    )
    yield from _trouble(outline)
    if record.verdict != "pass":
        # In a log, the end is what shows.
        yield from (Text(), _line("Reproduce: ", record.command), verdict)


def _known(outline: Outline) -> Iterator[Text]:
    width = max((len(entry.name) for entry in outline.known), default=0)
    for entry in outline.known:
        why = entry.note if entry.state == "skipped" and entry.note else entry.reason
        state = f"{entry.state:8}", _STATE_STYLES[entry.state]
        yield _line("  ", state, "  ", (entry.name.ljust(min(width, 40)), "bold"), "  ", why.strip())


def _since(since: Progress) -> Iterator[Text]:
    for group, items in since.groups.items():
        for item in items[:_MOST_SINCE_ITEMS]:
            yield _line(f"  {group:13}  ", (item.name, "bold"), f"  {cut(item.detail, 200)}")
        if len(items) > _MOST_SINCE_ITEMS:
            yield _line(f"  {group:13}  and {len(items) - _MOST_SINCE_ITEMS:,} more")
    if since.caveat:
        yield _line((f"  {since.caveat}", "dim"))


def _trouble(outline: Outline) -> Iterator[Text]:
    for finding in outline.new[:_MOST_FINDINGS]:
        yield Text()
        yield _line(
            ("NEW", "bold red"), " ", (outline.heading(finding), "bold"), f"  ({finding.count:,} seen)"
        )
        for name, value in evidence(finding).items():
            yield _line((f"  {name:10}", "dim"), value)
    if (more := len(outline.new) - _MOST_FINDINGS) > 0:
        yield from (Text(), _line(f"And {more:,} more new findings, which the report lists."))
    stale = [_named("stale", entry.name, entry.note) for entry in outline.stale]
    yield from _section("Stale allowlist entries: their proofs no longer show them, so remove them", stale)
    unexercised = [_named("not exercised", op.id, op.note) for op in outline.unexercised]
    yield from _section("Operations that never succeeded", unexercised)
    if outline.record.drift:
        yield from _section(
            "Contract drift", [_line(line) for line in drift.text_lines(outline.record.drift)]
        )
    yield from _section("Problems", [_line("  - ", problem) for problem in outline.record.problems])


def _named(state: str, name: str, note: str) -> Text:
    return _line("  ", (state, "red"), "  ", (name, "bold"), f"  {note}".rstrip())
