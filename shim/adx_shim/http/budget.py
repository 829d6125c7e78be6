"""Bounds the memory of the large request bodies that are held at once."""

import asyncio
import contextlib
from collections.abc import AsyncIterator


class Budget:
    """Callers are served in the order in which they came. One that wants more than all gets all."""

    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._turn = asyncio.Lock()
        self._returned = asyncio.Event()

    @contextlib.asynccontextmanager
    async def share(self, wanted: int | None) -> AsyncIterator[None]:
        size = min(wanted or self._total, self._total)
        async with self._turn:
            while self._free < size:
                self._returned.clear()
                await self._returned.wait()
            self._free -= size
        try:
            yield
        finally:
            self._free += size
            self._returned.set()
