"""Answers that are sent a piece at a time."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from adx_shim.engine.channel import Reply
from adx_shim.guest import wire

# How long a caller may take over one piece: 1 MiB at under 4 kB/s.
DOWNLOAD_STALL_SECONDS = 300


class Content:
    """A call's pieces as a response body. Once that has begun, a failure can only cut it short."""

    def __init__(
        self,
        receive: Callable[[], Awaitable[Reply]],
        held: contextlib.AsyncExitStack,
        deadline: float | None,
        first: bytes = b"",
    ) -> None:
        self._receive = receive
        self._held = held
        self._deadline = deadline or float("inf")
        self._timer: asyncio.TimerHandle | None = None
        self._first = first
        self._complete = False

    async def read(self, size: int | None = None) -> bytes:
        if self._complete:
            return b""
        self._restart_timer()
        if piece := self._first:
            self._first = b""
            return piece
        status, piece = await self._receive()
        if status not in (wire.PIECE, 200):
            raise ConnectionAbortedError(f"an answer was cut short: {piece!r}")
        self._complete = status == 200
        return piece

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        await self._held.aclose()

    def _restart_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        self._timer = loop.call_at(min(self._deadline, loop.time() + DOWNLOAD_STALL_SECONDS), task.cancel)
