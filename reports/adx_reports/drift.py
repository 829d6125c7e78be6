"""Show the changes between two versions of the contract, the gravest first."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal

import msgspec

from adx_reports import gfm, github
from adx_reports.change import Change, Impact, Waiver
from adx_reports.text import counted, cut, for_log, plain, some

TITLES: dict[Impact, str] = {
    "breaking": "Breaks clients",
    "implementer": "Work for implementers",
    "wording": "Wording",
}
# The version of the JSON output.
_FORMAT = 1
_DIGEST = "prose:"
_CONTEXT_WORDS = 5
# Comparing words is quadratic at worst. Past this many in one text, it is shown whole.
_MAX_WORDS = 10_000
_MARKS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
# A whole schema can be a value. The JSON output keeps all of it.
_LONGEST_VALUE = 160
_MARKDOWN_BYTES_PER_IMPACT = 80_000

Piece = tuple[Literal["same", "removed", "added"], str]


def by_impact(changes: Sequence[Change]) -> dict[Impact, list[Change]]:
    """Group the changes. Those that fail come first, then those that touch the allowlist or the shim."""
    ranked = sorted(changes, key=lambda change: (not change.fails, not change.entries, not change.declared))
    groups = {impact: [change for change in ranked if change.impact == impact] for impact in TITLES}
    return {impact: group for impact, group in groups.items() if group}


def headline(changes: Sequence[Change]) -> str:
    if not changes:
        return "No drift: the contract means the same."
    count = Counter(change.impact for change in changes)
    waived = sum(change.waiver is not None for change in changes)
    return (
        f"{counted(len(changes), 'change')} to the contract: {count['breaking']:,} breaking, "
        f"{count['implementer']:,} for implementers, {count['wording']:,} in wording."
    ) + (f" Waived: {waived:,}." if waived else "")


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


def word_diff(change: Change) -> list[Piece]:
    """The words that differ, among a few that do not. Empty unless both versions of some prose are known."""
    sides = change.old or "", change.new or ""
    if change.rule != "prose-changed" or any(side.startswith(_DIGEST) for side in sides):
        return []
    old, new = (side.split() for side in sides)
    if min(len(old), len(new)) > _MAX_WORDS:
        return [("removed", sides[0]), ("added", sides[1])]
    matcher = SequenceMatcher(None, old, new)
    pieces: list[Piece] = []
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        before, after = old[old_start:old_end], new[new_start:new_end]
        if tag == "equal":
            head = before[:_CONTEXT_WORDS] if pieces else []
            tail = [] if (old_end, new_end) == (len(old), len(new)) else before[-_CONTEXT_WORDS:]
            whole = len(before) <= len(head) + len(tail) + 1
            pieces.append(("same", " ".join(before if whole else [*head, "…", *tail])))
        else:
            pieces += [("removed", " ".join(before)), ("added", " ".join(after))]
    return [piece for piece in pieces if piece[1]]


def witness(change: Change) -> str:
    """The witness as a sentence, or nothing."""
    if not (found := change.witness):
        return ""
    what = "was valid, and is now refused" if found.accepted_by == "old" else "was refused, and is now valid"
    of = f" of {found.operation}" if len(change.operations) > 1 else ""
    return f"{found.where}{of} {json.dumps(found.value, ensure_ascii=False)} {what}"


def unmatched_note(waiver: Waiver) -> str:
    return f"The waiver of {waiver.id} at {waiver.file}:{waiver.line} matches no change, and can be removed."


def transition(change: Change) -> str:
    """Show old and new. A lock knows prose only by its digest, which tells a reader nothing."""
    if pieces := word_diff(change):
        return " ".join(_MARKS[kind].format(words) for kind, words in pieces)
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


def _reaches(changes: Sequence[Change]) -> bool:
    return any(change.declared or change.entries for change in changes)


def _what(change: Change) -> str:
    where = ": ".join(filter(None, [some(change.operations), change.subject]))
    return f"{where}  {transition(change)}".rstrip()


def _details(change: Change) -> list[str]:
    details = {"witness": witness(change), "id": change.id, "waived": change.waiver}
    return [f"{name}: {text}" for name, text in details.items() if text]


def as_text(changes: Sequence[Change], unmatched: Sequence[Waiver] = ()) -> str:
    return "\n".join(map(for_log, text_lines(changes, unmatched)))


def text_lines(changes: Sequence[Change], unmatched: Sequence[Waiver] = ()) -> Iterator[str]:
    yield headline(changes)
    if _reaches(changes):
        yield consequences(changes)
    yield from map(unmatched_note, unmatched)
    for impact, group in by_impact(changes).items():
        yield ""
        yield f"{TITLES[impact]} ({len(group):,})"
        for change in group:
            yield f"  [{change.rule}] {_what(change)}"
            where = "; ".join(filter(None, [place(change) and f"at {place(change)}", reach(change)]))
            yield from (f"      {line}" for line in (where, *_details(change)) if line)


def as_markdown(changes: Sequence[Change], unmatched: Sequence[Waiver] = ()) -> str:
    return "\n".join(markdown_lines(changes, unmatched)).rstrip()


def markdown_lines(changes: Sequence[Change], unmatched: Sequence[Waiver] = ()) -> Iterator[str]:
    yield "## Contract drift\n"
    yield (
        f"**{headline(changes)}** {gfm.prose(consequences(changes)) if _reaches(changes) else ''}".rstrip()
        + "\n"
    )
    notes = (gfm.prose(unmatched_note(waiver)) + "\n" for waiver in unmatched)
    yield from gfm.within(_MARKDOWN_BYTES_PER_IMPACT, notes)
    for impact, group in by_impact(changes).items():
        title = f"{TITLES[impact]} ({len(group):,})"
        header = ["Operations", "Subject", "Change", "Place", "Reach", "Id"]
        rows = gfm.within(_MARKDOWN_BYTES_PER_IMPACT, gfm.table(header, map(_markdown_row, group)))
        yield from gfm.folded(title, rows) if impact == "wording" else (f"### {title}\n", *rows)


def _markdown_row(change: Change) -> list[str]:
    # Each piece is quoted by itself, so that the limit on a value's length never cuts off a later change.
    pieces = [_MARKS[kind].format(words) for kind, words in word_diff(change)] or [transition(change)]
    shown = " ".join([gfm.prose(change.rule), *map(gfm.code, pieces)]).rstrip()
    return [
        ", ".join(map(gfm.code, change.operations)),
        gfm.code(change.subject),
        shown + (f"<br>Witness: {gfm.code(witness(change))}" if change.witness else ""),
        gfm.code(place(change)),
        gfm.prose(reach(change)),
        gfm.code(change.id) + (f"<br>Waived: {gfm.prose(change.waiver)}" if change.waiver else ""),
    ]


def as_json(changes: Sequence[Change], unmatched: Sequence[Waiver] = ()) -> str:
    counts = dict.fromkeys(TITLES, 0) | Counter(change.impact for change in changes)
    document = {"format": _FORMAT, "counts": counts, "changes": changes, "unmatched_waivers": unmatched}
    return json.dumps(msgspec.to_builtins(document), indent=2)


def as_github(changes: Sequence[Change], unmatched: Sequence[Waiver] = ()) -> str:
    return "\n".join([*annotations(changes, unmatched), headline(changes)])


def annotations(changes: Sequence[Change], unmatched: Sequence[Waiver] = ()) -> Iterator[str]:
    """The gravest first, since GitHub shows only the first few of each level."""
    for impact, group in by_impact(changes).items():
        for change in group:
            let_pass: github.Level = "warning" if impact == "breaking" and not change.waiver else "notice"
            yield github.annotation(
                "error" if change.fails else let_pass,
                "\n".join(map(plain, [_what(change), *_details(change)])),
                title=f"{'Waived' if change.waiver else TITLES[impact]} ({change.rule})",
                file=change.file,
                line=change.line,
            )
    for waiver in unmatched:
        note = unmatched_note(waiver)
        yield github.annotation("notice", note, title="Unused waiver", file=waiver.file, line=waiver.line)


FORMATS = {"text": as_text, "markdown": as_markdown, "json": as_json, "github": as_github}
