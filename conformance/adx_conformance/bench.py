"""The targets of a run, and one scenario tried on all of them."""

import contextlib
from collections.abc import AsyncIterator, Iterable

from msgspec import Struct
from msgspec.structs import replace

from adx_conformance.allowlist import Allowlist
from adx_conformance.calls import Call, Router
from adx_conformance.checks.judge import Judge, Judgement, Observation
from adx_conformance.needs import needs_of, unfit_for_execd
from adx_conformance.scenario import Expectation, Scenario
from adx_conformance.settings import Settings
from adx_conformance.targets import workspace
from adx_conformance.targets.target import Target, connect
from adx_conformance.targets.workspace import Playback
from adx_conformance.tasks import together
from adx_reports.record import TargetName


class Trial(Struct, frozen=True, kw_only=True):
    scenario: Scenario
    calls: list[Call]
    playbacks: dict[TargetName, Playback]
    # Why it did not run on a live target.
    skipped: dict[TargetName, str]
    judgement: Judgement

    @property
    def on_record(self) -> bool:
        """Whether a recording stood in for a live execd that could not run the scenario."""
        return "execd" in self.skipped and "execd" in self.playbacks

    @property
    def observations(self) -> list[Observation]:
        """A recorded answer must never pass for a live one, so it is left out where it only stood in."""
        if not self.on_record:
            return self.judgement.observations
        return [
            replace(
                found,
                exchanges={"py": found.exchanges["py"]},
                authority="execd's recording" if found.authority == "execd" else found.authority,
            )
            for found in self.judgement.observations
            if found.target == "py"
        ]

    def finished(self, name: TargetName) -> bool:
        """Whether a target took every step, and left none unanswered."""
        steps = self.playbacks[name].steps if name in self.playbacks else []
        return len(steps) == len(self.calls) and not any(made.answer.abandoned for made in steps)

    @property
    def new(self) -> list[Observation]:
        return [found for found in self.observations if not found.matches]


class Bench:
    def __init__(self, router: Router, allowlist: Allowlist, targets: Iterable[Target]) -> None:
        self.router = router
        self.allowlist = allowlist
        self.targets = {target.name: target for target in targets}

    async def attempt(self, scenario: Scenario) -> Trial:
        calls = self.router.calls(scenario)
        needs = needs_of(scenario, calls)
        playing, skipped = {}, {}
        for name, target in self.targets.items():
            unfit = unfit_for_execd(scenario, calls, bare=target.bare) if name == "execd" else None
            if reason := target.obstacle(needs, (call.id for call in calls)) or unfit:
                skipped[name] = reason
            else:
                script = (
                    _held_to_recorded_statuses(scenario)
                    if "bare" in needs and scenario.recorded
                    else scenario
                )
                playing[name] = workspace.play(target, self.router, script, calls, needs)
        playbacks = dict(zip(playing, await together(playing.values()), strict=True))
        if scenario.recorded and "execd" not in playbacks:
            playbacks["execd"] = workspace.recorded(scenario, calls)
        judgement = Judge(scenario, self.allowlist).judge(playbacks)
        return Trial(
            scenario=scenario, calls=calls, playbacks=playbacks, skipped=skipped, judgement=judgement
        )

    async def sweep(self) -> None:
        await together(workspace.sweep(target, self.router) for target in self.targets.values())


def _held_to_recorded_statuses(scenario: Scenario) -> Scenario:
    """The shim has no counterpart to what only bare execd does, so the recording is the reference."""
    steps = [
        replace(step, expect=Expectation(status=step.response.status))
        if step.response and step.response.status
        else step
        for step in scenario.steps
    ]
    return replace(scenario, steps=steps)


@contextlib.asynccontextmanager
async def open_bench(
    settings: Settings, router: Router, allowlist: Allowlist, names: Iterable[TargetName] | None = None
) -> AsyncIterator[Bench]:
    async with contextlib.AsyncExitStack() as stack:
        names = names or (("execd", "py") if settings.execd else ("py",))
        targets = [await stack.enter_async_context(connect(name, settings)) for name in names]
        for target in targets:
            await stack.enter_async_context(workspace.occupied(target, router))
        yield Bench(router, allowlist, targets[::-1])
