"""Bounds the memory of the large request bodies and answers that are held at once."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator


class Budget:
    """Callers are served in the order in which they came. One that wants more than all gets all."""

    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._turn = asyncio.Lock()
        self._returned = asyncio.Event()

    @property
    def contended(self) -> bool:
        return self._turn.locked()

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


class AnswerBudget:
    """For answers that are collected whole before they are sent, and whose size shows only at their end.

    A piece for which there is no room belongs on the disk. Only one that the disk refuses has to wait. Then
    those being collected have `total`, which the oldest may exceed so that one can always finish, and those
    being sent have as much again.
    """

    def __init__(self, total: int) -> None:
        self._total = total
        self._collected = self._unsent = 0
        # Their sizes so far, in the order in which they first asked for room.
        self._collectors: dict[object, int] = {}
        self._returned = asyncio.Event()

    def has_room(self, size: int) -> bool:
        return self._collected + self._unsent + size <= self._total

    @contextlib.contextmanager
    def collecting(self) -> Iterator[Callable[[int], Awaitable[None]]]:
        """Give a function that waits for room for so many more bytes."""
        key = object()

        async def grow(size: int) -> None:
            self._collectors.setdefault(key, 0)
            while self._unsent >= self._total or (
                self._collected + size > self._total and key is not next(iter(self._collectors))
            ):
                self._returned.clear()
                await self._returned.wait()
            self._collectors[key] += size
            self._collected += size

        try:
            yield grow
        finally:
            if key in self._collectors:
                self._collected -= self._collectors.pop(key)
                self._returned.set()

    @contextlib.contextmanager
    def sending(self, size: int) -> Iterator[None]:
        self._unsent += size
        try:
            yield
        finally:
            self._unsent -= size
            self._returned.set()
