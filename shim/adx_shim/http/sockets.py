"""The two WebSockets: an interactive terminal, and news of background commands."""

import asyncio
import contextlib
import re
import uuid
from typing import Any, Literal

import msgspec
from falcon import WebSocketDisconnected
from falcon.asgi import App, Request, Response, WebSocket

from adx_shim import limits
from adx_shim.actions.base import Name, Order, call
from adx_shim.dialect import Dialect
from adx_shim.engine.channel import Call, GuestFailed
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.guest import commands, terminals, wire
from adx_shim.http.direct import PREFIX, Query, Resource, deadline_of
from adx_shim.wording import DECODE_ERRORS, explain

# Both from the contract.
MAX_PTY_ARGUMENTS = 256
MAX_PTY_SIZE = 65_535

# The official client sends its size before it reads, and loses a quick result if the socket has closed.
_FIRST_FRAME_SECONDS = 2
_PROBE_SECONDS = 0.25
_RESIZE = re.compile("RESIZE:([0-9]{1,5}):([0-9]{1,5})")
# As in execd. Ctrl-D ends the input only at the start of a line.
_END_OF_INPUT = b"\n\x04"
# Upstream's gateway says `ready` in answer to the first message. A client that waits gets it after this.
_READY_SECONDS = 2
# The official client passes over NOT_FOUND and waits on. So a command that stays unknown is then rejected.
_UNKNOWN_SECONDS = 2
_POLICY_VIOLATION = 1008


def add_routes(app: App[Request, Response], environments: Environments, dialect: Dialect) -> None:
    # gunicorn queues messages already, and Falcon's own queue leaves its task behind after a broken write.
    app.ws_options.max_receive_queue = 0
    app.add_route(f"{PREFIX}/pty", Pty(environments))
    app.add_route("/api/environment/v1/commands/watch", Watch(environments))


async def _send(ws: WebSocket, **fields: object) -> None:
    await ws.send_text(msgspec.json.encode(fields).decode())


async def next_message(ws: WebSocket) -> bytes | str:
    """Falcon's public methods each take only one kind of message, and discard the other."""
    event = await ws._receive()
    message: bytes | str = event["bytes"] if event.get("text") is None else event["text"]
    return message


class Pty(Resource):
    async def on_websocket(self, req: Request, ws: WebSocket, environment_id: str) -> None:
        order, deadline = _terminal(Query(req)), deadline_of(req)
        environment = self.environments.use(environment_id)
        await ws.accept()
        event = {"version": 1, "session_id": f"pty-{uuid.uuid4()}"}
        spoken = asyncio.Event()
        with contextlib.suppress(WebSocketDisconnected, TimeoutError):
            try:
                async with asyncio.timeout_at(deadline), environment as guest:
                    with guest.stream(*order, None) as terminal:
                        ending = await _converse(ws, terminal, event, spoken)
            except (ApiError, GuestFailed, TimeoutError) as error:
                ending = {"type": "error", "message": str(error) or "the processing deadline passed"}
            await _send(ws, **event, **ending)
            if not spoken.is_set():
                await asyncio.wait_for(next_message(ws), _FIRST_FRAME_SECONDS)


def _terminal(query: Query) -> Order:
    argv = query.every("command")
    if not 1 <= len(argv) <= MAX_PTY_ARGUMENTS:
        raise ApiError(400, f"command must be given 1 to {MAX_PTY_ARGUMENTS} times")
    query.choice("protocol", "environment.pty.v1")
    rows, columns = query.integer("rows", 1, MAX_PTY_SIZE), query.integer("cols", 1, MAX_PTY_SIZE)
    return call(terminals.attach, argv=argv, rows=rows or 24, columns=columns or 80)


async def _converse(
    ws: WebSocket, call: Call, event: dict[str, Any], spoken: asyncio.Event
) -> dict[str, Any]:
    """Carry keys in and output out until either side ends. Return the last event's fields."""
    halves = [
        asyncio.create_task(_show_output(ws, call, event)),
        asyncio.create_task(_forward_keys(ws, call, spoken)),
    ]
    try:
        await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
        return next(half for half in halves if half.done()).result()
    finally:
        for half in halves:
            half.cancel()
        await asyncio.gather(*halves, return_exceptions=True)


async def _show_output(ws: WebSocket, call: Call, event: dict[str, Any]) -> dict[str, Any]:
    while (reply := await call.receive()).status == wire.PIECE:
        await (ws.send_data(reply.body) if reply.body else _send(ws, **event, type="started"))
    result = msgspec.json.decode(reply.body)
    if reply.status == 200:
        return {"type": "exited", "exit_code": result["exit_code"]}
    return {"type": "error", "message": result["error"]}


async def _forward_keys(ws: WebSocket, call: Call, spoken: asyncio.Event) -> dict[str, Any]:
    ended = False
    while True:
        message = await next_message(ws)
        spoken.set()
        if isinstance(message, bytes) or message == "STDIN_EOF":
            if not ended:
                ended = isinstance(message, str)
                await _pass_on(
                    ws, call, wire.KEYS + (message if isinstance(message, bytes) else _END_OF_INPUT)
                )
        elif size := _RESIZE.fullmatch(message):
            columns, rows = map(int, size.groups())
            if 0 < min(columns, rows) <= max(columns, rows) <= MAX_PTY_SIZE:
                await _pass_on(ws, call, b"%b%d %d" % (wire.RESIZE, rows, columns))


async def _pass_on(ws: WebSocket, call: Call, piece: bytes) -> None:
    """While the process takes no input the socket is not read, and only a write shows that it has closed."""
    while True:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PROBE_SECONDS):
                return await call.send(piece)
        await ws.send_data(b"")


class _Identity(msgspec.Struct, frozen=True, rename="camel"):
    environment_id: Name
    command_id: Name


class _WatchRequest(msgspec.Struct, rename="camel"):
    op: Literal["subscribe", "unsubscribe"]
    commands: list[_Identity]
    protocol_version: Literal[1] = 1


def _watch_request(message: bytes | str) -> _WatchRequest:
    if len(message) > limits.MAX_WATCH_MESSAGE_BYTES:
        raise ApiError(413, f"it is larger than {limits.MAX_WATCH_MESSAGE_BYTES // limits.MIB} MiB")
    try:
        return msgspec.json.decode(message, type=_WatchRequest)
    except DECODE_ERRORS as error:
        raise ApiError(400, explain(error, _WatchRequest).replace("the request body", "it")) from None


class Watch(Resource):
    async def on_websocket(self, req: Request, ws: WebSocket) -> None:
        await ws.accept()
        followers: dict[_Identity, asyncio.Task[None]] = {}
        try:
            first = None
            with contextlib.suppress(TimeoutError):
                first = await asyncio.wait_for(next_message(ws), _READY_SECONDS)
            await _send(ws, op="ready", protocolVersion=1, capabilities=["multiplexed-command-watch"])
            while True:
                message, first = await next_message(ws) if first is None else first, None
                await self._apply(ws, _watch_request(message), followers)
        except ApiError as error:
            await _send(ws, op="error", error=f"invalid message: {error}")
            await ws.close(_POLICY_VIOLATION)
        except WebSocketDisconnected:
            pass
        finally:
            for follower in followers.values():
                follower.cancel()

    async def _apply(
        self, ws: WebSocket, request: _WatchRequest, followers: dict[_Identity, asyncio.Task[None]]
    ) -> None:
        for command in request.commands:
            if earlier := followers.pop(command, None):
                earlier.cancel()
            if request.op == "unsubscribe":
                continue
            if len(followers) < limits.MAX_SUBSCRIPTIONS:
                followers[command] = asyncio.create_task(self._follow(ws, command, followers))
            else:
                refusal = f"one socket can watch {limits.MAX_SUBSCRIPTIONS} commands"
                await _report(ws, command, _rejected(refusal))
                await asyncio.sleep(0)  # A long list must not hold up other callers.

    async def _follow(
        self, ws: WebSocket, command: _Identity, followers: dict[_Identity, asyncio.Task[None]]
    ) -> None:
        with contextlib.suppress(WebSocketDisconnected):
            try:
                if (state := await self._last_state(ws, command))["stateVersion"] == 0:
                    await _report(ws, command, state)
                    await asyncio.sleep(_UNKNOWN_SECONDS)
                    if (state := await self._last_state(ws, command))["stateVersion"] == 0:
                        raise ApiError(404, "no such command; it has expired, or its environment restarted")
            except (ApiError, GuestFailed) as error:
                state = _rejected(str(error))
            del followers[command]
            await _report(ws, command, state)

    async def _last_state(self, ws: WebSocket, command: _Identity) -> dict[str, Any]:
        """Report the states before it."""
        guest = await self.environments.use(command.environment_id).observe()
        with guest.stream(*call(commands.watch, command_id=command.command_id), None) as watch:
            while (reply := await watch.receive()).status == wire.PIECE:
                await _report(ws, command, msgspec.json.decode(reply.body))
        state: dict[str, Any] = msgspec.json.decode(reply.body)
        if reply.status != 200:
            raise ApiError(reply.status, state["error"])
        return state


def _rejected(reason: str) -> dict[str, Any]:
    return {"status": "REJECTED", "stateVersion": 0, "error": reason}


async def _report(ws: WebSocket, command: _Identity, state: dict[str, Any]) -> None:
    await _send(ws, op="state", **msgspec.to_builtins(command), **state)
