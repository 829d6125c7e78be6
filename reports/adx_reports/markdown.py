"""report.md, for release notes and GitHub's step summary."""

from collections.abc import Iterable, Iterator

from adx_reports import drift
from adx_reports.gfm import code, commands, folded, prose, table, within
from adx_reports.outline import KINDS, SIDES, Outcome, Outline, compared, label, provenance, replay_command
from adx_reports.record import Entry
from adx_reports.since import Progress
from adx_reports.text import some, spans

# GitHub drops a step summary above 1 MiB. There are at most 14 parts, and drift has its own 240 kB.
_BYTES_PER_PART = 50_000
_MARKS = {"pass": "✅", "fail": "❌", "error": "⚠️"}


def render(outline: Outline, since: Progress | None) -> str:
    return "\n".join(_lines(outline, since)).rstrip() + "\n"


def _part(title: str, lines: Iterable[str], *, fold: bool = False) -> Iterator[str]:
    bounded = within(_BYTES_PER_PART, lines)
    yield from folded(title, bounded) if fold else (f"## {title}\n", *bounded)


def _lines(outline: Outline, since: Progress | None) -> Iterator[str]:
    record = outline.record
    yield f"# ADX conformance: {outline.title}\n"
    yield f"{_MARKS[record.verdict]} **{outline.verdict}.** {outline.because}\n"
    if since:
        yield from _since(since)
    if outline.known:
        yield from _part("Known divergences", _entries(outline, outline.known))
    yield from _part("Run", _run(outline))
    if record.problems:
        yield from _part("Problems", [*(f"- {code(problem)}" for problem in record.problems), ""])
    if outline.new:
        yield from _part("New findings", _findings(outline))
    if outline.stale:
        yield from _part("Stale allowlist entries", _entries(outline, outline.stale))
    if outline.unexercised:
        rows = ([code(op.id), code(op.note)] for op in outline.unexercised)
        yield from _part("Operations not exercised", table(["Operation", "Note"], rows))
    yield "## Operations\n"
    yield " · ".join(f"{outcome.label}: {count:,}" for outcome, count in outline.tally.items()) + "\n"
    yield from _part("The matrix", _matrix(outline), fold=True)
    if others := [entry for entry in record.entries if entry.kind != "known"]:
        yield from _part(f"Other allowlist entries ({len(others):,})", _entries(outline, others), fold=True)
    if record.skipped:
        rows = ([side, prose(why), f"{len(names):,}"] for (side, why), names in outline.skipped.items())
        title = f"Skipped scenarios ({len(record.skipped):,})"
        yield from _part(title, table(["Target", "Reason", "Scenarios"], rows), fold=True)
    if record.drift:
        yield from drift.markdown_lines(record.drift)
    else:
        yield from _part("Contract drift", [prose(outline.no_drift)])


def _since(since: Progress) -> Iterator[str]:
    yield f"## {prose(since.title)}\n"
    yield f"**{since.headline}.** {since.caveat}".rstrip() + "\n"
    for group, items in since.groups.items():
        if items:
            lines = [*(f"- {code(item.name)}: {code(item.detail)}" for item in items), ""]
            title = f"{group.capitalize()} ({since.counts[group]:,})"
            yield from _part(title, lines, fold=group not in ("fixed", "new"))


def _run(outline: Outline) -> Iterator[str]:
    for target in outline.record.targets:
        yield f"- **{label(target)}**: {prose(provenance(target))}"
    yield "- " + ", ".join(f"{value} {name}" for name, value in outline.totals.items())
    yield "- " + ", ".join(f"{name} {code(value)}" for name, value in outline.facts.items()) + "\n"
    yield commands(outline.record.command) + "\n"


def _entries(outline: Outline, entries: list[Entry]) -> Iterator[str]:
    rows = (
        [
            code(entry.name),
            f"{outline.labels[entry.target]}, {KINDS[entry.kind].label}",
            "**stale**" if entry.state == "stale" else entry.state,
            "".join(code(piece) if is_code else prose(piece) for piece, is_code in spans(entry.reason))
            + (f" ({code(entry.note)})" if entry.note else ""),
            code(some(list(dict.fromkeys(finding.operation for finding in outline.by_entry[entry.name])))),
        ]
        for entry in entries
    )
    return table(["Entry", "Side", "State", "Reason", "Seen in"], rows)


def _findings(outline: Outline) -> Iterator[str]:
    # One string for each, so that a cut never falls inside a fence.
    for finding in outline.new:
        yield (
            f"### {code(outline.heading(finding))}\n\n"
            f"- Expected: {code(finding.expected)}\n- Got: {code(finding.got)}\n- Seen: {finding.count:,}\n\n"
            f"{commands(*filter(None, [finding.curl, replay_command(finding)]))}\n"
        )


def _matrix(outline: Outline) -> Iterator[str]:
    rows = (
        [code(row.operation.id), *(_cell(row.cells[side]) for side in SIDES), f"{compared(row.operation):,}"]
        for row in outline.rows
    )
    return table(["Operation", *(outline.labels[side] for side in SIDES), "Compared"], rows)


def _cell(cell: dict[Outcome, int]) -> str:
    return ", ".join(outcome.label + (f" ({count:,})" if count else "") for outcome, count in cell.items())
