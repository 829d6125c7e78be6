"""`/tunnel/{id}`: the WebSocket on which the official client serves an environment's reverse tunnel."""

import contextlib
import hmac

from websockets.frames import CloseCode

from adx_shim import limits
from adx_shim.environments.environment import Environment
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.http.callers import Scope
from adx_shim.http.routes import Policy, Receive, Send
from adx_shim.network import addresses, framing, streams
from adx_shim.network.link import Link

# The client sends no token over plain HTTP. The secret in the address that create gave it stands in.
POLICY = Policy(needs_token=False, drained=False)


class Tunnels:
    """Being connected neither wakes an environment nor keeps it from being idle."""

    def __init__(self, environments: Environments) -> None:
        self._environments = environments

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        environment = self._find(scope)
        accepted = framing.acceptance(scope["method"], scope["headers"])
        scope["adx.context"].status = 101
        with contextlib.suppress(OSError):
            async with scope["adx.connection"].switch(accepted) as stream:
                await _serve(environment, framing.Socket(stream, limits.MAX_SOCKET_MESSAGE_BYTES))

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


async def _serve(environment: Environment, socket: framing.Socket) -> None:
    async def send(message: str | bytes) -> None:
        if not socket.is_open:
            raise BrokenPipeError("the socket is closing")
        if isinstance(message, str):
            socket.protocol.send_text(message.encode())
        else:
            socket.protocol.send_binary(message)
        await socket.flush()

    async def listen() -> CloseCode:
        try:
            async for message in socket.messages():
                await link.take(message)
        except (ValueError, RecursionError):
            return CloseCode.POLICY_VIOLATION
        return CloseCode.NORMAL_CLOSURE

    async def replaced() -> CloseCode:
        await link.closed.wait()
        return CloseCode.NORMAL_CLOSURE

    link = Link(send)
    async with environment.tunnel.linked(link):
        try:
            code = await streams.first_of(listen(), replaced())
        finally:
            close = socket.protocol.close_rcvd
            link.parted = bool(close and close.code == CloseCode.NORMAL_CLOSURE)
    await socket.close(code)
