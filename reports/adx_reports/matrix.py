"""The matrix: what each target showed in each operation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum

from msgspec import Struct

from adx_reports.record import Coverage, EntryKind, Finding, Operation, RunRecord, State


class Mark(Enum):
    """What a cell says, the gravest first."""

    NEW = "new", "A finding that no allowlist entry covers. It fails the run."
    NEVER_SENT = "never sent", "The target supports it, but no request was sent. It fails the run."
    NEVER_SUCCEEDED = "never succeeded", "The target supports it, but no request succeeded. It fails the run."
    KNOWN = "known", "A finding that the allowlist accepts as a known divergence."
    DESIGN = "by design", "A finding that the allowlist accepts as a choice of the shim."
    EXECD = "execd's fault", "A finding that the allowlist accepts as a fault of execd."
    DIFFERS = "differs", "It differs from execd where the contract is silent. That is no finding."
    AGREES = "agrees", "Its answers were compared with another target's, and nothing differed."
    CLEAN = "no finding", "Its answers were judged, and nothing is held against this target."
    UNCHECKED = "unchecked", "Requests were sent, but none of the answers could be judged."
    UNCOMPARED = "not compared", "It was judged alone, since no other target gave an answer to compare."
    NOT_IMPLEMENTED = "not implemented", "The target does not claim to support it, so it was never sent."
    SKIPPED = "skipped", "This run left it out."
    NOT_RECORDED = "not recorded", "This run used no recorded answer for it."

    def __init__(self, label: str, meaning: str) -> None:
        self.label = label
        self.meaning = meaning

    @property
    def slug(self) -> str:
        return self.name.lower().replace("_", "-")


KINDS: dict[EntryKind, Mark] = {
    "known": Mark.KNOWN,
    "design": Mark.DESIGN,
    "shim": Mark.DESIGN,
    "execd": Mark.EXECD,
}
UNMET = (Mark.NEVER_SENT, Mark.NEVER_SUCCEEDED)
FAILING = (Mark.NEW, *UNMET)
UNSENT = (Mark.NOT_IMPLEMENTED, Mark.SKIPPED, Mark.NOT_RECORDED)
UNTESTED = (*UNMET, Mark.UNCHECKED, Mark.NOT_IMPLEMENTED, Mark.SKIPPED, Mark.UNCOMPARED)
_STATES: dict[State, Mark] = {
    "never-sent": Mark.NEVER_SENT,
    "not-exercised": Mark.NEVER_SUCCEEDED,
    "not-implemented": Mark.NOT_IMPLEMENTED,
    "skipped": Mark.SKIPPED,
}

Marked = tuple[Mark, Finding]
# The number of findings under each mark. A mark that is a plain state counts none.
Cell = dict[Mark, int]


class Row(Struct, frozen=True):
    operation: Operation
    findings: list[Marked]
    cells: dict[str, Cell]

    @property
    def marks(self) -> list[Mark]:
        """What describes the row. One that is no operation of the contract is never counted as untested."""
        left_out = (Mark.NOT_RECORDED, *(() if self.operation.in_contract else UNTESTED))
        shown = {mark for cell in self.cells.values() for mark in cell}
        if self.findings or self.operation.state != "exercised":
            shown.discard(Mark.CLEAN)
        return [mark for mark in Mark if mark in shown and mark not in left_out]

    @property
    def rank(self) -> tuple[bool, ...]:
        """What fails the run comes first, then known divergences, what was compared, and what was sent."""
        marks, operation = self.marks, self.operation
        leading = (mark not in marks for mark in (*FAILING, Mark.KNOWN))
        return *leading, not compared(operation), not any(map(sent, operation.coverage.values()))

    def note(self, target: str) -> str:
        return self.operation.coverage.get(target, Coverage()).note or self.operation.note


def sent(coverage: Coverage) -> int:
    return coverage.valid + coverage.invalid


def compared(operation: Operation) -> int:
    """A comparison involves two targets, and counts once."""
    return max((coverage.compared for coverage in operation.coverage.values()), default=0)


def operations_of(finding: Finding) -> list[str]:
    return list(dict.fromkeys([finding.operation, *finding.operations]))


def marks_in(found: Iterable[Row]) -> list[Mark]:
    used = {mark for row in found for cell in row.cells.values() for mark in cell}
    return [mark for mark in Mark if mark in used]


def rows(record: RunRecord, findings: Iterable[Marked], columns: Mapping[str, bool]) -> list[Row]:
    """`columns` says of each target whether it was live."""
    by_operation: dict[str, list[Marked]] = defaultdict(list)
    for mark, finding in findings:
        for name in operations_of(finding):
            by_operation[name].append((mark, finding))
    listed = {operation.id for operation in record.operations}
    # A finding in an operation that the record does not list still needs a row.
    others = [Operation(id=name, state="skipped", in_contract=False) for name in by_operation.keys() - listed]
    found = []
    for operation in [*record.operations, *sorted(others, key=lambda operation: operation.id)]:
        marked = by_operation[operation.id]
        cells = {target: _cell(operation, target, marked, columns) for target in columns}
        found.append(Row(operation, marked, cells))
    return sorted(found, key=lambda row: row.rank)


def _cell(operation: Operation, target: str, findings: Sequence[Marked], columns: Mapping[str, bool]) -> Cell:
    cell = dict(Counter(mark for mark, finding in findings if finding.target == target))
    coverage = operation.coverage.get(target, Coverage())
    state = _state(operation, target, live=columns[target])
    if state and (operation.in_contract or not cell):
        cell[state] = 0
    elif coverage.outcomes and not _judged(coverage):
        cell[Mark.UNCHECKED] = 0
    elif len(columns) > 1 and operation.in_contract and not state and not compared(operation):
        cell[Mark.UNCOMPARED] = 0
    elif not cell:
        agrees = coverage.compared and not findings and operation.state == "exercised"
        cell[Mark.AGREES if agrees else Mark.CLEAN] = 0
    return {mark: cell[mark] for mark in Mark if mark in cell}


def _judged(coverage: Coverage) -> bool:
    return any(count for name, count in coverage.outcomes.items() if name not in ("unchecked", "skipped"))


def _state(operation: Operation, target: str, *, live: bool) -> Mark | None:
    """Why the operation was not exercised on this target, if it was not."""
    coverage = operation.coverage.get(target, Coverage())
    if not live:
        return None if sent(coverage) or coverage.compared else Mark.NOT_RECORDED
    if coverage.state:
        return _STATES.get(coverage.state)
    # Format 1 has only the operation's state, which is the worst of its targets'.
    if operation.state == "exercised":
        return None if sent(coverage) else Mark.SKIPPED
    if operation.state == "not-exercised" and coverage.succeeded:
        return None
    if operation.state in ("not-exercised", "never-sent") and target not in operation.coverage:
        blamed = any(other.state or not other.succeeded for other in operation.coverage.values())
        return Mark.SKIPPED if blamed else _STATES[operation.state]
    return _STATES[operation.state]
