"""junit.xml: a test for each target and operation, each allowlist entry, the contract and the verdict."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from adx_reports import drift
from adx_reports.outline import Outcome, Outline, Row, evidence_lines, label, provenance
from adx_reports.record import TargetName
from adx_reports.text import plain

_FAILING = (Outcome.NEW, Outcome.NOT_EXERCISED)
_UNSENT = (Outcome.NOT_IMPLEMENTED, Outcome.SKIPPED)
_COUNTERS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(outline: Outline) -> str:
    record = outline.record
    suites = {"run": list(_run(outline)), "allowlist": list(_entries(outline))}
    for target in record.targets:
        suites[label(target)] = [_operation(outline, row, target.name) for row in outline.rows]
    about = {label(target): provenance(target) for target in record.targets}
    about |= outline.facts | {"command": record.command}
    root = Element("testsuites", name=f"adx-conformance: {outline.title}", time=f"{record.seconds:.3f}")
    for name, cases in suites.items():
        suite = SubElement(root, "testsuite", name=name)
        properties = SubElement(suite, "properties")
        properties.extend([Element("property", name=key, value=plain(value)) for key, value in about.items()])
        for case in cases:
            case.set("classname", name)
        suite.extend(cases)
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTERS.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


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
    headline, *lines = drift.text_lines(record.drift) if record.drift else [outline.no_drift]
    yield _case("contract drift", "failure" if record.drift and result else None, headline, lines)


def _entries(outline: Outline) -> Iterator[Element]:
    for entry in outline.record.entries:
        result = {"observed": None, "stale": "failure", "skipped": "skipped"}[entry.state]
        message = f"{entry.state} on {outline.labels[entry.target]}"
        yield _case(entry.name, result, message, filter(None, [entry.note, entry.reason.strip()]))


def _operation(outline: Outline, row: Row, side: TargetName) -> Element:
    cell = row.cells[side]
    lines = [row.operation.note] if row.operation.note else []
    for finding in row.findings:
        if finding.target == side and outline.outcome_of(finding) is Outcome.NEW:
            lines.append(outline.heading(finding))
            lines += evidence_lines(finding)
    result = "failure" if cell.keys() & _FAILING else "skipped" if cell.keys() & _UNSENT else None
    return _case(row.operation.id, result, ", ".join(outcome.label for outcome in cell), lines)
