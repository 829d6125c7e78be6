"""Changes that run to their end, even if whoever asked for them goes away.

Every route that changes the state does so through `uninterrupted`.
"""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_running: set[asyncio.Task[Any]] = set()


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_running.discard)
    return task


def uninterrupted(change: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(change)
    async def shielded(*arguments: P.args, **keywords: P.kwargs) -> T:
        return await asyncio.shield(spawn(change(*arguments, **keywords)))

    return shielded


async def settle(seconds: float) -> None:
    """Wait for the changes under way."""
    if _running:
        await asyncio.wait(_running, timeout=seconds)
