"""Playing one scenario on one live server, in a fresh scratch root, and cleaning up after it.

`Workspace.play` is the one way by which a scenario's requests reach a server.
"""

import asyncio
import time
from collections.abc import Sequence
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from adx_conformance.operations.calls import Call, Router, parse_json, violations
from adx_conformance.operations.catalogue import opposite
from adx_conformance.operations.roles import MAX_WAIT
from adx_conformance.scenarios.scenario import (
    ENVIRONMENTS,
    OWN,
    RECORDED_VARIABLES,
    ROOT,
    Answer,
    Need,
    Origin,
    Request,
    Scenario,
    Step,
    invoke,
)
from adx_conformance.targets import confinement
from adx_conformance.targets.client import Reply
from adx_conformance.targets.exchange import Exchange, Playback, Unsent, bound, lacks_pid
from adx_conformance.targets.target import Kind, Server, Target, scratch_name
from adx_conformance.targets.translation import Translation, wrapped_result
from adx_conformance.values import pointers

READY = "workspace-ready"
SETTLE_SECONDS = 10
CLEANUP_SECONDS = 10
KEPT_OUTPUT = 2**20
# Scenarios with these needs cannot share a server or an environment.
ALONE = frozenset({Need.CWD, Need.UNSHARED, Need.EXACT_ROOT, Need.SERVER_LIMIT})
# On a shared server its answer holds other scenarios' commands too.
LISTS_COMMANDS = "process.list"


def deletion(collection: str, real_id: str) -> Request:
    headers: dict[str, str | None] = {"X-ADX-Request-ID": f"cleanup-{quote(real_id)}"[:128]}
    return Request(method="DELETE", path=f"{collection}/{quote(real_id, safe='')}", headers=headers)


def environment_for(target: Target, cwd: str, scenario: Scenario | None) -> Request:
    """The contract promises nothing of an environment's own directory, so only our shim is given one."""
    body: dict[str, object] = {"name": "workspace"}
    if target.kind is Kind.SHIM:
        body |= {"cwd": cwd, "env": RECORDED_VARIABLES | (scenario.server_env if scenario else {})}
    return Request(path=ENVIRONMENTS, json=body)


def with_image(request: Request, image: str | None) -> Request:
    """A platform refuses a create that names nothing to start from."""
    body = request.json
    if not (image and (request.method, request.path) == ("POST", ENVIRONMENTS) and isinstance(body, dict)):
        return request
    rootfs = body.get("rootfs", {})
    sources = body.get("image", ""), body.get("snapshotId", "")
    is_unnamed = sources == ("", "") and isinstance(rootfs, dict) and "type" not in rootfs
    return replace(request, json={**body, "image": image}) if is_unnamed else request


def is_inside(calls: Sequence[Call]) -> bool:
    """Whether the scenario needs an environment to be made for it."""
    return any(
        call.request.socket or OWN in call.path_ids.values() or OWN in call.request.path or not call.operation
        for call in calls
    )


async def is_alive(server: Server) -> bool:
    health = Request(method="GET", path="/healthz")
    return (await server.client.send(health, min(CLEANUP_SECONDS, server.client.timeout))).status is not None


class Workspace:
    def __init__(self, target: Target, server: Server, router: Router, *, alone: bool = False) -> None:
        """`alone` asks for an environment of its own, or says that the whole server is."""
        self._target, self._server, self._router, self._alone = target, server, router, alone
        server.workspaces += 1
        is_exact = alone and Need.EXACT_ROOT in target.capabilities
        root = ROOT if is_exact else f"{server.home}/{scratch_name(server.workspaces, 16)}/ws"
        prefix = f"{server.prefix}-{server.workspaces:06x}-"
        self.translation = Translation(
            root, prefix, server.client.token, None if server.bare else router.full_path, server.client.url
        )
        self.translation.prefixes_uploads = target.kind is Kind.OTHER
        self.translation.learn(OWN, None if alone else server.shared)
        self._undo: list[Request] = []
        self._commands: list[object] = []
        self._in_flight: set[asyncio.Task[Reply]] = set()

    async def play(
        self, scenario: Scenario, calls: Sequence[Call], plan: Sequence[Unsent | None]
    ) -> Playback:
        """`plan` says which steps are not to be sent."""
        playback, confined = Playback(), scenario.origin is Origin.GENERATED
        stop = _outside(confinement.breach_in_setup(scenario)) if confined else None
        later: dict[int, asyncio.Task[Exchange]] = {}
        try:
            if not stop and (failure := await self._prepare(scenario, calls)):
                playback.failed_setup, stop = failure, Unsent("unchecked", "its setup did not succeed")
            started = time.monotonic()
            for index, (step, call) in enumerate(zip(scenario.steps, calls, strict=True)):
                unsent = plan[index] or stop
                if confined and not unsent:
                    unsent = _outside(
                        confinement.breach(self._router, step, calls[:index] if step.bind else ())
                    )
                if confined and not unsent and call.spec.changes_state and lacks_pid(step, playback):
                    # The steps after it would wait for a command that it had not reached.
                    unsent = stop = Unsent("unchecked", "its command was pending, and had no pid yet")
                if unsent or step.background:
                    playback.steps.append(unsent or Unsent(None))
                    if not unsent:
                        later[index] = asyncio.create_task(self._take(step, call, playback))
                    continue
                playback.steps.append(exchange := await self._take(step, call, playback))
                # A generated step waits this long only for what will never happen, and so would the next.
                is_stuck = confined and (exchange.milliseconds or 0) > MAX_WAIT * 750
                if playback.trouble or is_stuck:
                    stop = Unsent("unchecked", "an earlier step of its scenario was not answered in time")
            for index, task in later.items():
                playback.steps[index] = await task
            playback.seconds = time.monotonic() - started
        finally:
            for task in later.values():
                task.cancel()
            await self._clean_up()
        return playback

    async def _prepare(self, scenario: Scenario, calls: Sequence[Call]) -> Exchange | None:
        """The exchange that failed, if one did."""
        if Need.UNISOLATED in scenario.needs or not (self._server.bare or is_inside(calls)):
            return None
        asked = msgspec.json.encode([(call.request.path, call.body or None) for call in calls])
        has_files = bool(scenario.preparation or self._alone) or b"/ws" in asked or b"%2Fws" in asked
        if self._alone and not self._server.bare and (failure := await self.create(ROOT, scenario)):
            return failure
        if not has_files:
            return None
        command = f"umask 022; mkdir -p {ROOT} && cd {ROOT} || exit 1\n{scenario.preparation}\necho {READY}"
        made = await self.exchange(invoke("process.exec", cmd=command))
        # Either sign will do. A server that garbles one of them has still made the root.
        said = made.answer.json
        is_ready = pointers.resolve(said, "/exit_code") == 0 or READY in str(
            pointers.resolve(said, "/stdout")
        )
        return None if is_ready else made

    async def create(self, cwd: str, scenario: Scenario | None = None) -> Exchange | None:
        """Make `@own`. With no scenario it is the shared one, which stays."""
        made = await self.exchange(Step(request=environment_for(self._target, cwd, scenario), makes=OWN))
        if pointers.resolve(made.answer.result, "/environmentId") != OWN:
            await self._clean_up()
            return made
        if scenario is None:
            self._server.shared = self.translation.made(OWN)
            self._undo.clear()
        return None

    async def _take(self, step: Step, call: Call, playback: Playback) -> Exchange:
        if step.bind:
            step = bound(step, playback)
            call = self._router.call(step.request)
            for place in step.bind:
                self.translation.heard(pointers.resolve({"json": step.request.json}, place))
        exchange, pause = await self.exchange(step, call), 0.002
        deadline = exchange.sent + (step.patience or SETTLE_SECONDS)
        while step.settle and pointers.resolve(exchange.answer.json, "/status") == "running":
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(pause := min(pause * 2, 0.1))
            said = pointers.resolve(exchange.answer.json, "/stdout")
            output = exchange.earlier_output + (said if isinstance(said, str) else "")
            exchange = replace(await self.exchange(step, call), earlier_output=output[-KEPT_OUTPUT:])
        answer = exchange.answer
        if (answer.abandoned and not step.patience) or (answer.closed and not await is_alive(self._server)):
            playback.trouble = exchange
        elif answer.succeeded:
            self._target.succeeded.add(call.id)
        return exchange

    async def exchange(self, step: Step, call: Call | None = None) -> Exchange:
        call = call or self._router.call(step.request)
        sent = with_image(self.translation.real_request(step.request), self._target.image)
        real = replace(call, request=sent) if sent.socket else self._router.call(sent)
        usual = max(self._server.client.timeout * call.spec.slowness, _asked_wait(call))
        timeout, started = step.patience or usual, time.monotonic()
        if call.spec.makes or call.spec.undone_by or opposite(sent):
            # Shielded, so that what an interrupted request made is still learnt and removed.
            self._in_flight.add(task := asyncio.create_task(self._send_and_note(step, real, timeout)))
            reply = await asyncio.shield(task)
            self._in_flight.discard(task)
        else:
            reply = await self._server.client.send(sent, timeout)
        milliseconds = (time.monotonic() - started) * 1000
        if sent.method == "DELETE" and reply.status == 200:
            self._undo = [undo for undo in self._undo if undo.path != sent.path]
        answer = self.translation.neutral_answer(reply)
        return Exchange(
            step=step,
            call=call,
            answer=self._own_part(answer) if call.id == LISTS_COMMANDS and not self._alone else answer,
            violations=violations(real),
            sent=started,
            milliseconds=milliseconds,
        )

    async def _send_and_note(self, step: Step, call: Call, timeout: float) -> Reply:
        reply = await self._server.client.send(call.request, timeout)
        if (inverse := opposite(call.request)) and reply.status == 200:
            self._undo.append(inverse)
        elif call.spec.makes:
            self._note_made(step, call, reply, *call.spec.makes)
        elif call.spec.undone_by and reply.status == 200 and isinstance(said := parse_json(reply.body), dict):
            self._commands.append(
                pointers.resolve(self.translation.neutral_answer(reply).json, "/command_id")
            )
            ids = {name: quote(value, safe="") for name, value in call.path_ids.items()}
            undo = call.spec.undone_by({"body": call.body, **ids, **call.args}, said).request
            if undo.path != "/invoke":
                self._undo.append(undo)
            elif not self._alone:
                self._undo.append(replace(undo, path=call.request.path))
        return reply

    def _note_made(self, step: Step, call: Call, reply: Reply, key: str, collection: str) -> None:
        made = pointers.resolve(parse_json(wrapped_result(reply)), f"/{key}")
        real_id = made if isinstance(made, str) and made.strip(".") and (reply.status or 500) < 300 else None
        if step.makes:
            self.translation.learn(step.makes, real_id)
        name = pointers.resolve(call.body, "/name")
        if real_id:
            self._undo.append(deletion(collection, real_id))
        elif (
            isinstance(name, str)
            and name.startswith(self.translation.prefix)
            and not 300 <= (reply.status or 0) < 500
        ):
            # With no id to go by, the name is the best guess. A platform puts the namespace before it.
            namespace = pointers.resolve(call.body, "/namespace")
            platform_id = f"{namespace if isinstance(namespace, str) and namespace else 'default'}-{name}"
            self._undo += [deletion(collection, guess) for guess in (name, platform_id)]

    def _own_part(self, answer: Answer) -> Answer:
        listed = pointers.resolve(answer.json, "/processes")
        if not isinstance(listed, list):
            return answer
        own = [item for item in listed if pointers.resolve(item, "/command_id") in self._commands]
        return replace(answer, json=pointers.assign(answer.json, "/processes", own))

    async def _clean_up(self) -> None:
        if self._in_flight:
            await asyncio.wait(self._in_flight, timeout=CLEANUP_SECONDS / 2)
            while self._in_flight:
                self._in_flight.pop().cancel()
        while self._undo and not self._target.lost:
            seconds = min(CLEANUP_SECONDS, self._server.client.timeout)
            undoing = asyncio.create_task(self._server.client.send(self._undo.pop(), seconds))
            try:
                reply = await asyncio.shield(undoing)
            except asyncio.CancelledError:
                await undoing
                await self._clean_up()
                raise
            if reply.abandoned:
                break


def _asked_wait(call: Call) -> float:
    """A server that waits for as long as it was asked to does not hang."""
    seconds = call.args.get(call.spec.waits)
    return seconds + 2 if isinstance(seconds, int | float) and 0 < seconds <= MAX_WAIT else 0


def _outside(breach: str | None) -> Unsent | None:
    return Unsent("unchecked", f"it is outside the confinement: {breach:.100}") if breach else None
