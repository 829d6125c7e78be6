"""Show the changes between two versions of the contract, the gravest first."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from adx_reports import gfm
from adx_reports.record import FORMAT, Change, Impact
from adx_reports.text import counted, cut, plain, some

TITLES: dict[Impact, str] = {
    "breaking": "Breaks clients",
    "implementer": "Work for implementers",
    "wording": "Wording",
}
_DIGEST = "prose:"
# A whole schema can be a value. The JSON output keeps all of it.
_LONGEST_VALUE = 160
_MARKDOWN_BYTES_PER_IMPACT = 80_000


def by_impact(changes: Sequence[Change]) -> dict[Impact, list[Change]]:
    """Group the changes. In each group, those that touch the allowlist or the shim come first."""
    ranked = sorted(changes, key=lambda change: (not change.entries, not change.declared))
    groups = {impact: [change for change in ranked if change.impact == impact] for impact in TITLES}
    return {impact: group for impact, group in groups.items() if group}


def headline(changes: Sequence[Change]) -> str:
    if not changes:
        return "No drift: the contract means the same."
    count = Counter(change.impact for change in changes)
    return (
        f"{counted(len(changes), 'change')} to the contract: {count['breaking']:,} breaking, "
        f"{count['implementer']:,} for implementers, {count['wording']:,} in wording."
    )


def consequences(changes: Sequence[Change]) -> str:
    """Say what the changes mean for the shim and the allowlist."""
    declared = sum(change.declared for change in changes)
    entries = sorted({entry for change in changes for entry in change.entries})
    return (
        f"Changes to operations that the shim declares: {declared:,}. "
        f"Allowlist entries affected: {some(entries, 20) or 'none'}."
    )


def place(change: Change) -> str:
    return ":".join(str(part) for part in (change.file, change.line) if part is not None)


def transition(change: Change) -> str:
    """Show old and new. A lock knows prose only by its digest, which tells a reader nothing."""
    sides = change.old, change.new
    if all(side is None or side.startswith(_DIGEST) for side in sides):
        return ""
    old, new = (
        "(none)"
        if side is None
        else "(other words)"
        if side.startswith(_DIGEST)
        else cut(side, _LONGEST_VALUE)
        for side in sides
    )
    return f"{old} -> {new}"


def reach(change: Change) -> str:
    notes = ["in the shim"] if change.declared else []
    if change.entries:
        notes.append(f"affects {some(change.entries, 2)}")
    return "; ".join(notes)


def as_text(changes: Sequence[Change]) -> str:
    return "\n".join(map(plain, text_lines(changes)))


def text_lines(changes: Sequence[Change]) -> Iterator[str]:
    yield headline(changes)
    if changes:
        yield consequences(changes)
    for impact, group in by_impact(changes).items():
        yield ""
        yield f"{TITLES[impact]} ({len(group):,})"
        for change in group:
            what = ": ".join(filter(None, [some(change.operations), change.subject]))
            yield f"  [{change.rule}] {what}  {transition(change)}".rstrip()
            if where := "; ".join(filter(None, [place(change) and f"at {place(change)}", reach(change)])):
                yield f"      {where}"


def as_markdown(changes: Sequence[Change]) -> str:
    return "\n".join(markdown_lines(changes)).rstrip()


def markdown_lines(changes: Sequence[Change]) -> Iterator[str]:
    yield "## Contract drift\n"
    yield f"**{headline(changes)}** {gfm.prose(consequences(changes)) if changes else ''}".rstrip() + "\n"
    for impact, group in by_impact(changes).items():
        title = f"{TITLES[impact]} ({len(group):,})"
        header = ["Operations", "Subject", "Change", "Place", "Reach"]
        rows = gfm.within(_MARKDOWN_BYTES_PER_IMPACT, gfm.table(header, map(_markdown_row, group)))
        yield from gfm.folded(title, rows) if impact == "wording" else (f"### {title}\n", *rows)


def _markdown_row(change: Change) -> list[str]:
    return [
        gfm.code(some(change.operations)),
        gfm.code(change.subject),
        f"{gfm.prose(change.rule)} {gfm.code(transition(change))}".rstrip(),
        gfm.code(place(change)),
        gfm.prose(reach(change)),
    ]


def as_json(changes: Sequence[Change]) -> str:
    counts = dict.fromkeys(TITLES, 0) | Counter(change.impact for change in changes)
    document = {"format": FORMAT, "counts": counts, "changes": msgspec.to_builtins(changes)}
    return json.dumps(document, indent=2)
