"""The verdict on a new version of the contract: what changed, what is waived, and what fails."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from adx_conformance.contract.load import load, load_at
from adx_conformance.contract.model import Contract
from adx_conformance.drift import waivers as waiver_files
from adx_conformance.drift.compare import compare
from adx_conformance.drift.reach import Entries
from adx_conformance.drift.rules import FAILING
from adx_conformance.values.errors import CannotRun
from adx_reports.change import Change, Waiver


@dataclass(frozen=True)
class Review:
    # The new version.
    contract: Contract
    changes: list[Change]
    # Waivers that match no change, which is normal once their pull request is merged.
    unmatched: list[Waiver]

    @property
    def fails(self) -> bool:
        return any(change.fails for change in self.changes)


def review(
    new: Sequence[str],
    *,
    base: Sequence[str] = (),
    base_ref: str | None = None,
    waivers: Path | None = None,
    fail_on: str = "wording",
    entries: Entries = (),
    declared: Container[str] = (),
) -> Review:
    """Compare `new` with `base`, or with its own files at `base_ref`. No sources mean the built-in lock."""
    if base and base_ref is not None:
        raise CannotRun("--base and --base-ref both name the old contract; give one of them")
    accepted = waiver_files.read(waivers) if waivers else []
    old = load(base) if base_ref is None else load_at(base_ref, new)
    contract = load(new, old)
    reasons = {waiver.id: waiver.reason for waiver in accepted}
    changes = [
        replace(
            change,
            waiver=reasons.get(change.id),
            fails=change.id not in reasons and change.impact in FAILING[fail_on],
        )
        for change in (compare(old, contract, entries, declared) if new else ())
    ]
    ids = {change.id for change in changes}
    return Review(contract, changes, [waiver for waiver in accepted if waiver.id not in ids])
