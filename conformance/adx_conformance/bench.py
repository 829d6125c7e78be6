"""The targets of a run, and one scenario tried on all of them."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

import uvloop
from msgspec import Struct
from msgspec.structs import replace

from adx_conformance.allowlist import Allowlist
from adx_conformance.calls import Router
from adx_conformance.checks.judge import Judge, Judgement, Observation
from adx_conformance.errors import CannotRun
from adx_conformance.needs import needs_of, unfit_for_execd
from adx_conformance.scenario import Expectation, Scenario
from adx_conformance.settings import Settings
from adx_conformance.targets import workspace
from adx_conformance.targets.target import Target, connect
from adx_conformance.targets.workspace import Playback
from adx_reports.record import TargetName

T = TypeVar("T")


class Trial(Struct, frozen=True, kw_only=True):
    scenario: Scenario
    playbacks: dict[TargetName, Playback]
    # Why it did not run on a live target.
    skipped: dict[TargetName, str]
    judgement: Judgement

    @property
    def new(self) -> list[Observation]:
        return [found for found in self.judgement.observations if not found.matches]


class Bench:
    def __init__(self, router: Router, allowlist: Allowlist, targets: Iterable[Target]) -> None:
        self.router = router
        self.allowlist = allowlist
        self.targets = {target.name: target for target in targets}

    async def attempt(self, scenario: Scenario, *, live_execd: bool = True) -> Trial:
        calls = [self.router.call(step.request) for step in scenario.steps]
        needs = needs_of(scenario, calls)
        playing, skipped = {}, {}
        for name, target in self.targets.items():
            if name == "execd" and not live_execd:
                continue
            unfit = unfit_for_execd(scenario, calls) if name == "execd" else None
            if reason := target.obstacle(needs, (call.id for call in calls)) or unfit:
                skipped[name] = reason
            else:
                script = (
                    _held_to_recorded_statuses(scenario)
                    if "bare" in needs and scenario.recorded
                    else scenario
                )
                playing[name] = workspace.play(target, self.router, script, needs)
        playbacks = dict(zip(playing, await together(playing.values()), strict=True))
        if scenario.recorded and not (live_execd and "execd" in self.targets):
            playbacks["execd"] = workspace.recorded(scenario, self.router)
        judgement = Judge(scenario, self.allowlist).judge(playbacks)
        return Trial(scenario=scenario, playbacks=playbacks, skipped=skipped, judgement=judgement)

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


async def together(coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run all at once. The first failure stops the others, lets them clean up, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


async def for_each(
    items: Iterable[T] | AsyncIterable[T], work: Callable[[T], Awaitable[None]], width: int
) -> None:
    queue: asyncio.Queue[list[T]] = asyncio.Queue(1)

    async def feed() -> None:
        if isinstance(items, Iterable):
            for item in items:
                await queue.put([item])
        else:
            async for item in items:
                await queue.put([item])
        for _ in range(width):
            await queue.put([])

    async def worker() -> None:
        while taken := await queue.get():
            await work(taken[0])

    await together([feed(), *(worker() for _ in range(width))])


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C and SIGTERM cancel the work, which cleans up on its way out."""

    async def guarded() -> T:
        task, loop = asyncio.ensure_future(coroutine), asyncio.get_running_loop()

        def interrupt() -> None:
            # Only once: a second signal must not cut the cleaning short.
            if not task.cancelling():
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, interrupt)
        try:
            return await task
        except asyncio.CancelledError:
            raise CannotRun("interrupted") from None

    return uvloop.run(guarded())
