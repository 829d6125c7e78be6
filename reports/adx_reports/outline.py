"""What a run record means, worked out once so that every format says the same."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sized
from enum import Enum

from msgspec import Struct

from adx_reports.record import (
    Coverage,
    Entry,
    EntryKind,
    Finding,
    Operation,
    RunRecord,
    Target,
    TargetName,
    Verdict,
)
from adx_reports.text import counted

SIDES: tuple[TargetName, ...] = ("py", "execd")
VERDICTS: dict[Verdict, str] = {"pass": "PASS", "fail": "FAIL", "error": "COULD NOT FINISH"}


class Outcome(Enum):
    """What a cell of the matrix says, the gravest first."""

    NEW = "new", "A difference that no allowlist entry covers. It fails the run."
    NOT_EXERCISED = "not exercised", "Declared, but no request succeeded. It fails the run."
    KNOWN = "known", "A known divergence."
    DESIGN = "by design", "A deliberate choice of the shim."
    EXECD = "execd's fault", "A fault of execd, which the shim does not copy."
    AGREES = "agrees", "Both targets were compared, and nothing differed."
    CLEAN = "no finding", "Compared, and every difference is on the other side."
    UNCOMPARED = "not compared", "Checked on its own: the other target gave nothing to compare."
    NOT_IMPLEMENTED = "not implemented", "Outside the profile, so never sent."
    SKIPPED = "skipped", "Not sent to this target in this run."

    def __init__(self, label: str, meaning: str) -> None:
        self.label = label
        self.meaning = meaning


KINDS: dict[EntryKind, Outcome] = {
    "known": Outcome.KNOWN,
    "design": Outcome.DESIGN,
    "shim": Outcome.DESIGN,
    "execd": Outcome.EXECD,
}


class Row(Struct, frozen=True):
    """One operation in the matrix. Each cell counts its findings by outcome; a plain state counts none."""

    operation: Operation
    findings: list[Finding]
    cells: dict[TargetName, dict[Outcome, int]]

    @property
    def entries(self) -> list[str]:
        return list(dict.fromkeys(finding.entry for finding in self.findings if finding.entry))

    @property
    def rank(self) -> tuple[bool, ...]:
        """What fails the run comes first, then known divergences, what was compared, and what was sent."""
        outcomes = self.outcomes
        leading = (outcome not in outcomes for outcome in (Outcome.NEW, Outcome.NOT_EXERCISED, Outcome.KNOWN))
        return *leading, not compared(self.operation), not self.operation.coverage

    @property
    def outcomes(self) -> list[Outcome]:
        """What describes the row. A side that is clean or was left out says less than the other one."""
        shown = [outcome for outcome in Outcome if any(outcome in cell for cell in self.cells.values())]
        return [outcome for outcome in shown if outcome not in (Outcome.CLEAN, Outcome.SKIPPED)] or shown


class Outline:
    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.live = [target.name for target in record.targets if target.mode == "live"]
        self.labels = {side: side for side in SIDES} | {t.name: label(t) for t in record.targets}
        self.entries = {entry.name: entry for entry in record.entries}
        self.known = [entry for entry in record.entries if entry.kind == "known"]
        self.stale = [entry for entry in record.entries if entry.state == "stale"]
        self.unexercised = [op for op in record.operations if op.state == "not-exercised"]
        self.new = [finding for finding in record.findings if self.entry_of(finding) is None]
        self.by_entry: dict[str | None, list[Finding]] = defaultdict(list)
        by_operation: dict[str, list[Finding]] = defaultdict(list)
        rank = {outcome: index for index, outcome in enumerate(Outcome)}
        for finding in sorted(record.findings, key=lambda finding: rank[self.outcome_of(finding)]):
            self.by_entry[finding.entry].append(finding)
            by_operation[finding.operation].append(finding)
        self.rows = [self._row(op, by_operation.pop(op.id, [])) for op in record.operations]
        # A finding about routing, say, belongs to no operation of the contract, and still needs a row.
        self.rows += [
            self._row(Operation(id=name, state="skipped"), rest) for name, rest in by_operation.items()
        ]
        self.rows.sort(key=lambda row: row.rank)

    def example_of(self, entry: Entry) -> Finding | None:
        """An example is best with both answers."""
        return max(self.by_entry[entry.name], key=lambda finding: len(finding.answers), default=None)

    def entry_of(self, finding: Finding) -> Entry | None:
        return None if finding.entry is None else self.entries.get(finding.entry)

    def outcome_of(self, finding: Finding) -> Outcome:
        entry = self.entry_of(finding)
        return KINDS[entry.kind] if entry else Outcome.NEW

    def _row(self, operation: Operation, findings: list[Finding]) -> Row:
        cells = {}
        for side in SIDES:
            cell = dict(Counter(self.outcome_of(finding) for finding in findings if finding.target == side))
            if side in _never_succeeded(operation):
                cell[Outcome.NOT_EXERCISED] = 0
            cells[side] = cell or {_quiet_outcome(operation, side, differs=bool(findings)): 0}
        return Row(operation, findings, cells)

    @property
    def title(self) -> str:
        return " against ".join(self.labels[side] for side in SIDES)

    @property
    def verdict(self) -> str:
        return VERDICTS[self.record.verdict]

    @property
    def because(self) -> str:
        """The reasons for the verdict."""
        causes: dict[tuple[str, str], Sized] = {
            ("new finding", ""): self.new,
            ("stale allowlist entry", "stale allowlist entries"): self.stale,
            ("operation not exercised", "operations not exercised"): self.unexercised,
            ("change to the contract", "changes to the contract"): self.record.drift,
            ("problem", ""): self.record.problems,
        }
        parts = [counted(len(items), *nouns) for nouns, items in causes.items() if items]
        if self.record.verdict == "pass" and not self.new:
            parts.insert(0, "No new findings")
        sentences = [", ".join(parts) + "."] if parts else []
        if self.known:
            observed = sum(entry.state == "observed" for entry in self.known)
            sentences.append(f"{observed} of {counted(len(self.known), 'known divergence')} observed.")
        return " ".join(sentences)

    @property
    def tally(self) -> dict[Outcome, int]:
        """How many operations show each outcome. One operation can show several."""
        count = Counter(outcome for row in self.rows for outcome in row.outcomes)
        return {outcome: count[outcome] for outcome in Outcome if count[outcome]}

    @property
    def totals(self) -> dict[str, str]:
        record = self.record
        exercised = sum(op.state == "exercised" for op in record.operations if op.in_contract)
        declared = sum(op.state != "not-implemented" for op in record.operations if op.in_contract)
        sent = sum(exchanges(coverage) for op in record.operations for coverage in op.coverage.values())
        observed = sum(entry.state == "observed" for entry in record.entries)
        return {
            "declared operations exercised": f"{exercised:,} of {declared:,}",
            "exchanges judged": f"{sent:,}",
            "compared": f"{sum(map(compared, record.operations)):,}",
            "allowlist entries observed": f"{observed:,} of {len(record.entries):,}",
            "scenario skipped"
            if len(record.skipped) == 1
            else "scenarios skipped": f"{len(record.skipped):,}",
        }

    @property
    def facts(self) -> dict[str, str]:
        """What identifies the run."""
        record, contract = self.record, self.record.contract
        return {
            "contract": contract.source,
            "commit": contract.commit or "unknown",
            "digest": contract.digest,
            "profile": record.profile,
            "seed": str(record.seed),
            "started": record.started,
            "took": f"{record.seconds:,.1f} s",
            "adx-conformance": record.tool_version,
        }

    @property
    def skipped(self) -> dict[tuple[str, str], list[str]]:
        """The skipped scenarios, by target and reason."""
        groups = defaultdict(list)
        for skip in self.record.skipped:
            groups[self.labels[skip.target], skip.reason].append(skip.scenario)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))

    @property
    def no_drift(self) -> str:
        """Name the source: a run from the lock itself has not looked at upstream."""
        return f"None between the lock and this run's contract: {self.record.contract.source}."

    def heading(self, finding: Finding) -> str:
        return (
            f"{self.labels[finding.target]} {finding.operation}: {finding.check} {finding.pointer}".rstrip()
        )


def label(target: Target) -> str:
    return f"{target.name} ({target.mode})"


def heading(finding: Finding) -> str:
    what = " ".join(filter(None, [finding.check, finding.pointer, finding.kind and f"({finding.kind})"]))
    return f"{finding.target} {finding.operation}: {what}"


def provenance(target: Target) -> str:
    return f"version {target.version}; {target.detail}"


def exchanges(coverage: Coverage) -> int:
    return coverage.valid + coverage.invalid


def compared(operation: Operation) -> int:
    """A comparison involves both targets, and counts once."""
    return max((coverage.compared for coverage in operation.coverage.values()), default=0)


def replay_command(finding: Finding) -> str | None:
    return finding.saved and f"adx-conformance replay {shlex.quote(finding.saved)}"


def evidence(finding: Finding) -> dict[str, str]:
    lines = {"expected": finding.expected, "got": finding.got}
    commands = {"request": finding.curl, "replay": replay_command(finding)}
    return lines | {name: command for name, command in commands.items() if command}


def evidence_lines(finding: Finding) -> list[str]:
    return [f"  {name:10}{value}" for name, value in evidence(finding).items()]


def _never_succeeded(operation: Operation) -> list[TargetName]:
    if operation.state != "not-exercised":
        return []
    failed = [side for side, coverage in operation.coverage.items() if not coverage.succeeded]
    return [side for side in failed if exchanges(operation.coverage[side])] or failed or ["py"]


def _quiet_outcome(operation: Operation, side: TargetName, *, differs: bool) -> Outcome:
    """The outcome for a target that has no finding in this operation."""
    if compared(operation):
        return Outcome.CLEAN if differs or operation.state == "not-exercised" else Outcome.AGREES
    if exchanges(operation.coverage.get(side, Coverage())):
        return Outcome.UNCOMPARED
    # The profile declares what the shim lacks. It says nothing of execd.
    return (
        Outcome.NOT_IMPLEMENTED if (operation.state, side) == ("not-implemented", "py") else Outcome.SKIPPED
    )
