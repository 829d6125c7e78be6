"""Compare a run with an earlier one: what was fixed, what is new and what remains."""

from collections import defaultdict

from msgspec import Struct

from adx_reports.outline import Outline, compared, exchanges
from adx_reports.record import Coverage, Finding, RunRecord
from adx_reports.text import some


class Item(Struct, frozen=True):
    """One finding without an allowlist entry, or all the findings of one entry."""

    name: str
    detail: str
    count: int


class Progress(Struct, frozen=True):
    title: str
    caveat: str
    groups: dict[str, list[Item]]

    @property
    def counts(self) -> dict[str, int]:
        return {group: sum(item.count for item in items) for group, items in self.groups.items()}

    @property
    def headline(self) -> str:
        return ", ".join(f"{count:,} {group}" for group, count in self.counts.items())


def progress(now: Outline, earlier: RunRecord) -> Progress:
    before = Outline(earlier)
    old_ids = {finding.id for finding in earlier.findings}
    new_ids = {finding.id for finding in now.record.findings}
    gone = [finding for finding in earlier.findings if finding.id not in new_ids]
    scope = _Scope(now, before)
    groups = {
        "fixed": _items(before, [finding for finding in gone if scope.would_show(finding)]),
        "new": _items(now, [finding for finding in now.record.findings if finding.id not in old_ids]),
        "remaining": _items(now, [finding for finding in now.record.findings if finding.id in old_ids]),
    }
    if unsettled := [finding for finding in gone if not scope.would_show(finding)]:
        groups["not rechecked"] = _items(before, unsettled)
    caveat = "The seeds differ, so the two runs generated different requests."
    title = f"Since {earlier.started}, {before.title}"
    return Progress(title, caveat if earlier.seed != now.record.seed else "", groups)


class _Scope:
    """What the later run looked at. Only there does a missing finding mean a fix."""

    def __init__(self, now: Outline, before: Outline) -> None:
        self.now = now
        self.operations = {operation.id: operation for operation in now.record.operations}
        self.earlier = {operation.id: operation for operation in before.record.operations}
        self.skipped = {(skip.target, skip.scenario) for skip in now.record.skipped}
        self.no_longer_live = set(before.live) - set(now.live)
        self.as_wide = _exercised(before) <= _exercised(now)

    def would_show(self, finding: Finding) -> bool:
        entry = self.now.entry_of(finding)
        return not (
            self.now.record.verdict == "error"
            # While its entry's proof holds or did not run, the cause may well be there.
            or (entry and entry.state != "stale")
            or (finding.target, finding.scenario) in self.skipped
            or self.no_longer_live & {finding.target, *finding.answers}
            or not self._sent_again(finding)
        )

    def _sent_again(self, finding: Finding) -> bool:
        earlier, operation = self.earlier.get(finding.operation), self.operations.get(finding.operation)
        if earlier is None:
            return self.as_wide
        if operation is None or operation.state != "exercised":
            return False
        sent = exchanges(operation.coverage.get(finding.target, Coverage()))
        return bool(compared(operation) or (sent and len(finding.answers) < 2))


def _exercised(outline: Outline) -> set[str]:
    return {operation.id for operation in outline.record.operations if operation.state == "exercised"}


def _items(outline: Outline, findings: list[Finding]) -> list[Item]:
    items = []
    by_entry: dict[tuple[str, str], list[str]] = defaultdict(list)
    for finding in findings:
        if finding.entry is None:
            items.append(Item(outline.heading(finding), f"expected {finding.expected}, got {finding.got}", 1))
        else:
            by_entry[finding.entry, outline.labels[finding.target]].append(finding.operation)
    return items + [
        Item(entry, f"{target} {some(list(dict.fromkeys(operations)))}", len(operations))
        for (entry, target), operations in by_entry.items()
    ]
