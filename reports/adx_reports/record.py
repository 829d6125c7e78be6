"""The run record: everything that one run of the gate found, and all that reports are made from."""

from typing import Literal

from msgspec import Struct

FORMAT = 1

TargetName = Literal["py", "execd"]
EntryKind = Literal["known", "design", "execd", "shim"]
Impact = Literal["breaking", "implementer", "wording"]


class ContractInfo(Struct, frozen=True, kw_only=True):
    source: str
    commit: str | None
    digest: str


class Target(Struct, frozen=True, kw_only=True):
    name: TargetName
    mode: Literal["live", "recorded"]
    version: str
    # For a live target, how it ran (dialect, isolation). For a recorded one, the provenance.
    detail: str


class Request(Struct, frozen=True, kw_only=True):
    method: str
    path: str
    headers: dict[str, str]
    body: str


class Answer(Struct, frozen=True, kw_only=True):
    """What a target said. A status of None means no answer, and `body` then says why."""

    status: int | None
    body: str


class Finding(Struct, frozen=True, kw_only=True):
    """All the differences that have one cause, with the smallest example."""

    # The same in every run that finds this cause.
    id: str
    target: TargetName
    operation: str
    check: str
    pointer: str
    expected: str
    got: str
    count: int
    # The allowlist entry that covers it. None makes it a new finding.
    entry: str | None
    request: Request
    answers: dict[TargetName, Answer]
    curl: str
    # The file that `adx-conformance replay` takes, for a new finding.
    saved: str | None = None


class Entry(Struct, frozen=True, kw_only=True):
    """An allowlist entry, and how its proof fared."""

    name: str
    kind: EntryKind
    target: TargetName
    reason: str
    state: Literal["observed", "stale", "skipped"]
    note: str = ""


class Coverage(Struct, kw_only=True):
    """The exchanges of one operation with one target."""

    valid: int = 0
    invalid: int = 0
    succeeded: int = 0
    compared: int = 0
    median_ms: float | None = None
    p95_ms: float | None = None


class Operation(Struct, frozen=True, kw_only=True):
    id: str
    # `not-exercised` fails the run: the operation is declared, and some target never succeeded at it.
    state: Literal["exercised", "not-exercised", "not-implemented", "skipped"]
    note: str = ""
    coverage: dict[TargetName, Coverage] = {}


class Skipped(Struct, frozen=True, kw_only=True):
    scenario: str
    target: TargetName
    reason: str


class Change(Struct, frozen=True, kw_only=True):
    """One difference between two versions of the contract."""

    rule: str
    impact: Impact
    operations: list[str]
    # Where in the operation, such as `request /args/depth`.
    subject: str
    file: str | None
    line: int | None
    old: str | None
    new: str | None
    # Whether it touches an operation that the shim declares, and the allowlist entries that it affects.
    declared: bool = False
    entries: list[str] = []


class RunRecord(Struct, frozen=True, kw_only=True):
    format: int
    # `error` means that the run could not finish; `problems` says why.
    verdict: Literal["pass", "fail", "error"]
    problems: list[str]
    tool_version: str
    started: str
    seconds: float
    command: str
    seed: int
    profile: str
    contract: ContractInfo
    targets: list[Target]
    operations: list[Operation]
    entries: list[Entry]
    findings: list[Finding]
    skipped: list[Skipped]
    drift: list[Change]
