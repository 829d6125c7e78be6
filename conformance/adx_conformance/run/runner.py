"""Plays one scenario on every live target of a run, and has it judged."""

import contextlib
from collections.abc import AsyncIterator, Collection

from adx_conformance.run.plan import Plan
from adx_conformance.run.tasks import together
from adx_conformance.scenarios.scenario import Scenario
from adx_conformance.targets.player import Player
from adx_conformance.targets.processes import Process
from adx_conformance.targets.target import Kind
from adx_conformance.verdict.judge import Trial


class Runner:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._players = [Player(connection, plan.router) for connection in plan.connections]

    async def attempt(self, scenario: Scenario, only: Collection[str] | None = None) -> Trial:
        """`only` names the targets to play it on. A live execd joins them where it is their reference."""
        calls = self.plan.router.calls(scenario)
        players = [
            player
            for player in self._players
            if only is None
            or player.target.name in only
            or (player.target.kind is Kind.EXECD and not scenario.recorded)
        ]
        plays = [player.play(scenario, calls) for player in players]
        playbacks = [await plays[0]] if len(plays) == 1 else await together(plays)
        played = {player.target: playback for player, playback in zip(players, playbacks, strict=True)}
        return self.plan.judge.judge(scenario, calls, played)

    async def sweep(self) -> None:
        await together(player.connection.sweep(player.target.running) for player in self._players)


@contextlib.asynccontextmanager
async def running(plan: Plan, shim: Process | None = None) -> AsyncIterator[Runner]:
    """`shim` is one that was started ahead of the plan."""
    async with contextlib.AsyncExitStack() as stack:
        for connection in plan.connections:
            await stack.enter_async_context(
                connection.opened(shim if connection.target.kind is Kind.SHIM else None)
            )
        yield Runner(plan)
