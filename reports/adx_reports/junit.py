"""junit.xml: a test for each target and operation, each allowlist entry, the contract and the verdict."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from adx_reports import drift
from adx_reports.matrix import FAILING, UNSENT, Mark, Row
from adx_reports.outline import Outline, evidence_lines, heading, label, provenance, score, tags
from adx_reports.text import plain

_COUNTERS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(outline: Outline) -> str:
    record = outline.record
    about = {label(target): provenance(target) for target in record.targets}
    about |= outline.facts | {"command": record.command, "reruns": str(len(record.rerun))}
    root = Element(
        "testsuites", name=plain(f"adx-conformance: {outline.title}"), time=f"{record.seconds:.3f}"
    )
    root.append(_suite("run", _run(outline), about))
    root.append(_suite("allowlist", _entries(outline), about))
    scores = {target.name: {"score": score(target)} for target in record.targets if target.score}
    for name, title in outline.labels.items():
        steps = {f"steps {outcome}": str(count) for outcome, count in outline.outcomes(name).items()}
        cases = (_operation(row, name) for row in outline.rows)
        root.append(_suite(title, cases, about | scores.get(name, {}) | steps))
    root.append(_suite("not tested", _reasons(outline), about))
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTERS.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(name: str, cases: Iterable[Element], about: dict[str, str]) -> Element:
    suite = Element("testsuite", name=plain(name))
    properties = SubElement(suite, "properties")
    for key, value in about.items():
        SubElement(properties, "property", name=plain(key), value=plain(value))
    for case in cases:
        case.set("classname", plain(name))
        suite.append(case)
    return suite


def _case(name: str, result: str | None, message: str, lines: Iterable[str] = ()) -> Element:
    """A case without a result has passed, and its text becomes its output."""
    case = Element("testcase", name=plain(name))
    detail = SubElement(case, result, message=plain(message)) if result else SubElement(case, "system-out")
    detail.text = "\n".join(map(plain, [message, *lines]))
    return case


def _run(outline: Outline) -> Iterator[Element]:
    record = outline.record
    result = {"pass": None, "fail": "failure", "error": "error"}[record.verdict]
    yield _case("verdict", result, f"{outline.verdict}: {outline.because}", record.problems)
    if outline.partial:
        yield _case("whole run", "skipped", outline.partial)
    summary, *lines = drift.text_lines(record.drift) if record.drift else [outline.no_drift]
    yield _case("contract drift", "failure" if outline.failing_drift and result else None, summary, lines)


def _entries(outline: Outline) -> Iterator[Element]:
    for entry in outline.record.entries:
        result = {"observed": None, "stale": "failure", "skipped": "skipped"}[entry.state]
        message = f"{entry.state} on {outline.label(entry.target)}"
        yield _case(entry.name, result, message, filter(None, [entry.note, entry.reason.strip()]))


def _reasons(outline: Outline) -> Iterator[Element]:
    for reason in outline.reasons:
        result = None if reason.what == "run again" else "skipped"
        yield _case(f"{reason.what}: {reason.text}", result, reason.title, reason.scenarios)


def _operation(row: Row, target: str) -> Element:
    cell, operation = row.cells[target], row.operation
    outcomes = operation.coverage[target].outcomes if target in operation.coverage else {}
    steps = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    lines = list(filter(None, [row.note(target), steps and f"steps: {steps}"]))
    for mark, finding in row.findings:
        if (mark, finding.target) == (Mark.NEW, target):
            lines.append(f"{heading(finding)}  [{', '.join(tags(finding))}]")
            # A cause that shows in many operations has its example once.
            lines += evidence_lines(finding) if finding.operation == operation.id else []
    untested = cell.keys() & {*UNSENT, Mark.UNCHECKED}
    result = "failure" if cell.keys() & FAILING else "skipped" if untested else None
    return _case(operation.id, result, ", ".join(mark.label for mark in cell), lines)
