"""Reads a large invoke body within the budget of memory, where a slow sender must not hold up others."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path

from falcon.asgi import Request

from adx_shim import limits
from adx_shim.actions.splitting import Splitter
from adx_shim.http.body import body_slices
from adx_shim.http.budget import Budget
from adx_shim.http.spool import Spool

# The worst slice of this size takes some tens of milliseconds to split.
_SLICE_BYTES = 2**19


class Intake:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._budget = Budget(limits.BODY_BUDGET_BYTES)

    async def read(self, req: Request, share: contextlib.AsyncExitStack) -> Splitter:
        """`share` is left holding the body's part of the budget."""
        split, size = Splitter(), 0
        slices = body_slices(req, limits.MAX_BODY_BYTES, _SLICE_BYTES)
        async with contextlib.aclosing(_with_delays(slices)) as parts:
            async for part in parts:
                if size <= limits.LARGE_BODY_BYTES < size + len(part):
                    await share.enter_async_context(self._budget.share(req.content_length))
                size += len(part)
                if part:
                    split.feed(part)
                elif size > limits.LARGE_BODY_BYTES and self._budget.contended:
                    await self._step_aside(req, split, parts, share)
        split.finish()
        return split

    async def _step_aside(
        self, req: Request, split: Splitter, parts: AsyncIterator[bytes], share: contextlib.AsyncExitStack
    ) -> None:
        """Gather the body on the disk, as far as that has room, and then wait for a share again."""
        spool, count = Spool(self._scratch), len(split.data)
        for piece in (bytes(split.rest), *split.data):
            if not await spool.store(piece):
                return
        split.rest, split.data = bytearray(), []
        await share.aclose()
        async for part in parts:
            if part and not await spool.store(part):
                spool.keep(part)
                break
        await share.enter_async_context(self._budget.share(req.content_length))
        pieces = aiter(spool)
        split.rest += await anext(pieces)
        split.data = [await anext(pieces) for _ in range(count)]
        async for part in pieces:
            split.feed(part)


async def _with_delays(parts: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    """Put in an empty part whenever the waits for the others have added up to another SLOW_BODY_SECONDS."""
    patience = limits.SLOW_BODY_SECONDS
    while True:
        coming = asyncio.ensure_future(anext(parts, b""))
        try:
            while not coming.done():
                began = time.monotonic()
                await asyncio.wait([coming], timeout=patience)
                if (patience := patience - (time.monotonic() - began)) <= 0 and not coming.done():
                    patience = limits.SLOW_BODY_SECONDS
                    yield b""
            if not (part := coming.result()):
                return
        finally:
            if not coming.cancel():
                coming.exception()  # Or asyncio would log a failure that came too late to matter.
            del coming  # Its failure leads back to this frame, and that cycle would keep the body.
        yield part
