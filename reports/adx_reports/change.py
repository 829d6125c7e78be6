"""What changed between two versions of the contract."""

from typing import Any, Literal

from msgspec import Struct

Impact = Literal["breaking", "implementer", "wording"]


class Witness(Struct, frozen=True, kw_only=True):
    """A value that one version accepts and the other refuses. The validator has confirmed both."""

    operation: str = ""
    # Such as `request body` or `request query limit`.
    where: str
    value: Any
    accepted_by: Literal["old", "new"]


class Waiver(Struct, frozen=True, kw_only=True):
    """The acceptance of one change, and where that is written."""

    id: str
    reason: str
    file: str
    line: int


class Change(Struct, frozen=True, kw_only=True):
    """One difference between two versions of the contract."""

    # Made from what changed, not from where it is written. Empty in a record from before there were ids.
    id: str = ""
    rule: str
    impact: Impact
    operations: list[str]
    # Where in the operation, such as `request /args/depth`.
    subject: str
    file: str | None
    line: int | None
    old: str | None
    new: str | None
    # Whether it touches an operation that the shim declares, and the allowlist entries that it affects.
    declared: bool = False
    entries: list[str] = []
    witness: Witness | None = None
    # The reason of the waiver that accepts it.
    waiver: str | None = None
    # False if it is waived, or milder than `--fail-on`.
    fails: bool = True
