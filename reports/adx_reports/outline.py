"""What a run record means, worked out once so that every format says the same."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sized
from functools import cached_property
from typing import get_args

from msgspec import Struct

from adx_reports import matrix
from adx_reports.change import Change
from adx_reports.matrix import KINDS, UNMET, UNTESTED, Mark, Row, operations_of
from adx_reports.record import Entry, Finding, Gap, Harm, Outcome, RunRecord, State, Target, Verdict
from adx_reports.text import counted, for_log, listed, pasteable

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
HARMS: tuple[Harm, ...] = get_args(Harm)
AUTHORITIES = {"contract": "the contract", "execd": "execd", "design": "the shim's design"}
_VERDICTS: dict[Verdict, str] = {"pass": "PASS", "fail": "FAIL", "error": "COULD NOT FINISH"}


class Untested(Struct, frozen=True):
    """The operations that lack a test in the same way, on the same targets."""

    mark: Mark
    # Empty if it holds for the whole run.
    targets: tuple[str, ...]
    operations: list[str]

    @property
    def title(self) -> str:
        where = f" on {listed(self.targets)}" if self.targets else ""
        unsent = ", never sent" if self.mark is Mark.NOT_IMPLEMENTED else ""
        return f"{counted(len(self.operations), 'operation')} {self.mark.label}{where}{unsent}"


class Reason(Struct, frozen=True):
    """The steps that were unchecked, skipped or run again for one reason."""

    what: str
    text: str
    gaps: list[Gap]

    @property
    def steps(self) -> int:
        return sum(gap.steps for gap in self.gaps)

    @property
    def scenarios(self) -> list[str]:
        return list(dict.fromkeys(gap.scenario for gap in self.gaps))

    @property
    def title(self) -> str:
        # Format 1 counts no steps.
        size = counted(self.steps, "step") if self.steps else counted(len(self.scenarios), "scenario")
        return f"{size} {self.what} on {listed(list(dict.fromkeys(gap.target for gap in self.gaps)))}"


class Outline:
    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.live = [target.name for target in record.targets if target.mode == "live"]
        # A target that was never reached is not described, and may still have a finding.
        named = [*(target.name for target in record.targets), *(found.target for found in record.findings)]
        self.labels = {name: name for name in named} | {t.name: label(t) for t in reversed(record.targets)}
        self.entries = {entry.name: entry for entry in record.entries}
        self.known = [entry for entry in record.entries if entry.kind == "known"]
        self.stale = [entry for entry in record.entries if entry.state == "stale"]
        self.new = [finding for finding in record.findings if self.entry_of(finding) is None]
        self.by_entry: dict[str | None, list[Finding]] = defaultdict(list)
        for finding in record.findings:
            self.by_entry[finding.entry].append(finding)

    def entry_of(self, finding: Finding) -> Entry | None:
        return None if finding.entry is None else self.entries.get(finding.entry)

    def mark_of(self, finding: Finding) -> Mark:
        entry = self.entry_of(finding)
        return KINDS[entry.kind] if entry else Mark.NEW

    def label(self, target: str) -> str:
        return self.labels.get(target, target)

    @cached_property
    def rows(self) -> list[Row]:
        record = self.record
        marked = [(self.mark_of(finding), finding) for finding in record.findings]
        marked += [(Mark.DIFFERS, difference) for difference in record.differences]
        recorded = {target.name for target in record.targets} - set(self.live)
        return matrix.rows(record, marked, {name: name not in recorded for name in self.labels})

    @property
    def name(self) -> str:
        return f"ADX conformance {self.record.name or ''}".rstrip()

    @property
    def title(self) -> str:
        labels = list(self.labels.values())
        return " against ".join(labels) if len(labels) == 2 else listed(labels) or "No target was reached"

    @property
    def standing(self) -> str:
        """The verdict, in which a pass of a part is not a pass."""
        return "partial" if self.record.verdict == "pass" and self.record.partial else self.record.verdict

    @property
    def verdict(self) -> str:
        return "PARTIAL PASS" if self.standing == "partial" else _VERDICTS[self.record.verdict]

    @property
    def failing_drift(self) -> list[Change]:
        return [change for change in self.record.drift if change.fails]

    @property
    def because(self) -> str:
        """The reasons for the verdict."""
        record = self.record

        def in_state(state: State) -> list[str]:
            return [operation.id for operation in record.operations if operation.state == state]

        causes: dict[tuple[str, str], Sized] = {
            ("new finding", ""): self.new,
            ("stale allowlist entry", "stale allowlist entries"): self.stale,
            ("operation never sent", "operations never sent"): in_state("never-sent"),
            ("operation never succeeded", "operations never succeeded"): in_state("not-exercised"),
            ("change to the contract", "changes to the contract"): self.failing_drift,
            ("problem", ""): record.problems,
        }
        parts = [counted(len(items), *nouns) for nouns, items in causes.items() if items]
        if record.verdict == "pass" and not self.new:
            parts.insert(0, "No new findings")
        sentences = [", ".join(parts) + "."] if parts else []
        if self.known:
            observed = sum(entry.state == "observed" for entry in self.known)
            sentences.append(f"{observed:,} of {counted(len(self.known), 'known divergence')} observed.")
        if record.drift and not self.failing_drift:
            sentences.append(f"{counted(len(record.drift), 'change')} to the contract let pass.")
        return " ".join(sentences)

    @property
    def partial(self) -> str:
        reasons = "; ".join(self.record.partial)
        return reasons and f"This run was partial ({reasons}), and says nothing about the rest."

    @property
    def tally(self) -> dict[Mark, int]:
        """How many operations show each mark. One operation can show several."""
        count = Counter(mark for row in self.rows for mark in row.marks)
        return {mark: count[mark] for mark in Mark if count[mark]}

    @property
    def harms(self) -> dict[Harm, int]:
        count = Counter(finding.harm for finding in self.new)
        return {harm: count[harm] for harm in HARMS if count[harm]}

    @cached_property
    def untested(self) -> list[Untested]:
        groups: dict[tuple[Mark, tuple[str, ...]], list[str]] = defaultdict(list)
        for row in self.rows:
            for mark in set(row.marks).intersection(UNTESTED):
                targets = tuple(name for name, cell in row.cells.items() if mark in cell)
                everywhere = mark is Mark.UNCOMPARED or set(self.live) <= set(targets)
                groups[mark, () if everywhere else targets].append(row.operation.id)
        order = sorted(groups, key=lambda key: (UNTESTED.index(key[0]), key[1]))
        return [Untested(*key, sorted(groups[key])) for key in order]

    @property
    def unmet(self) -> list[tuple[str, str, Mark, str]]:
        """Each supported operation that fails the run for want of a success: its target, mark and note."""
        return [
            (row.operation.id, target, mark, row.note(target))
            for row in self.rows
            for target, cell in row.cells.items()
            for mark in UNMET
            if mark in cell
        ]

    @cached_property
    def reasons(self) -> list[Reason]:
        record, found = self.record, []
        lists = {"unchecked": record.unchecked, "skipped": record.skipped, "run again": record.rerun}
        for what, gaps in lists.items():
            by_text = defaultdict(list)
            for gap in gaps:
                by_text[gap.reason].append(gap)
            found += [Reason(what, text, same) for text, same in by_text.items()]
        return sorted(found, key=lambda reason: (-reason.steps, -len(reason.gaps)))

    def outcomes(self, target: str) -> dict[Outcome, int]:
        """The steps of a target by outcome. Empty where the record counts none, as in format 1."""
        count: Counter[Outcome] = Counter()
        for operation in self.record.operations:
            if target in operation.coverage:
                count.update(operation.coverage[target].outcomes)
        return {outcome: count[outcome] for outcome in OUTCOMES} if count.total() else {}

    def steps(self, target: str) -> str:
        if outcomes := self.outcomes(target):
            counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
            return f"{counted(sum(outcomes.values()), 'step')}: {counts}"
        covered = [op.coverage[target] for op in self.record.operations if target in op.coverage]
        return counted(sum(map(matrix.sent, covered)), "exchange") if covered else ""

    @property
    def totals(self) -> str:
        record = self.record
        states = Counter(op.state for op in record.operations if op.in_contract)
        observed = sum(entry.state == "observed" for entry in record.entries)
        exercised = f"{states['exercised']:,} of {counted(states.total(), 'operation')} exercised"
        entries = counted(len(record.entries), "allowlist entry", "allowlist entries")
        parts = [exercised, f"{observed:,} of {entries} observed" if record.entries else ""]
        return ", ".join(filter(None, [*parts, counted(len(record.rerun), "rerun")]))

    @property
    def contract(self) -> str:
        contract = self.record.contract
        return (contract.commit or contract.digest.removeprefix("sha256:"))[:12]

    @property
    def facts(self) -> dict[str, str]:
        """What identifies the run."""
        record, contract = self.record, self.record.contract
        return ({"release": record.name} if record.name else {}) | {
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
    def no_drift(self) -> str:
        """Name the source: a run from the lock itself has not looked at upstream."""
        return f"None between the base and this run's contract, which is {self.record.contract.source}."


def label(target: Target) -> str:
    return f"{target.name} ({target.mode})"


def provenance(target: Target) -> str:
    return f"version {target.version}; {target.detail}"


def score(target: Target) -> str:
    found = target.score
    return f"{found.clean:,} of {counted(found.supported, 'operation')} clean" if found else ""


def symptom(finding: Finding) -> str:
    return " ".join(filter(None, [finding.check, finding.pointer, finding.kind and f"({finding.kind})"]))


def heading(finding: Finding) -> str:
    return f"{finding.target} {finding.operation}: {symptom(finding)}"


def tags(finding: Finding) -> list[str]:
    authority = finding.authority and f"by {AUTHORITIES[finding.authority]}"
    return list(filter(None, [finding.harm, authority, "flaky" * finding.flaky, f"{finding.count:,} seen"]))


def places_of(finding: Finding) -> list[str]:
    return [pointer for pointer in dict.fromkeys([finding.pointer, *finding.pointers]) if pointer]


def replay_command(finding: Finding, path: str | None = None) -> str:
    path = path or finding.saved
    return f"adx-conformance replay {shlex.quote(path)} {finding.replay_options}".rstrip() if path else ""


def script_path(finding: Finding) -> str:
    return f"{finding.saved.removesuffix('.json')}.sh" if finding.saved else ""


def evidence(finding: Finding) -> dict[str, str]:
    """What a heading leaves out, one line for each."""
    lines = {"expected": finding.expected, "got": finding.got}
    spread = {"also in": operations_of(finding), "also at": places_of(finding)}
    for (name, values), first in zip(spread.items(), (finding.operation, finding.pointer), strict=True):
        if others := [value for value in values if value != first]:
            lines[name] = ", ".join(others)
    return lines


def evidence_lines(finding: Finding) -> list[str]:
    """The script is not indented, since that would change what it sends. One unfit for pasting is quoted."""
    named = evidence(finding) | ({"replay": replay_command(finding)} if finding.saved else {})
    margin = "" if pasteable(finding.curl) else "  | "
    script = [margin + line for line in finding.curl.rstrip("\n").split("\n")]
    return list(map(for_log, [*(f"  {name:10}{value}" for name, value in named.items()), *script]))
