"""Write the report files, and read a run record back."""

import json
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from adx_reports import atomic, badge, junit, markdown, page, reproducers
from adx_reports.outline import Outline
from adx_reports.record import FORMAT, Finding, RunRecord
from adx_reports.since import History

# A real record is about 1 MB, and one with ten thousand findings about 60 MB.
MOST_BYTES = 256 * 2**20


class BadRecord(ValueError):
    """A file is not a whole run record that this version can read. The message names the cause."""


def write_all(record: RunRecord, out: Path, since: Sequence[RunRecord] = ()) -> None:
    outline = Outline(record)
    history = History(outline, since) if since else None
    out.mkdir(parents=True, exist_ok=True)
    texts = {
        # The standard library's JSON, because msgspec's refuses the lone surrogates of fuzzed text.
        "report.json": json.dumps(msgspec.to_builtins(record), indent=1) + "\n",
        "report.html": page.render(outline, history),
        "report.md": markdown.render(outline, history),
        "junit.xml": junit.render(outline),
        "badge.svg": badge.as_svg(outline),
        "badge.json": badge.as_json(outline),
    }
    reproducers.write(record.findings, out)
    for name, text in texts.items():
        atomic.write(out / name, text.encode())


def read(path: Path) -> RunRecord:
    """`path` is a record, or the folder that a run wrote it to."""
    path = path / "report.json" if path.is_dir() else path
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise BadRecord(f"{path}: {error.strerror}") from error
    if len(data) > MOST_BYTES:
        raise BadRecord(f"{path}: a run record may hold at most {MOST_BYTES >> 20} MiB")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BadRecord(
            f"{path}: truncated, or not JSON ({error}); give a run's whole report.json"
        ) from error
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise BadRecord(f"{path}: format {version} is newer than format {FORMAT}; upgrade adx-conformance")
    if version not in (1, FORMAT) or "verdict" not in document:
        raise BadRecord(f"{path}: not a run record; give the report.json that `adx-conformance run` wrote")
    try:
        record = msgspec.convert(document, RunRecord)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BadRecord(f"{path}: a damaged run record: {error}") from error
    return _from_format_1(record, path.parent) if version == 1 else record


def _from_format_1(record: RunRecord, folder: Path) -> RunRecord:
    """Format 1 marks a partial run only in its operations, and has its replay files only beside it."""
    narrowed = any(operation.note == "not selected" for operation in record.operations)
    findings = [_with_case(finding, folder) if finding.saved else finding for finding in record.findings]
    return replace(record, format=FORMAT, partial=["--only"] if narrowed else [], findings=findings)


def _with_case(finding: Finding, folder: Path) -> Finding:
    try:
        case = json.loads((folder / reproducers.path(finding)).read_bytes())
    except (OSError, ValueError, RecursionError):
        # The record was copied without it, and is whole all the same.
        return finding
    return replace(finding, case=case) if isinstance(case, dict) else finding
