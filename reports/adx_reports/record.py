"""The run record: everything that one run of the gate found, and all that reports are made from.

Whatever format 1 lacks has a default, so that its records decode as they are.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from adx_reports.change import Change, Waiver

FORMAT = 2

# Which file of the allowlist an entry is in. Any other file is `known`.
EntryKind = Literal["known", "design", "execd", "shim"]
Verdict = Literal["pass", "fail", "error"]
Outcome = Literal["passed", "known", "failed", "flaky", "unchecked", "skipped"]
# Who says what is right: the contract, execd where the contract is silent, or the shim's own design.
Authority = Literal["contract", "execd", "design"]
# The worst first.
Harm = Literal["lost data", "wrong result", "5xx or hang", "wrong shape", "accepts invalid"]
# `not-exercised` (never succeeded) and `never-sent` fail the run.
State = Literal["exercised", "not-exercised", "never-sent", "not-implemented", "skipped"]
Count = Annotated[int, Meta(ge=0)]
# The upper bound keeps infinity out.
Duration = Annotated[float, Meta(ge=0, le=1e12)]

EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "error": 2}


class ContractInfo(Struct, frozen=True, kw_only=True):
    source: str
    commit: str | None
    digest: str


class Score(Struct, frozen=True, kw_only=True):
    """Of the supported operations that the run was about, those that succeeded and have no finding."""

    clean: Count
    supported: Count


class Target(Struct, frozen=True, kw_only=True):
    name: str
    mode: Literal["live", "recorded"]
    version: str
    # For a live target, how it ran (dialect, isolation). For a recorded one, the provenance.
    detail: str
    score: Score | None = None


class Request(Struct, frozen=True, kw_only=True):
    method: str
    path: str
    headers: dict[str, str]
    body: str


class Answer(Struct, frozen=True, kw_only=True):
    """What a target said. A status of None means no answer, and `body` then says why."""

    status: int | None
    body: str


class Exchange(Struct, frozen=True, kw_only=True):
    request: Request
    answer: Answer


class Evidence(Struct, frozen=True, kw_only=True):
    """What a later run must show for a finding to be fixed: `judged` among its `Checked.judged` for that
    target, and `wrong` not among its `Checked.wrong`."""

    judged: str
    wrong: str


class Checked(Struct, frozen=True, kw_only=True):
    """Digests, apart by spaces. Each stands for a request, all that led to it, and how it was judged."""

    judged: str = ""
    wrong: str = ""


class Finding(Struct, frozen=True, kw_only=True):
    """All the differences that have one cause, with the smallest example."""

    # Unique in a run. For a new finding it is `cause`.
    id: str
    # The same in every run that finds this cause, whatever the allowlist says. Empty in format 1.
    cause: str = ""
    target: str
    # The operation of the example, and all in which the cause shows.
    operation: str
    operations: list[str] = []
    check: str
    # How the value is wrong, in a few words: `line endings`, `unknown field`. May be empty.
    kind: str = ""
    # Where the example differs, and every place at which the cause shows.
    pointer: str
    pointers: list[str] = []
    harm: Harm | None = None
    authority: Authority | None = None
    expected: str
    got: str
    count: Count
    # The allowlist entry that covers it. None makes it a new finding.
    entry: str | None
    # It did not show when its scenario was played again.
    flaky: bool = False
    # The shell command that makes the example's files, and the exchanges that come before its request.
    setup: str = ""
    earlier: list[Exchange] = []
    request: Request
    answers: dict[str, Answer]
    # The exact JSON pointer of the differing value in the target's answer, or, for `accepts-invalid`, in the
    # request. None if the answer is wrong as a whole.
    differs_at: str | None = None
    # A shell script of several lines that sets up the example and sends all its requests.
    curl: str
    # For a new finding: the file that `adx-conformance replay` takes, what it holds, and the options that
    # `replay` needs beside it.
    saved: str | None = None
    case: dict[str, Any] | None = None
    replay_options: str = ""
    scenario: str | None = None
    evidence: Evidence | None = None


class Entry(Struct, frozen=True, kw_only=True):
    """An allowlist entry. It is stale if any one of its signs is, and `note` then says which."""

    name: str
    kind: EntryKind
    target: str
    reason: str
    state: Literal["observed", "stale", "skipped"]
    note: str = ""


class Coverage(Struct, kw_only=True):
    """The steps of one operation on one target."""

    valid: Count = 0
    invalid: Count = 0
    succeeded: Count = 0
    # Held against another target's answer, or a recorded one.
    compared: Count = 0
    median_ms: Duration | None = None
    p95_ms: Duration | None = None
    # Every step is counted under exactly one.
    outcomes: dict[Outcome, Count] = {}
    state: State | None = None
    note: str = ""


class Operation(Struct, frozen=True, kw_only=True):
    id: str
    # The worst of its states on the targets that support it.
    state: State
    note: str = ""
    coverage: dict[str, Coverage] = {}
    # False for a row that gathers requests which belong to no operation.
    in_contract: bool = True


class Gap(Struct, frozen=True, kw_only=True):
    """Some steps of one scenario on one target, and why they are listed."""

    scenario: str
    target: str
    reason: str
    steps: Count = 0


class RunRecord(Struct, frozen=True, kw_only=True):
    format: int
    # `error` means that the run could not finish; `problems` says why.
    verdict: Verdict
    problems: list[str]
    # Why the run was about less than everything, such as `--only file.read`. Empty for a whole run.
    partial: list[str] = []
    # The release, from `report --name`.
    name: str | None = None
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
    # The worst first.
    findings: list[Finding]
    # Where a target differs from execd and is not held to it. These are no findings, and never fail a run.
    differences: list[Finding] = []
    # Steps that were not sent; that nothing could judge; that were sent again because the machine stalled.
    skipped: list[Gap]
    unchecked: list[Gap] = []
    rerun: list[Gap] = []
    checked: dict[str, Checked] = {}
    # The run fails on each change whose `fails` is true.
    drift: list[Change]
    unmatched_waivers: list[Waiver] = []
