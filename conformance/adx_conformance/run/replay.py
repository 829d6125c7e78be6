"""Trying a saved finding again."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from adx_conformance.run.plan import make_plan
from adx_conformance.run.runner import running
from adx_conformance.run.settings import Settings
from adx_conformance.targets.exchange import Unsent
from adx_conformance.targets.target import EXECD
from adx_conformance.values import pointers
from adx_conformance.values.difference import WHOLE_ANSWER
from adx_conformance.values.errors import CannotRun
from adx_conformance.verdict import saved
from adx_conformance.verdict.findings import Group, Key
from adx_conformance.verdict.judge import Observation, Trial
from adx_conformance.verdict.presentation import as_finding
from adx_conformance.verdict.saved import Symptom
from adx_reports.record import Finding


async def replay(path: Path, given: Mapping[str, Any]) -> Finding | None:
    """The finding, if it still shows, or None if it is fixed. `given` holds options that beat the file's."""
    finding = saved.read(path)
    options = msgspec.structs.asdict(finding.origin)
    needed = options.pop("give_again")
    settings = dataclasses.replace(Settings(), **options | dict(given))
    for option in needed:
        if not getattr(settings, option):
            raise CannotRun(f"{path}: this finding rests on the run's --{option}; give it again")
    plan, symptom = make_plan(settings), finding.cause
    scenario = plan.scenarios.get(finding.scenario) if isinstance(finding.scenario, str) else finding.scenario
    if scenario is None:
        hint = "give the run's --recordings or --allowlist"
        raise CannotRun(f"{path}: no scenario has the id {finding.scenario}; {hint}")
    target = next((target for target in plan.targets if target.name == symptom.target), None)
    if target is None:
        raise CannotRun(f"{path}: the finding is about {symptom.target}; give --target {symptom.target}=URL")
    async with running(plan) as runner:
        trial = await runner.attempt(scenario)
    # Whether it shows, and not whether this allowlist accepts it.
    if found := next((found for found in trial.observations if _is_like(found, symptom)), None):
        group = Group(key=Key(found.cause), example=found, trial=trial, count=1)
        return as_finding(group, plan.harms[found.difference.check], target, plan.router)
    if doubt := _doubt(trial, symptom, needs_execd="execd" in needed):
        raise CannotRun(f"the finding did not show, but that does not make it fixed: {doubt}")
    if symptom.step is not None and symptom.contract != plan.router.digest(trial.calls[symptom.step].id):
        raise CannotRun(
            "the finding did not show, but it was judged by other rules: its contract has changed"
        )
    return None


def _is_like(found: Observation, symptom: Symptom) -> bool:
    """At its step, an answer that is wrong in that place, or as a whole, is still not right."""
    difference = found.difference
    is_there = pointers.generalise(difference.pointer) == pointers.generalise(symptom.pointer)
    if found.target != symptom.target or not found.binding:
        return False
    if symptom.step is None:
        names = {found.operation, found.exchange.call.id}
        return (
            symptom.operation in names
            and is_there
            and symptom.check in {difference.check, found.direct and found.direct.check}
        )
    return found.step == symptom.step and (is_there or (difference.check in WHOLE_ANSWER and found.is_new))


def _doubt(trial: Trial, symptom: Symptom, *, needs_execd: bool) -> str:
    for name in {symptom.target, *[EXECD] * needs_execd}:
        playback = trial.playbacks.get(name)
        if not (playback and playback.finished):
            reasons = [
                step.reason for step in (playback.steps if playback else []) if isinstance(step, Unsent)
            ]
            return (
                f"the scenario stopped short on {name}: {next(filter(None, reasons), 'it is not supported')}"
            )
    steps = trial.steps[symptom.target]
    if symptom.step is None:
        # Format 1 does not say which step it was, so all of its operation must have been checked.
        own = [step for step in steps.values() if step.turn.exchange.call.id == symptom.operation]
        return next((step.unchecked for step in own if step.unchecked), "") or (
            "its operation is wrong in another way"
            if any(found.is_new for step in own for found in step.observations)
            else ""
        )
    step = steps.get(symptom.step)
    # A right answer leaves nothing to say to the oracle that is about wrong ones only.
    if (
        step is None
        or step.unchecked
        or (symptom.oracle not in step.rulings and symptom.oracle not in {"Delivery", ""})
    ):
        return (step and step.unchecked) or "the check that found it could not judge it this time"
    return ""
