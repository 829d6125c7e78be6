"""Plays scenarios on one live target side by side, and finds which one is to blame when it hangs or dies."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Sequence

from msgspec import Struct

from adx_conformance.operations.calls import Call, Router
from adx_conformance.scenarios.scenario import Need, Origin, Scenario
from adx_conformance.targets.connection import Connection
from adx_conformance.targets.exchange import LONG_PATH, Playback, Unsent
from adx_conformance.targets.target import Kind
from adx_conformance.targets.workspace import ALONE, LISTS_COMMANDS, Workspace, is_inside

GATEWAY_HEADERS = {"x-auth", "authorization", "x-trace-id", "x-adx-processing-timeout-ms"}


def needs_of(scenario: Scenario, calls: Sequence[Call]) -> set[Need]:
    """Those that it states, and those that follow from the routes, headers and statuses of a recording."""
    needs = {*scenario.needs, *([Need.SERVER_LIMIT] if scenario.server_env else [])}
    for step, call in zip(scenario.steps, calls, strict=True) if scenario.origin is Origin.RECORDED else ():
        request, answer = step.request, step.response
        assert answer
        is_unrouted = not call.operation or call.spec.socket or request.path.startswith(("/direct/", "/api/"))
        shown = {
            Need.BARE: is_unrouted or not GATEWAY_HEADERS.isdisjoint(map(str.lower, request.headers)),
            Need.TOKEN: answer.status == 401,
            Need.LENIENT_CLIENT: request.method == "HEAD",
            Need.DIRECT: answer.closed
            or request.chunked
            or (isinstance(call.body, dict) and "requestId" in call.body),
            # A 500 is a caught panic, which can leave execd broken until it is restarted.
            Need.UNSHARED: answer.status == 500,
            Need.EXACT_ROOT: len(str(call.args.get("path")).encode()) > LONG_PATH,
        }
        needs.update(need for need, holds in shown.items() if holds)
    return needs


class _Suspect(Struct, eq=False):
    scenario: Scenario
    calls: Sequence[Call]
    playback: Playback


class Player:
    def __init__(self, connection: Connection, router: Router) -> None:
        self.connection = connection
        self.target = connection.target
        self._router = router
        self._suspects: list[_Suspect] = []
        self._hangs: Counter[str] = Counter()
        # Held while suspects are tried, which waits for those that still play.
        self._trial = asyncio.Lock()
        self._playing = 0
        self._idle = asyncio.Event()

    async def play(self, scenario: Scenario, calls: Sequence[Call]) -> Playback:
        async with self._side_by_side():
            playback = await self._play(scenario, calls)
        is_news = playback.failed_setup and not any(
            map(playback.failed_setup.__eq__, self.target.bad_setups.values())
        )
        if not (playback.trouble or is_news):
            return playback
        self._suspects.append(suspect := _Suspect(scenario, calls, playback))
        async with self._trial:
            if self._playing:
                await self._idle.wait()
            suspects, self._suspects = self._suspects, []
            await self._try(suspects)
        return suspect.playback

    @contextlib.asynccontextmanager
    async def _side_by_side(self) -> AsyncIterator[None]:
        async with self._trial:
            self._playing += 1
            self._idle.clear()
        try:
            yield
        finally:
            self._playing -= 1
            if not self._playing:
                self._idle.set()

    async def _try(self, suspects: list[_Suspect]) -> None:
        """Play each alone. Once one has done it again, those that go through were only in its way."""
        target, spoilt, cleared = self.target, True, []
        suspects.sort(key=lambda each: (each.playback.trouble or each.playback.failed_setup).sent)  # type: ignore[union-attr]
        for suspect in suspects:
            first = suspect.playback
            if spoilt and not target.lost:
                await self.connection.renew(restart=any(map(_went_unanswered, suspects)))
            if target.lost or (first.trouble and first.trouble.call.id in target.given_up):
                if target.lost and suspect is not suspects[0]:
                    suspect.playback = await self._play(suspect.scenario, suspect.calls)
                first.repeated = True
                continue
            again = await self._play(suspect.scenario, suspect.calls)
            spoilt = bool(again.trouble or again.failed_setup)
            if again.trouble:
                again.repeated, name = True, again.trouble.call.id
                self._hangs[name] += not suspect.scenario.hazard
                # One input may be to blame, above all where the operation has worked.
                if self._hangs[name] >= (4 if name in target.succeeded else 2):
                    target.given_up.add(name)
            elif again.failed_setup:
                target.bad_setups.setdefault(suspect.scenario.preparation or " ", again.failed_setup)
            if first.trouble and not again.trouble:
                cleared.append((suspect, again))
            else:
                again.rerun = "" if first.trouble or again.failed_setup else "its setup failed the first time"
                suspect.playback = again
        for suspect, again in cleared:
            if any(each.playback.repeated for each in suspects):
                again.rerun, suspect.playback = "another scenario had stopped the server", again
            else:
                suspect.playback.repeated = False
        if suspects and spoilt and not target.lost:
            await self.connection.renew(restart=any(map(_went_unanswered, suspects)))

    async def _play(self, scenario: Scenario, calls: Sequence[Call]) -> Playback:
        target, needs = self.target, needs_of(scenario, calls)
        plan = self._plan(scenario, calls, needs)
        if all(plan):
            return Playback(steps=[unsent for unsent in plan if unsent])
        failure = target.bad_setups.get("") or target.bad_setups.get(scenario.preparation or " ")
        if failure and (target.running.bare or is_inside(calls)):
            unchecked = Unsent("unchecked", "its setup did not succeed")
            return Playback(steps=[unsent or unchecked for unsent in plan], failed_setup=failure)
        # Only alone can a scenario tell that a list of commands is exactly right.
        lists = Need.UNSHARED in target.capabilities and any(call.id == LISTS_COMMANDS for call in calls)
        alone = lists or not needs.isdisjoint(ALONE)
        if (alone and target.running.bare) or Need.UNISOLATED in needs:
            async with self.connection.another(scenario) as server:
                return await Workspace(target, server, self._router, alone=True).play(scenario, calls, plan)
        return await Workspace(target, target.running, self._router, alone=alone).play(scenario, calls, plan)

    def _plan(self, scenario: Scenario, calls: Sequence[Call], needs: set[Need]) -> list[Unsent | None]:
        target = self.target
        steps = list(zip(scenario.steps, calls, strict=True))
        foreign = [Unsent(None) if call.id in target.unsupported else None for call in calls]
        # The shim's own rules are no steps of another server, any more than an operation that it lacks.
        if Need.SHIM in needs and target.kind is not Kind.SHIM:
            return [Unsent(None)] * len(calls)
        if lacking := [call.id for step, call in steps if call.id in target.unsupported and not step.probe]:
            # The cases of a supported operation must not go missing in silence.
            skipped = Unsent("skipped", f"it needs {lacking[0]}, which is not supported")
            own = [scenario.id.startswith(f"generated/{call.id}/") for call in calls]
            return [
                unsent or (skipped if is_own else Unsent(None))
                for unsent, is_own in zip(foreign, own, strict=True)
            ]
        if reason := target.lacks(needs):
            return [unsent or Unsent("skipped", f"it {reason}") for unsent in foreign]
        if target.lost:
            return [unsent or Unsent("unchecked", "the server had stopped answering") for unsent in foreign]
        stop = None
        for index, (step, call) in enumerate(steps):
            if call.id in target.given_up:
                foreign[index] = Unsent("unchecked", f"{call.id} hangs, and was not sent again")
                stop = stop if step.probe else foreign[index]
            foreign[index] = foreign[index] or stop
        return foreign


def _went_unanswered(suspect: _Suspect) -> bool:
    exchange = suspect.playback.trouble or suspect.playback.failed_setup
    return bool(exchange and exchange.answer.status is None)
