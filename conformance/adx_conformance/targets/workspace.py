"""Playing one scenario on one live server, in a fresh scratch root, and cleaning up after it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from adx_conformance.calls import Call, Router, parse_json, violations
from adx_conformance.checks.difference import Difference
from adx_conformance.generation import confinement
from adx_conformance.needs import RECORDED_VARIABLES
from adx_conformance.scenario import OWN, ROOT, Answer, Need, Request, Scenario, Step, TrustedScenario, invoke
from adx_conformance.targets.client import Reply
from adx_conformance.targets.spelling import Spelling, wrapped_result
from adx_conformance.targets.target import ENVIRONMENTS, Target, scratch_name
from adx_conformance.values import pointers

READY = "workspace-ready"
SETTLE_POLLS = 200
CLEANUP_SECONDS = 10


class Exchange(Struct, frozen=True, kw_only=True):
    step: Step
    # In the scenario's spelling, as is the answer.
    call: Call
    answer: Answer
    # Judged on what was really sent.
    violations: list[Difference]
    # None for a recorded answer.
    milliseconds: float | None = None


class Playback(Struct, kw_only=True):
    """`preparation` made the scratch root. If that failed, its last exchange is why, and no step ran."""

    preparation: list[Exchange] = []
    prepared: bool = True
    steps: list[Exchange] = []


def recorded(scenario: Scenario, calls: Sequence[Call]) -> Playback:
    playback = Playback()
    for step, call in zip(scenario.steps, calls, strict=True):
        assert step.response
        playback.steps.append(
            Exchange(step=step, call=call, answer=step.response, violations=violations(call))
        )
    return playback


async def play(
    target: Target, router: Router, scenario: Scenario, calls: Sequence[Call], needs: set[Need]
) -> Playback:
    workspace = Workspace(target, router)
    playback = Playback()
    # Only in an environment of its own can a scenario tell that a list of commands is exactly right.
    alone = not target.bare and (
        bool(needs & {"cwd", "unshared"}) or any(call.id == "process.list" for call in calls)
    )
    try:
        playback.prepared = await workspace.prepare(scenario, playback.preparation, alone=alone)
        for step, call in zip(scenario.steps, calls, strict=True):
            if not playback.prepared or call.id in target.hangs:
                break
            started = time.monotonic()
            playback.steps.append(await workspace.take(scenario, step, call, playback.steps))
            # A generated step waits this long only for what will never happen, and so would those after it.
            stuck = time.monotonic() - started > confinement.MAX_WAIT / 2 and not isinstance(
                scenario, TrustedScenario
            )
            if stuck or playback.steps[-1].answer.abandoned:
                break
    finally:
        await workspace.clean_up()
    return playback


@contextlib.asynccontextmanager
async def occupied(target: Target, router: Router) -> AsyncIterator[None]:
    """Learn what the server's user may do, and afterwards remove all that the run left on it."""
    try:
        read = invoke("process.exec", cmd=f"cat {ROOT}/locked || echo denied")
        probe = TrustedScenario(id="privileges", setup=": >locked; chmod 0 locked", steps=[read])
        for exchange in (await play(target, router, probe, router.calls(probe), set())).steps:
            if "denied" in str(pointers.resolve(exchange.answer.json, "/stdout")):
                target.offers.add("unprivileged")
        # The probe is not judged, so a hang must get its chance to show in a scenario.
        target.hangs.clear()
        yield
    finally:
        await sweep(target, router, home_too=True)
        if target.shared and not target.lost:
            await target.client.send(_deletion(ENVIRONMENTS, target.shared), CLEANUP_SECONDS)


async def sweep(target: Target, router: Router, *, home_too: bool = False) -> None:
    """Remove every scratch root, while no scenario runs. The home is the shared environment's directory."""
    if not target.lost and (target.bare or target.shared):
        spelling = Workspace(target, router).spelling
        spelling.learn(OWN, target.shared)
        command = f"chmod -R u+rwx {target.home}; rm -rf {target.home}" + ("" if home_too else "/*")
        await target.client.send(spelling.real_request(invoke("process.exec", cmd=command, cwd="/").request))


def _deletion(collection: str, real_id: str) -> Request:
    headers: dict[str, str | None] = {"X-ADX-Request-ID": f"cleanup-{quote(real_id)}"[:128]}
    return Request(method="DELETE", path=f"{collection}/{quote(real_id, safe='')}", headers=headers)


class Workspace:
    def __init__(self, target: Target, router: Router) -> None:
        self._target = target
        self._router = router
        target.workspaces += 1
        root = f"{target.home}/{scratch_name(target.workspaces, 16)}/ws"
        prefix = f"{target.prefix}-{target.workspaces:06x}-"
        self.spelling = Spelling(root, prefix, token=target.client.token, bare=target.bare)
        self._undo: list[Request] = []
        self._commands: list[Any] = []
        self._shares = True
        self._in_flight: asyncio.Task[Reply] | None = None

    async def prepare(self, scenario: Scenario, log: list[Exchange], *, alone: bool) -> bool:
        target = self._target
        if target.hangs & {"createEnvironment", "process.exec"}:
            return False
        if not isinstance(scenario, TrustedScenario):
            confinement.check_setup(scenario.setup)
        self._shares = not alone
        if alone and not await self._create(ROOT, log):
            return False
        if not alone and not target.bare:
            async with target.sharing:
                if not target.shared and await self._create(target.home, log):
                    target.shared = self.spelling.made(OWN)
                    self._undo.clear()
            if not target.shared:
                return False
            self.spelling.learn(OWN, target.shared)
        command = f"umask 022; mkdir -p {ROOT} && cd {ROOT} || exit 1\n{scenario.setup}\necho {READY}"
        setup = invoke("process.exec", cmd=command)
        log.append(await self._exchange(setup, self._router.call(setup.request)))
        # Either sign will do. A server that garbles one of them has still made the root.
        said = log[-1].answer.json
        return pointers.resolve(said, "/exit_code") == 0 or READY in str(pointers.resolve(said, "/stdout"))

    async def _create(self, cwd: str, log: list[Exchange]) -> bool:
        target = self._target
        # A platform keeps the `ADX_` prefix for itself.
        variables = {
            name: value
            for name, value in RECORDED_VARIABLES.items()
            if not (target.is_platform and "ADX_" in name)
        }
        body = {"name": "workspace", "cwd": cwd, "env": variables}
        create = Step(request=Request(path=ENVIRONMENTS, json=body), makes=OWN)
        log.append(await self._exchange(create, self._router.call(create.request)))
        return bool(pointers.resolve(log[-1].answer.result, "/environmentId") == OWN)

    async def take(self, scenario: Scenario, step: Step, call: Call, earlier: list[Exchange]) -> Exchange:
        """The one way by which a scenario's request reaches a server."""
        if not isinstance(scenario, TrustedScenario):
            # The guard routes the step for itself, and so relies on nothing that a caller worked out.
            confinement.check(self._router, step, [exchange.call for exchange in earlier])
        answers = [{"json": exchange.answer.json} for exchange in earlier] if step.bind else []
        for place, source in step.bind.items():
            value = pointers.resolve(answers, source)
            if place.endswith("/pid") and not (type(value) is int and value > 1):
                value = confinement.NO_PID
            self.spelling.heard(value)
            json = pointers.assign({"json": step.request.json}, place, value)["json"]
            step = replace(step, request=replace(step.request, json=json))
            call = self._router.call(step.request)
        exchange = await self._exchange(step, call)
        for _ in range(SETTLE_POLLS if step.settle else 0):
            if pointers.resolve(exchange.answer.json, "/status") != "running":
                break
            await asyncio.sleep(0.05)
            exchange = await self._exchange(step, call)
        return exchange

    async def _exchange(self, step: Step, call: Call) -> Exchange:
        target = self._target
        sent = self.spelling.real_request(step.request)
        body = sent.json
        is_plain_create = call.id == "createEnvironment" and isinstance(body, dict)
        if target.image and is_plain_create and not body.keys() & {"image", "rootfs", "snapshotId"}:
            sent = replace(sent, json={**body, "image": target.image})
        real_call = self._router.call(sent)
        started = time.perf_counter()
        # Shielded, so that what an interrupted request made is still learnt and removed.
        self._in_flight = asyncio.create_task(self._send(step, real_call))
        reply = await asyncio.shield(self._in_flight)
        milliseconds = (time.perf_counter() - started) * 1000
        if reply.status is None:
            if reply.abandoned:
                target.hangs.add(call.id)
            await target.check_alive()
        answer = self._own_part(call, self.spelling.neutral_answer(reply))
        return Exchange(
            step=step,
            call=call,
            answer=answer,
            violations=violations(real_call),
            milliseconds=milliseconds,
        )

    async def _send(self, step: Step, call: Call) -> Reply:
        reply = await self._target.client.send(call.request)
        if call.id in {"createEnvironment", "createSnapshot"}:
            self._note_made(step, call, reply)
        elif call.id == "process.start" and reply.status == 200:
            self._commands.append(pointers.resolve(self.spelling.neutral_answer(reply).json, "/command_id"))
            self._undo_with(
                call, "process.kill", command_id=pointers.resolve(parse_json(reply.body), "/command_id")
            )
        elif call.id == "shell.create" and reply.status == 200:
            self._undo_with(call, "shell.close", session_id=call.args.get("session_id", ""))
        return reply

    def _undo_with(self, call: Call, action: str, **args: Any) -> None:
        if self._shares:
            self._undo.append(replace(invoke(action, **args).request, path=call.request.path))

    def _note_made(self, step: Step, call: Call, reply: Reply) -> None:
        is_environment = call.id == "createEnvironment"
        result = parse_json(wrapped_result(reply))
        made = (
            result.get("environmentId" if is_environment else "snapshotId")
            if isinstance(result, dict)
            else None
        )
        made = made if isinstance(made, str) and made.strip(".") and reply.status == 200 else None
        if step.makes:
            self.spelling.learn(step.makes, made)
        # With no id to go by, the name is the best guess.
        name = call.body.get("name") if isinstance(call.body, dict) and reply.status in {200, None} else None
        if real_id := made or (
            name if isinstance(name, str) and name.startswith(self.spelling.prefix) else None
        ):
            collection = ENVIRONMENTS if is_environment else "/api/environment/v1/snapshots"
            self._undo.append(_deletion(collection, real_id))

    def _own_part(self, call: Call, answer: Answer) -> Answer:
        """On a shared server, a list of commands holds other scenarios' too."""
        listed = pointers.resolve(answer.json, "/processes")
        if call.id != "process.list" or not self._shares or not isinstance(listed, list):
            return answer
        own = [item for item in listed if pointers.resolve(item, "/command_id") in self._commands]
        return replace(answer, json={**answer.json, "processes": own})

    async def clean_up(self) -> None:
        if self._in_flight and not self._in_flight.done():
            await asyncio.wait([self._in_flight], timeout=CLEANUP_SECONDS / 2)
            self._in_flight.cancel()
        while self._undo and not self._target.lost:
            undoing = asyncio.create_task(self._target.client.send(self._undo.pop(), CLEANUP_SECONDS))
            try:
                reply = await asyncio.shield(undoing)
            except asyncio.CancelledError:
                await undoing
                await self.clean_up()
                raise
            if reply.abandoned:
                break
