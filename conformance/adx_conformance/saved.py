"""A new finding in a file, and trying it again."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import msgspec

from adx_conformance.bench import open_bench
from adx_conformance.findings import Cause, Group, as_finding, causes
from adx_conformance.plan import make_plan
from adx_conformance.scenario import Record, Scenario, TrustedScenario
from adx_conformance.settings import Settings
from adx_conformance.values import documents
from adx_conformance.values.errors import CannotRun
from adx_reports import record


class Origin(Record, frozen=True, kw_only=True):
    """The options that the finding depends on. A file never names a program or a script to run."""

    contract: tuple[str, ...] = ()
    shim: str | None = None
    dialect: Literal["py", "execd"] = "py"
    execd: str | None = None
    # Those that it cannot name. Without them the finding would seem fixed.
    give_again: tuple[Literal["execd", "recordings"], ...] = ()


class SavedFinding(Record, frozen=True, kw_only=True):
    format: Literal[1]
    cause: Cause
    origin: Origin
    # A trusted scenario is only named, so that whatever the file itself holds must pass the confinement.
    scenario: str | Scenario


def clear(out: Path) -> None:
    for path in out.glob("findings/" + "[0-9a-f]" * 10 + ".json"):
        path.unlink()


def write(out: Path, cause: Cause, group: Group, settings: Settings) -> Path:
    scenario, found = group.scenario, group.example
    give_again: list[Literal["execd", "recordings"]] = []
    if settings.execd and (found.target == "execd" or found.authority == "execd"):
        give_again.append("execd")
    if settings.recordings and scenario.recorded:
        give_again.append("recordings")
    origin = Origin(
        contract=settings.contract,
        shim=settings.shim,
        dialect="execd" if settings.dialect == "execd" else "py",
        execd=settings.execd if "://" in (settings.execd or "") else None,
        give_again=tuple(give_again),
    )
    shown = scenario.id if isinstance(scenario, TrustedScenario) else scenario
    path = out / "findings" / f"{cause.id}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    finding = SavedFinding(format=1, cause=cause, origin=origin, scenario=shown)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(finding)) + b"\n")
    return path


async def replay(path: Path, given: dict[str, Any]) -> record.Finding | None:
    """The finding, if it still shows. `given` holds the options that the user set, which beat the file's."""
    if path.name == "report.json":
        raise CannotRun(f"{path}: a run record; give one of the files in {path.parent / 'findings'}")
    saved = documents.decode(path, SavedFinding)
    origin = saved.origin
    if origin.execd and "://" not in origin.execd:
        raise CannotRun(f"{path}: `execd` must be a URL; give a binary with --execd")
    settings = Settings(
        contract=origin.contract, shim=origin.shim, dialect=origin.dialect, execd=origin.execd
    )
    settings = dataclasses.replace(settings, **given)
    for option in origin.give_again:
        if not getattr(settings, option):
            raise CannotRun(f"{path}: this finding rests on the run's --{option}; give it again")
    plan = make_plan(settings)
    scenario = plan.scenarios.get(saved.scenario) if isinstance(saved.scenario, str) else saved.scenario
    if scenario is None:
        raise CannotRun(
            f"{path}: no scenario has the id {saved.scenario!r}; give the run's --recordings or --allowlist"
        )
    async with open_bench(plan.settings, plan.router, plan.allowlist) as bench:
        trial = await bench.attempt(scenario)
    name = saved.cause.target
    # Whether it shows, and not whether this allowlist accepts it.
    for found in (msgspec.structs.replace(found, matches=[]) for found in trial.observations):
        if saved.cause in causes(found):
            bare = name == "execd" and (name not in bench.targets or bench.targets[name].bare)
            return as_finding(saved.cause, Group(example=found, scenario=scenario), url=None, bare=bare)
    sides: list[record.TargetName] = [name, "execd"] if "execd" in origin.give_again else [name]
    for side in sides:
        if side in trial.skipped or not trial.finished(side):
            reason = trial.skipped.get(side, "could not be set up there, or stopped short")
            raise CannotRun(f"the scenario did not run on {side}: it {reason}")
    return None
