"""The files in findings/, which go wherever a report goes: a case to replay, and a script to run."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from adx_reports import atomic
from adx_reports.record import Finding, RunRecord

FOLDER = "findings"
_STEM = re.compile(r"[0-9a-f]{10,32}")
_SUFFIXES = (".json", ".sh")


def stem(finding: Finding) -> str:
    """The gate's ids are digests. A record can hold any other text there, which must not name a file."""
    if _STEM.fullmatch(finding.id):
        return finding.id
    return hashlib.sha256(finding.id.encode(errors="backslashreplace")).hexdigest()[:16]


def path(finding: Finding, suffix: str = ".json") -> str:
    """From the folder of a report."""
    return f"{FOLDER}/{stem(finding)}{suffix}"


def case(finding: Finding) -> bytes:
    return json.dumps(finding.case, indent=2).encode() + b"\n"


def located(record: RunRecord, out: Path) -> RunRecord:
    """The record with its replay commands pointing into `out`."""
    findings = [
        found if found.case is None else replace(found, saved=str(out / path(found)))
        for found in record.findings
    ]
    return replace(record, findings=findings)


def write(findings: Iterable[Finding], out: Path) -> None:
    """Write the files of the new findings, and remove those of an earlier run."""
    folder = out / FOLDER
    new = {stem(finding): finding for finding in findings if finding.entry is None}
    for file in folder.glob("*"):
        if file.suffix in _SUFFIXES and _STEM.fullmatch(file.stem) and file.stem not in new:
            file.unlink()
    if new:
        folder.mkdir(exist_ok=True)
    for name, finding in new.items():
        if finding.case is not None:
            atomic.write(folder / f"{name}.json", case(finding))
        atomic.write(folder / f"{name}.sh", f"{finding.curl.rstrip()}\n".encode(errors="backslashreplace"))
