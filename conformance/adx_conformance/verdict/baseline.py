"""An allowlist that accepts exactly the findings of a run."""

import re

import msgspec
import yaml
from msgspec.structs import replace

from adx_conformance.values.errors import CannotRun
from adx_conformance.verdict import allowlist
from adx_conformance.verdict.allowlist import WrittenEntry
from adx_conformance.verdict.saved import SavedFinding
from adx_reports.record import Finding, RunRecord
from adx_reports.text import cut, plain

HEADER = """\
# What is wrong today, the worst first. `adx-conformance run --allowlist THIS-FILE` fails on anything else,
# and on an entry whose fault is gone: delete that entry then.
"""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # PyYAML quotes by YAML 1.1, and the reader follows 1.2, where `1e3` and `0o7` are numbers too.
        is_word = re.fullmatch(r"[A-Za-z/][ -~]*", data)
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if is_word else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def entries_for(record: RunRecord) -> list[WrittenEntry]:
    if record.verdict == "error":
        raise CannotRun(f"that run did not finish, so its findings are not all: {'; '.join(record.problems)}")
    if any(not (finding.entry or (finding.case or {}).get("signs")) for finding in record.findings):
        raise CannotRun(
            "that run is of an older version, which kept too little of its findings; run it again"
        )
    by_cause = {finding.cause: finding for finding in reversed(record.findings) if finding.case}
    return [_entry(finding) for finding in record.findings if by_cause.get(finding.cause) is finding]


def _entry(finding: Finding) -> WrittenEntry:
    try:
        case = msgspec.convert(finding.case, SavedFinding)
    except msgspec.ValidationError as error:
        raise CannotRun(f"the finding {finding.id} is damaged: {error}") from None
    name = re.sub(
        r"[^\w.]+", "-", f"{finding.target} {finding.operation} {finding.check} {finding.cause[:4]}"
    )
    proofs = [
        each if isinstance(each, str) else replace(each, id=name) for each in (case.scenario, *case.others)
    ]
    distinct = [proof for index, proof in enumerate(proofs) if proof not in proofs[:index]]
    where = " ".join(filter(None, [finding.operation, finding.pointer]))
    said = f"expected {cut(finding.expected, 160)}, got {cut(finding.got, 80)}"
    return WrittenEntry(
        name=name,
        target=finding.target,
        reason=plain(f"{(finding.harm or '').capitalize()} in {where}: {said}."),
        proof=distinct[0] if len(distinct) == 1 else distinct,
        signs=case.signs,
    )


def as_text(entries: list[WrittenEntry]) -> str:
    order = "name", "target", "reason", "signs", "proof"
    written = [{key: fields[key] for key in order} for fields in msgspec.to_builtins(entries)]
    parts = (
        yaml.dump([entry], Dumper=_Dumper, sort_keys=False, width=110, default_flow_style=None)
        for entry in written
    )
    return f"{HEADER}format: {allowlist.FORMAT}\nentries:{'' if entries else ' []'}\n" + "\n".join(parts)
