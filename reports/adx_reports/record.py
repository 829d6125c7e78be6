"""The run record: everything that one run of the gate found, and all that reports are made from."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from adx_reports.change import Change

FORMAT = 1

TargetName = Literal["py", "execd"]
EntryKind = Literal["known", "design", "execd", "shim"]
Verdict = Literal["pass", "fail", "error"]
Count = Annotated[int, Meta(ge=0)]
# The upper bound keeps infinity out.
Duration = Annotated[float, Meta(ge=0, le=1e12)]

EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "error": 2}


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
    count: Count
    # The allowlist entry that covers it. None makes it a new finding.
    entry: str | None
    request: Request
    answers: dict[TargetName, Answer]
    curl: str
    # The file that `adx-conformance replay` takes, for a new finding.
    saved: str | None = None
    # The scenario that showed it, if one did. A later run that skips the scenario has not fixed it.
    scenario: str | None = None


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

    valid: Count = 0
    invalid: Count = 0
    succeeded: Count = 0
    compared: Count = 0
    median_ms: Duration | None = None
    p95_ms: Duration | None = None


class Operation(Struct, frozen=True, kw_only=True):
    id: str
    # `not-exercised` fails the run: the operation is declared, and some target never succeeded at it.
    state: Literal["exercised", "not-exercised", "not-implemented", "skipped"]
    note: str = ""
    coverage: dict[TargetName, Coverage] = {}
    # False for a row that gathers requests which belong to no operation.
    in_contract: bool = True


class Skipped(Struct, frozen=True, kw_only=True):
    scenario: str
    target: TargetName
    reason: str


class RunRecord(Struct, frozen=True, kw_only=True):
    format: int
    # `error` means that the run could not finish; `problems` says why.
    verdict: Verdict
    problems: list[str]
    tool_version: str
    started: str
    seconds: Duration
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
