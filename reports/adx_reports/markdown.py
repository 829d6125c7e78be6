"""report.md, for release notes and GitHub's step summary."""

from collections.abc import Iterable, Iterator, Sequence

from adx_reports import drift
from adx_reports.gfm import code, commands, folded, prose, table, within
from adx_reports.matrix import KINDS, Cell, compared, operations_of
from adx_reports.outline import (
    AUTHORITIES,
    OUTCOMES,
    Outline,
    heading,
    label,
    places_of,
    provenance,
    replay_command,
    score,
    script_path,
    symptom,
    tags,
)
from adx_reports.record import Entry, Finding
from adx_reports.since import History
from adx_reports.text import pasteable, spans

# GitHub drops a step summary above 1 MiB. There are at most 19 parts, and drift has its own 320 kB.
_BYTES_PER_PART = 36_000
_FINDINGS_IN_FULL = 20
_LONGEST_SCRIPT = 4_000
# A baseline can hold a hundred, which would bury the rest.
_MOST_KNOWN_UNFOLDED = 10
_MARKS = {"pass": "✅", "partial": "🟡", "fail": "❌", "error": "⚠️"}


def render(outline: Outline, history: History | None) -> str:
    return "\n".join(_lines(outline, history)).rstrip() + "\n"


def _part(title: str, lines: Iterable[str], *, fold: bool = False) -> Iterator[str]:
    bounded = within(_BYTES_PER_PART, lines)
    yield from folded(title, bounded) if fold else (f"## {title}\n", *bounded)


def _bullets(lines: Iterable[str]) -> list[str]:
    return [*(f"- {line}" for line in lines), ""]


def _codes(values: Iterable[str]) -> str:
    return ", ".join(map(code, dict.fromkeys(values)))


def _lines(outline: Outline, history: History | None) -> Iterator[str]:
    record = outline.record
    yield f"# {prose(outline.name)}: {prose(outline.title)}\n"
    yield f"{_MARKS[outline.standing]} **{outline.verdict}.** {outline.because}\n"
    if outline.partial:
        yield f"> {prose(outline.partial)}\n"
    if outline.untested:
        yield f"Not tested: {prose('; '.join(group.title for group in outline.untested))}.\n"
    yield from within(_BYTES_PER_PART, _targets(outline))
    if history:
        yield from _history(history)
    yield from _trouble(outline)
    if known := outline.known:
        many = len(known) > _MOST_KNOWN_UNFOLDED
        title = f"Known divergences ({len(known):,})" if many else "Known divergences"
        yield from _part(title, _entries(outline, known), fold=many)
    if outline.untested or outline.reasons:
        yield from _part("Not tested", _untested(outline))
    yield "## Operations\n"
    yield " · ".join(f"{mark.label}: {count:,}" for mark, count in outline.tally.items()) + "\n"
    yield from _part("The matrix", _matrix(outline), fold=True)
    if others := [entry for entry in record.entries if entry.kind != "known"]:
        yield from _part(f"Other allowlist entries ({len(others):,})", _entries(outline, others), fold=True)
    if record.differences:
        title = f"Differences from execd, which are no findings ({len(record.differences):,})"
        yield from _part(title, _differences(record.differences), fold=True)
    if record.drift or record.unmatched_waivers:
        yield from drift.markdown_lines(record.drift, record.unmatched_waivers)
    else:
        yield from _part("Contract drift", [prose(outline.no_drift) + "\n"])
    yield from _part("Run", _run(outline))


def _targets(outline: Outline) -> Iterator[str]:
    rows = []
    for target in outline.record.targets:
        counts = outline.outcomes(target.name)
        if counts or target.score:
            cells = (f"{counts.get(outcome, 0):,}" for outcome in OUTCOMES)
            rows.append([prose(label(target)), score(target), *cells])
    if rows:
        yield from table(["Target", "Score", "Steps passed", *map(str.capitalize, OUTCOMES[1:])], rows)


def _history(history: History) -> Iterator[str]:
    changes = _bullets(prose(f"{name.capitalize()}: {change}") for name, change in history.changes.items())
    header, *rows = (list(map(prose, row)) for row in history.table)
    lead = f"**{history.now.headline}.** {history.caveat}".rstrip() + "\n"
    yield from _part(prose(history.title), [lead, *changes, *table(header, rows)])
    for group, items in history.now.groups.items():
        if items:
            lines = _bullets(f"{code(item.name)}: {code(item.detail)}" for item in items)
            title = f"{group.capitalize()} ({len(items):,})"
            yield from _part(title, lines, fold=group not in ("fixed", "new"))


def _trouble(outline: Outline) -> Iterator[str]:
    if outline.record.problems:
        yield from _part("Problems", _bullets(map(code, outline.record.problems)))
    if outline.new:
        yield from _part("New findings, the most harmful first", _to_do(outline.new))
        yield from within(_BYTES_PER_PART, _findings(outline.new[:_FINDINGS_IN_FULL]))
    if outline.stale:
        yield from _part("Stale allowlist entries", _entries(outline, outline.stale))
    if unmet := outline.unmet:
        rows = ([code(name), prose(target), mark.label, code(note)] for name, target, mark, note in unmet)
        header = ["Operation", "Target", "State", "Note"]
        yield from _part("Supported operations without a success", table(header, rows))


def _to_do(findings: Sequence[Finding]) -> Iterator[str]:
    rows = (
        [
            f"{rank:,}",
            (finding.harm or "") + (" (flaky)" if finding.flaky else ""),
            prose(finding.target),
            _codes(operations_of(finding)),
            code(symptom(finding)),
            AUTHORITIES.get(finding.authority or "", ""),
            code(finding.id),
        ]
        for rank, finding in enumerate(findings, 1)
    )
    return table(["", "Harm", "Target", "Operations", "What is wrong", "Authority", "Id"], rows)


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    # One string for each, so that a cut never falls inside a fence.
    for rank, finding in enumerate(findings, 1):
        inline = len(finding.curl) <= _LONGEST_SCRIPT and pasteable(finding.curl)
        facts = {
            "Expected": code(finding.expected),
            "Got": code(finding.got),
            "At": _codes(places_of(finding)),
            "Script": "" if inline else code(script_path(finding)),
        }
        blocks = [finding.curl.rstrip("\n").split("\n")] if inline else []
        blocks += [[replay_command(finding)]] if finding.saved else []
        yield "\n".join(
            [
                f"### {rank}. {code(heading(finding))}\n",
                f"*{', '.join(tags(finding))}*\n",
                *_bullets(f"{name}: {value}" for name, value in facts.items() if value),
                *(commands(*block) + "\n" for block in blocks),
            ]
        )


def _differences(differences: Sequence[Finding]) -> Iterator[str]:
    rows = (
        [
            prose(each.target),
            _codes(operations_of(each)),
            *map(code, [symptom(each), each.expected, each.got]),
        ]
        for each in differences
    )
    return table(["Target", "Operations", "What differs", "execd", "Got"], rows)


def _untested(outline: Outline) -> Iterator[str]:
    yield from _bullets(f"**{prose(group.title)}:** {_codes(group.operations)}" for group in outline.untested)
    if outline.reasons:
        yield from table(["Steps", "Reason"], ([prose(r.title), prose(r.text)] for r in outline.reasons))


def _run(outline: Outline) -> Iterator[str]:
    for target in outline.record.targets:
        yield f"- Target **{prose(label(target))}**: {prose(provenance(target))}"
    yield f"- {outline.totals}"
    yield "- " + ", ".join(f"{name} {code(value)}" for name, value in outline.facts.items()) + "\n"
    yield commands(outline.record.command) + "\n"


def _entries(outline: Outline, entries: list[Entry]) -> Iterator[str]:
    rows = (
        [
            code(entry.name),
            f"{prose(outline.label(entry.target))}, {KINDS[entry.kind].label}",
            "**stale**" if entry.state == "stale" else entry.state,
            "".join(code(piece) if is_code else prose(piece) for piece, is_code in spans(entry.reason))
            + (f" ({code(entry.note)})" if entry.note else ""),
            _codes(name for finding in outline.by_entry[entry.name] for name in operations_of(finding)),
        ]
        for entry in entries
    )
    return table(["Entry", "Target", "State", "Reason", "Seen in"], rows)


def _matrix(outline: Outline) -> Iterator[str]:
    rows = (
        [code(row.operation.id), *map(_cell, row.cells.values()), f"{compared(row.operation):,}"]
        for row in outline.rows
    )
    return table(["Operation", *map(prose, outline.labels.values()), "Compared"], rows)


def _cell(cell: Cell) -> str:
    return ", ".join(mark.label + (f" ({count:,})" if count else "") for mark, count in cell.items())
