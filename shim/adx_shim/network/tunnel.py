"""An environment's reverse tunnel: a port inside it that leads to one server outside."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from adx_shim import spec
from adx_shim.engine.channel import Call, Guest, GuestFailed
from adx_shim.errors import ApiError
from adx_shim.guest import wire
from adx_shim.guest.network import READ_BYTES
from adx_shim.network import addresses, proxy, streams
from adx_shim.network.link import Link
from adx_shim.network.local import LocalStream

# Each costs the service a descriptor and up to a few MiB. Further callers wait to be accepted.
MAX_CONNECTIONS = 128
_CONNECT_SECONDS = 10
# The official client comes back one second after a drop, and a second later for each further one.
_RETURN_SECONDS = 15

log = logging.getLogger(__name__)


class Tunnel:
    """It outlives each guest, and each socket to the client."""

    def __init__(self) -> None:
        self._link: Link | None = None
        self._linked = asyncio.Event()
        # A client from before the service started may be on its way back.
        self._expected_until = time.monotonic() + _RETURN_SECONDS
        self._tasks: set[asyncio.Task[None]] = set()

    async def open(self, guest: Guest, asked: spec.Tunnel, new: bool) -> None:
        """Listen in `guest` for as long as it lives. Only a new environment fails if its port is taken."""
        if new:
            self._expected_until = 0
        with contextlib.ExitStack() as held:
            call = held.enter_context(guest.stream("network.listen", {"port": asked.proxy_port}, None))
            if (reply := await call.receive()).status == wire.PIECE:
                self._start(self._accept(guest, call, asked, held.pop_all()))
                return
        message = f"the tunnel cannot listen on port {asked.proxy_port}: {streams.complaint(reply.body)}"
        if new:
            raise ApiError(409, f"{message}; choose another tunnel.proxyPort")
        log.error("%r", message)

    def close(self) -> None:
        if self._link:
            self._link.close()
        for task in self._tasks:
            task.cancel()

    @contextlib.asynccontextmanager
    async def linked(self, link: Link) -> AsyncIterator[None]:
        """Send requests to `link`, in place of any earlier one."""
        earlier, self._link = self._link, link
        try:
            if earlier:
                earlier.close()
                await link.cancel(earlier.abandoned)
            self._linked.set()
            yield
        finally:
            link.close()
            if self._link is link:
                self._linked.clear()
                self._expected_until = 0 if link.parted else time.monotonic() + _RETURN_SECONDS

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _accept(self, guest: Guest, call: Call, asked: spec.Tunnel, held: contextlib.ExitStack) -> None:
        room, callers = asyncio.Semaphore(MAX_CONNECTIONS), set[asyncio.Task[None]]()
        with held, contextlib.suppress(GuestFailed, ValueError):
            try:
                while await room.acquire() and (reply := await call.receive()).status == wire.PIECE:
                    callers.add(task := asyncio.create_task(self._serve(guest, int(reply.body), asked)))
                    task.add_done_callback(callers.discard)
                    task.add_done_callback(lambda _: room.release())
            finally:
                for task in callers:
                    task.cancel()

    async def _serve(self, guest: Guest, number: int, asked: spec.Tunnel) -> None:
        with contextlib.suppress(OSError, GuestFailed, ValueError), streams.adopt(guest, number) as caller:
            if asked.upstream:
                await _relay(caller, asked.upstream)
            else:
                await proxy.serve(caller, self._find_link)

    async def _find_link(self) -> Link:
        try:
            async with asyncio.timeout(self._expected_until - time.monotonic()):
                while not self._link or self._link.closed.is_set():
                    self._linked.clear()
                    await self._linked.wait()
        except TimeoutError:
            raise ApiError(503, "the tunnel's client is not connected") from None
        return self._link


async def _relay(caller: streams.Stream, upstream: str) -> None:
    """Bytes are copied unread, so nothing in them can choose where they go."""
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            connection = await asyncio.open_connection(*addresses.upstream(upstream), limit=READ_BYTES)
    except OSError as error:
        return await proxy.refuse(caller, ApiError(502, f"the tunnel's server did not answer: {error!r}"))
    with contextlib.closing(LocalStream(*connection)) as server:
        return await streams.splice(caller, server)
