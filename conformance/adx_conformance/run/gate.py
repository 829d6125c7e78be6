"""One run of the gate: every scenario on every target, a second look at what failed, then the verdict."""

import asyncio
import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from adx_conformance.run.cases import generated
from adx_conformance.run.plan import Plan
from adx_conformance.run.progress import Progress
from adx_conformance.run.runner import Runner, running
from adx_conformance.run.shrinking import shrink
from adx_conformance.run.summary import Summary
from adx_conformance.run.tasks import ahead, for_each
from adx_conformance.scenarios.library import same_requests
from adx_conformance.scenarios.scenario import Scenario
from adx_conformance.targets.processes import Process
from adx_conformance.values.errors import CannotRun
from adx_conformance.verdict.findings import Group
from adx_conformance.verdict.judge import Trial
from adx_conformance.verdict.ledger import Ledger
from adx_reports.record import RunRecord

# Scenarios at once: enough to fill the time that some spend asleep.
WIDTH, CALM_WIDTH = 12, 4
SHRINK_SECONDS = 4
# What a stalled machine can cause.
TIMING_CHECKS = {"status", "value", "order", "recording", "effect", "no-answer"}


class _Enough(Exception):
    """--fail-fast has its finding."""


class Gate:
    def __init__(self, plan: Plan, progress: Progress = lambda *_: None) -> None:
        self._plan = plan
        self._progress = progress
        self._ledger = Ledger(
            plan.router, plan.selected, plan.claims, plan.harms, narrow=bool(plan.settings.only)
        )
        self._stalled: list[Trial] = []
        self._played = 0
        self._started = time.monotonic()

    async def run(self, out: Path | None = None, shim: Process | None = None) -> RunRecord:
        """New findings are saved under `out`. A run that is cut short is still recorded, as an error."""
        summary = Summary(self._plan, self._ledger, datetime.now(UTC), out)
        try:
            async with ahead(self._generated(0)) as first, running(self._plan, shim) as runner:
                try:
                    await self._play(runner, first)
                except _Enough:
                    summary.stopped = True
                await self._confirm(runner)
                deadline = time.monotonic() + SHRINK_SECONDS
                await for_each(self._repeatable, lambda group: shrink(runner, group, deadline), CALM_WIDTH)
        except CannotRun as error:
            summary.problems.append(str(error))
        return summary.finish(time.monotonic() - self._started)

    async def _play(self, runner: Runner, first: AsyncIterator[Scenario]) -> None:
        plan = self._plan

        async def scenarios() -> AsyncIterator[Scenario]:
            # Those that mostly sleep go first, and so do not hold up the end.
            busy = (each for each in plan.scenarios.values() if not each.quiet)
            for scenario in sorted(busy, key=lambda each: -(each.within or 0)):
                yield scenario
            async for scenario in first:
                yield scenario

        await for_each(scenarios(), lambda scenario: self._work(runner, scenario), WIDTH)
        for scenario in (each for each in plan.scenarios.values() if each.quiet):
            await self._work(runner, scenario)
        for number in itertools.takewhile(lambda _: self._has_time(), itertools.count(1)):
            await runner.sweep()
            async with ahead(self._generated(number)) as more:
                await for_each(more, lambda scenario: self._work(runner, scenario), WIDTH)
        await for_each(self._stalled, lambda trial: self._again(runner, trial), CALM_WIDTH)

    @property
    def _repeatable(self) -> list[Group]:
        live = {target.name for target in self._plan.targets if target.live and not target.lost}
        return [group for group in self._ledger.findings.new if group.example.target in live]

    def _has_time(self) -> bool:
        is_alive = not all(target.lost for target in self._plan.targets if target.live)
        return is_alive and time.monotonic() - self._started < self._plan.settings.budget

    async def _generated(self, number: int) -> AsyncGenerator[Scenario]:
        plan = self._plan
        async with contextlib.aclosing(
            generated(plan, plan.selected, number, self._ledger.ungenerated.__setitem__)
        ) as made:
            async for scenario in made:
                if number and not self._has_time():
                    return
                # One that execd was recorded on is played from the recordings.
                if not (twin := plan.scenarios.get(scenario.id)):
                    yield scenario
                elif not same_requests(twin, scenario):
                    yield replace(scenario, id=f"{scenario.id}/anew")
                await asyncio.sleep(0)

    async def _work(self, runner: Runner, scenario: Scenario) -> None:
        trial = await runner.attempt(scenario)
        if self._plan.settings.only:
            await self._clear_of_probes(runner, trial)
        self._played += 1
        self._progress("scenarios", self._played, None)
        if _has_stalled(trial):
            self._stalled.append(trial)
        else:
            self._add(trial)

    async def _clear_of_probes(self, runner: Runner, trial: Trial) -> None:
        """A probe that --only leaves out has no scenarios of its own to show that the fault is its own."""
        for step in [step for steps in trial.steps.values() for step in steps.values()]:
            effects = [found for found in step.observations if found.direct and found.is_new]
            if effects and (probe := step.turn.exchange).call.id not in self._plan.selected:
                alone = replace(probe.step, probe=False, response=None, expect=None, bind={})
                tried = await runner.attempt(replace(trial.scenario, steps=[alone]), [effects[0].target])
                own = {found.cause for found in tried.new}
                step.observations = [found for found in step.observations if found.direct not in own]

    async def _again(self, runner: Runner, first: Trial) -> None:
        trial = await runner.attempt(first.scenario)
        for name in {found.target for found in first.new}:
            trial.playbacks[
                name
            ].rerun = "it counts on the machine keeping up, which it did not the first time"
        self._add(trial)

    def _add(self, trial: Trial) -> None:
        self._ledger.add(trial)
        if self._plan.settings.fail_fast and self._ledger.findings.new:
            raise _Enough

    async def _confirm(self, runner: Runner) -> None:
        """A failure that does not repeat is flaky. It fails the run all the same."""
        by_trial: dict[int, list[Group]] = defaultdict(list)
        for group in self._repeatable:
            playback = group.trial.playbacks[group.example.target]
            if playback.trouble is group.example.exchange:
                group.flaky = playback.repeated is False
            elif group.example.step is not None:
                by_trial[id(group.trial)].append(group)

        async def repeat(groups: list[Group]) -> None:
            first, last = groups[0].trial.scenario, max(group.example.step or 0 for group in groups)
            scenario = (
                replace(first, steps=first.steps[: last + 1])
                if not any(step.background for step in first.steps)
                else first
            )
            trial = await runner.attempt(scenario, {group.example.target for group in groups})
            for group in groups:
                was_judged = group.example.step in trial.steps[group.example.target]
                group.flaky = was_judged and group.key.cause not in {found.cause for found in trial.new}

        is_quiet = any(groups[0].trial.scenario.quiet for groups in by_trial.values())
        await for_each(by_trial.values(), repeat, 1 if is_quiet else CALM_WIDTH)


def _has_stalled(trial: Trial) -> bool:
    """Whether all that is new may come of a timing premise that is shown to have failed."""
    if not (within := trial.scenario.within) or not (new := trial.new):
        return False
    if any(playback.trouble for playback in trial.playbacks.values()):
        return False
    is_late = any(playback.seconds > within for playback in trial.playbacks.values())
    return is_late and all(found.difference.check in TIMING_CHECKS for found in new)
