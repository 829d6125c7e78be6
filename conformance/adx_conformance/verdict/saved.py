"""A finding in a file: all that `replay` and `baseline` need of it."""

import re
from pathlib import Path
from typing import Final, Literal

from msgspec import Struct
from msgspec.structs import replace

from adx_conformance.operations.calls import Router
from adx_conformance.scenarios.library import as_generated
from adx_conformance.scenarios.scenario import Origin, Record, Scenario
from adx_conformance.values import documents
from adx_conformance.values.errors import CannotRun
from adx_conformance.values.schemas import UNKNOWN_FIELD
from adx_conformance.verdict.allowlist import Sign
from adx_conformance.verdict.causes import EVERYWHERE, SHAPES
from adx_conformance.verdict.findings import Group

FORMAT: Final = 2


class Options(Record, frozen=True, kw_only=True):
    """The options that the finding depends on. A file never names a program or a script to run."""

    contract: tuple[str, ...] = ()
    shim: str | None = None
    dialect: Literal["py", "execd"] | None = None
    execd: str | None = None
    target: tuple[str, ...] = ()
    supports: tuple[str, ...] = ()
    like: Literal["execd"] | None = None
    image: str | None = None
    # Those that it cannot name. Without them the finding would seem fixed.
    give_again: tuple[Literal["execd", "recordings", "allowlist"], ...] = ()


class Symptom(Struct, frozen=True, omit_defaults=True):
    """Where the example shows. Format 1 has more keys, and lacks `step` and all after it."""

    target: str
    operation: str
    check: str
    pointer: str
    step: int | None = None
    # The oracle that found it, and the digest of the contract of that step's operation.
    oracle: str = ""
    contract: int | None = None


class SavedFinding(Record, frozen=True, kw_only=True):
    format: Literal[1, 2]
    cause: Symptom
    origin: Options
    # A script is only named, so that whatever the file itself holds must pass the confinement.
    scenario: str | Scenario
    # Those that accept exactly this finding, and scenarios that show the signs which `scenario` may not.
    signs: list[Sign] = []
    others: list[str | Scenario] = []


def saved(group: Group, options: Options, router: Router) -> SavedFinding:
    found = group.example
    digest = router.digest(found.exchange.call.id)
    return SavedFinding(
        format=FORMAT,
        cause=Symptom(
            found.target,
            found.operation,
            found.difference.check,
            found.difference.pointer,
            found.step,
            found.oracle,
            digest,
        ),
        origin=options,
        scenario=_proof(group),
        signs=[_sign(member, router) for member in group.all if not member.direct & {group.key.cause}],
        others=[_proof(member) for member in group.members if not member.direct & {group.key.cause}],
    )


def _proof(group: Group) -> str | Scenario:
    scenario, found = group.trial.scenario, group.example
    if scenario.origin is not Origin.GENERATED:
        return scenario.id
    steps = scenario.steps[: (found.step or 0) + 1]
    # Recorded answers go with it only where they are what says that it is wrong.
    kept = steps if found.source.endswith("recording") else [replace(step, response=None) for step in steps]
    return replace(scenario, steps=kept)


def _sign(group: Group, router: Router) -> Sign:
    """As wide as the cause, so that another seed's example fits it too, and no wider."""
    cause, operations, places = group.key.cause, sorted(group.operations), sorted(group.pointers)
    if cause.scope == EVERYWHERE and cause.check in SHAPES:
        operations = [EVERYWHERE]
    elif cause.scope != EVERYWHERE:
        operations = sorted(
            {*operations, *(spec.id for spec in router.specs.values() if spec.family == cause.scope)}
        )
    if cause.check == "accepts-invalid":
        # Each seed makes up its own unknown fields, and reaches its own depth inside a known one.
        fields = {re.sub(r"^(/(args|query|header)/[^/]+|/[^/]+).*", r"\1/**", place) for place in places}
        places = ["/**"] if cause.kind == UNKNOWN_FIELD else sorted(fields)
    elif cause.check not in SHAPES:
        places = ["/**"]
    pointer = places[0] if len(places) == 1 else places
    return Sign(
        operations=operations,
        check=cause.check,
        kind=cause.kind,
        pointer=pointer,
        value={},
        intermittent=group.flaky,
    )


def read(path: Path) -> SavedFinding:
    if path.name == "report.json":
        raise CannotRun(f"{path}: a run record; give one of the files in {path.parent / 'findings'}")
    finding = documents.decode(path, SavedFinding, newest=FORMAT)
    if finding.origin.execd and "://" not in finding.origin.execd:
        raise CannotRun(f"{path}: `execd` must be a URL; give a binary with --execd")
    return (
        finding
        if isinstance(finding.scenario, str)
        else replace(finding, scenario=as_generated(finding.scenario))
    )
