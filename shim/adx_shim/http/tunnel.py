"""`/tunnel/{id}`: the WebSocket on which the official client serves an environment's reverse tunnel."""

import contextlib
import hmac
import re

from adx_shim.environments.environment import Environment
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.http.callers import Scope
from adx_shim.http.routes import Policy, Receive, Send
from adx_shim.network import addresses, streams
from adx_shim.network.link import Link

PATH = re.compile(rb"/tunnel(/|\Z)")
# The client sends no token over plain HTTP. The secret in the address that create gave it stands in.
POLICY = Policy(needs_token=False)

_NORMAL_CLOSURE, _POLICY_VIOLATION = 1000, 1008


class Tunnels:
    """Being connected neither wakes an environment nor keeps it from being idle."""

    def __init__(self, environments: Environments) -> None:
        self._environments = environments

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        environment = self._find(scope)
        if scope["type"] != "websocket":
            raise ApiError(400, "this endpoint is a WebSocket; send Upgrade: websocket")

        async def send_message(message: str | bytes) -> None:
            await send({"type": "websocket.send", "text" if isinstance(message, str) else "bytes": message})

        async def listen() -> int:
            try:
                while (event := await receive())["type"] == "websocket.receive":
                    await link.take(event["bytes"] if event.get("text") is None else event["text"])
            except (ValueError, RecursionError):
                return _POLICY_VIOLATION
            link.parted = event.get("code") == _NORMAL_CLOSURE
            return _NORMAL_CLOSURE

        async def replaced() -> int:
            await link.closed.wait()
            return _NORMAL_CLOSURE

        await receive()
        await send({"type": "websocket.accept"})
        link = Link(send_message)
        async with environment.tunnel.linked(link):
            code = await streams.first_of(listen(), replaced())
        with contextlib.suppress(OSError):
            await send({"type": "websocket.close", "code": code})

    def _find(self, scope: Scope) -> Environment:
        """One answer for every mismatch, since the caller has shown no token."""
        identifier = scope["path"].removeprefix("/tunnel/")
        with contextlib.suppress(ApiError):
            environment = self._environments.use(identifier)
            if (tunnel := environment.record.spec.tunnel) and tunnel.secret:
                given = b"%b?%b" % (scope["raw_path"], scope["query_string"])
                if hmac.compare_digest(given, addresses.socket_path(identifier, tunnel.secret).encode()):
                    return environment
        raise ApiError(403, "no tunnel has this address; use tunnel.path from the result of create")
