"""A new finding in a file, and trying it again."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import msgspec

from adx_conformance import documents
from adx_conformance.bench import open_bench
from adx_conformance.errors import CannotRun
from adx_conformance.findings import Cause, Group, as_finding, causes
from adx_conformance.plan import make_plan
from adx_conformance.scenario import Record, Scenario, TrustedScenario
from adx_conformance.settings import Settings
from adx_reports import record


class Origin(Record, frozen=True, kw_only=True):
    """The options that the finding depends on. A file never names a program or a script to run."""

    contract: tuple[str, ...] = ()
    shim: str | None = None
    dialect: Literal["py", "execd"] = "py"
    execd: str | None = None


class SavedFinding(Record, frozen=True, kw_only=True):
    format: Literal[1]
    cause: Cause
    origin: Origin
    # A trusted scenario is only named, so that whatever the file itself holds must pass the confinement.
    scenario: str | Scenario


def clear(out: Path) -> None:
    for path in out.glob("findings/" + "[0-9a-f]" * 10 + ".json"):
        path.unlink()


def write(out: Path, cause: Cause, scenario: Scenario, settings: Settings) -> Path:
    origin = Origin(
        contract=settings.contract,
        shim=settings.shim,
        dialect="execd" if settings.dialect == "execd" else "py",
        execd=settings.execd if "://" in (settings.execd or "") else None,
    )
    shown = scenario.id if isinstance(scenario, TrustedScenario) else scenario
    path = out / "findings" / f"{cause.id}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    finding = SavedFinding(format=1, cause=cause, origin=origin, scenario=shown)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(finding)) + b"\n")
    return path


async def replay(path: Path, given: dict[str, Any]) -> record.Finding | None:
    """The finding, if it still shows. `given` holds the options that the user set, which beat the file's."""
    saved = documents.decode(path, SavedFinding)
    origin = saved.origin
    if origin.execd and "://" not in origin.execd:
        raise CannotRun(f"{path}: `execd` must be a URL; give a binary with --execd")
    settings = Settings(
        contract=origin.contract, shim=origin.shim, dialect=origin.dialect, execd=origin.execd
    )
    plan = make_plan(dataclasses.replace(settings, **given))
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
    playback = None if name in trial.skipped else trial.playbacks.get(name)
    if not (playback and playback.prepared):
        reason = (
            trial.skipped.get(name)
            or "could not be set up there; give --shim or --execd if the finding needs it"
        )
        raise CannotRun(f"the scenario did not run on {name}: it {reason}")
    return None
