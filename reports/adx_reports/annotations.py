"""A run as annotations for GitHub Actions."""

from adx_reports import drift
from adx_reports.github import annotation
from adx_reports.outline import Outline, evidence, heading, replay_command, tags
from adx_reports.record import Finding, RunRecord
from adx_reports.text import counted, cut, plain

# GitHub keeps 50 annotations of a job, and shows the first ten errors of a step.
_MOST_FINDINGS = 50
_LONGEST_VALUE = 500


def lines(record: RunRecord) -> list[str]:
    """All that fails the run is an error. Drift comes before the findings, since it has a file and a line."""
    outline = Outline(record)
    found = [annotation("error", problem, title="Could not finish") for problem in record.problems]
    found += drift.annotations(record.drift, record.unmatched_waivers)
    found += map(_finding, outline.new[:_MOST_FINDINGS])
    if rest := outline.new[_MOST_FINDINGS:]:
        message = f"The report lists {counted(len(rest), 'more new finding')}."
        found.append(annotation("error", message, title="New findings"))
    found += [
        annotation("error", entry.note or entry.reason, title=f"Stale allowlist entry {entry.name}")
        for entry in outline.stale
    ]
    found += [
        annotation("error", note or mark.meaning, title=f"{target} {name}: {mark.label}")
        for name, target, mark, note in outline.unmet
    ]
    if outline.partial:
        found.append(annotation("warning", outline.partial, title="Partial run"))
    return found


def _finding(finding: Finding) -> str:
    facts = [f"{name}: {cut(value, _LONGEST_VALUE)}" for name, value in evidence(finding).items()]
    message = filter(None, [", ".join(tags(finding)), *facts, replay_command(finding)])
    return annotation("error", "\n".join(map(plain, message)), title=heading(finding))
