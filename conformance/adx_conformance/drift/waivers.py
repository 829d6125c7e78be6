"""Reading the file of changes that someone has accepted."""

from pathlib import Path

from msgspec import Struct

from adx_conformance.values import documents
from adx_reports.change import Waiver


class _Written(Struct, forbid_unknown_fields=True):
    id: str | int
    reason: str | None = None


def read(path: Path) -> list[Waiver]:
    document = documents.read(path)
    if document.value is None:
        return []
    if not isinstance(document.value, list):
        raise document.error(1, "waivers are a list, and each starts with `- id:` and has a `reason:`")
    waivers = []
    for index, written in enumerate(document.convert(list[_Written])):
        name, reason = str(written.id).strip(), " ".join((written.reason or "").split())
        line = document.line([index])
        if not reason:
            raise document.error(line, f"the waiver of {name} has no reason; say why the change is accepted")
        waivers.append(Waiver(id=name, reason=reason, file=document.name, line=line))
    return waivers
