"""Which allowlist entries a change to the contract may make wrong."""

import re
from collections.abc import Sequence

from adx_conformance import pointers
from adx_conformance.allowlist import Entry, Sign
from adx_conformance.checks.difference import WHOLE_ANSWER
from adx_conformance.contract.edits import Edit
from adx_conformance.contract.model import Operation

_WHOLE_OPERATION = frozenset({"operation-removed", "operation-renamed", "action-removed", "route-changed"})


def affects(entry: Entry, operation: Operation, edit: Edit, prose: str | None) -> bool:
    """`prose` is the new wording, where the edit is to prose and the wording is known."""
    return any(sign.covers(operation.id) and _touches(sign, operation, edit, prose) for sign in entry.signs)


def _touches(sign: Sign, operation: Operation, edit: Edit, prose: str | None) -> bool:
    spot = edit.spot
    if edit.rule in _WHOLE_OPERATION:
        return True
    if spot.side == "operation":
        if edit.rule != "prose-changed" or spot.label:
            return False
        # All actions share the prose of invoke, so it speaks for those that it names.
        return not (operation.actions and prose) or not set(operation.actions).isdisjoint(_words(prose))
    if spot.side == "response":
        status = spot.label.partition(" ")[0]
        if "status-" in edit.rule:
            return sign.check in WHOLE_ANSWER and status in (str(sign.value), str(sign.expected))
        if "header " in spot.label:
            return sign.check in ("header", "request-id")
        return sign.check not in WHOLE_ANSWER and _overlaps(pointers.split(sign.pointer), spot.pointer)
    conditions = [parts[1:] for parts in map(pointers.split, sign.when) if parts[:1] == ["request"]]
    if conditions:
        return any(_overlaps(condition, spot.pointer) for condition in conditions)
    # With no condition on the request, only a sign about whether it is accepted depends on what is valid.
    return sign.check in WHOLE_ANSWER


def _words(prose: str) -> list[str]:
    return re.findall(r"\w+(?:\.\w+)+", prose)


def _overlaps(pattern: Sequence[str], pointer: Sequence[str]) -> bool:
    """Whether one is the other, or lies inside it."""
    for wanted, step in zip(pattern, pointer, strict=False):
        if wanted == "**":
            break
        if "*" not in (wanted, step) and wanted != step:
            return False
    return True
