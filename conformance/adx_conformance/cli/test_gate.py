"""The items of `pytest --pyargs adx_conformance`."""

from collections.abc import Iterable

import pytest

from adx_conformance.cli.pytest_suite import choices
from adx_reports import drift
from adx_reports.outline import evidence_lines, heading
from adx_reports.record import Finding, RunRecord
from adx_reports.text import plain


def _fail_on(findings: Iterable[Finding]) -> None:
    lines = [
        line
        for found in findings
        if not found.entry
        for line in (
            f"{heading(found)}, {found.count} times",
            *evidence_lines(found),
        )
    ]
    if lines:
        pytest.fail("\n".join(map(plain, lines)), pytrace=False)


def test_operation(run: RunRecord, target: str, operation: str) -> None:
    _fail_on(found for found in run.findings if found.target == target and operation in found.operations)
    result = next(result for result in run.operations if result.id == operation)
    coverage = result.coverage.get(target)
    if coverage and coverage.state in {"not-exercised", "never-sent"}:
        pytest.fail(coverage.note, pytrace=False)
    if not (coverage and coverage.valid + coverage.invalid):
        pytest.skip((coverage and coverage.note) or "this target was not asked")


def test_divergence(run: RunRecord, entry: str) -> None:
    """A strict xfail: it fails while the divergence is there, so passing means that its entry is stale."""
    result = next(result for result in run.entries if result.name == entry)
    if result.state == "skipped":
        pytest.skip(result.note)
    assert result.state == "stale", result.reason


def test_other_exchanges(run: RunRecord, request: pytest.FixtureRequest) -> None:
    """Unknown actions and routes, and the steps that prepare or probe an operation."""
    own = {(chosen.get("target"), chosen.get("operation")) for chosen in choices(request.session)}
    _fail_on(found for found in run.findings if (found.target, found.operation) not in own)


def test_contract_has_not_drifted(run: RunRecord) -> None:
    if any(change.fails for change in run.drift):
        pytest.fail(drift.as_text(run.drift), pytrace=False)
