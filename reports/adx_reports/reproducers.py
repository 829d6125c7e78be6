"""The files in findings/, which go wherever a report goes: a case to replay, and a script to run."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from adx_reports import atomic
from adx_reports.record import Finding

FOLDER = "findings"
_STEM = re.compile(r"[0-9a-f]{10,32}")
_SUFFIXES = (".json", ".sh")


def stem(finding: Finding) -> str:
    """The gate's ids are digests. A record can hold any other text there, which must not name a file."""
    if _STEM.fullmatch(finding.id):
        return finding.id
    return hashlib.sha256(finding.id.encode(errors="backslashreplace")).hexdigest()[:16]


def write(findings: Iterable[Finding], out: Path) -> None:
    """Write the files of the new findings, and remove those of an earlier run."""
    folder = out / FOLDER
    new = {stem(finding): finding for finding in findings if finding.entry is None}
    for path in folder.glob("*"):
        # Those of this run stay, since a record of format 1 does not hold its cases.
        if path.suffix in _SUFFIXES and _STEM.fullmatch(path.stem) and path.stem not in new:
            path.unlink()
    if new:
        folder.mkdir(exist_ok=True)
    for name, finding in new.items():
        if finding.case is not None:
            atomic.write(folder / f"{name}.json", json.dumps(finding.case, indent=2).encode() + b"\n")
        atomic.write(folder / f"{name}.sh", f"{finding.curl.rstrip()}\n".encode(errors="backslashreplace"))
