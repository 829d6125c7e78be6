"""Running coroutines side by side, so that a failure or a signal still lets each one clean up."""

import asyncio
import contextlib
import signal
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Iterable,
)
from typing import TypeVar

import uvloop

from adx_conformance.values.errors import CannotRun

T = TypeVar("T")


async def together(coroutines: Iterable[Coroutine[object, object, T]]) -> list[T]:
    """Run all at once. The first failure stops the others, lets them clean up, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


@contextlib.asynccontextmanager
async def ahead(items: AsyncGenerator[T]) -> AsyncIterator[AsyncIterator[T]]:
    """Start making the items at once, however late they are asked for."""
    queue: asyncio.Queue[list[T]] = asyncio.Queue()

    async def make() -> None:
        try:
            async with contextlib.aclosing(items):
                async for item in items:
                    queue.put_nowait([item])
        finally:
            queue.put_nowait([])

    async def made() -> AsyncIterator[T]:
        while taken := await queue.get():
            yield taken[0]
        await making

    making = asyncio.create_task(make())
    try:
        yield made()
    finally:
        making.cancel()
        await asyncio.gather(making, return_exceptions=True)


async def for_each(
    items: Iterable[T] | AsyncIterable[T], work: Callable[[T], Awaitable[None]], width: int
) -> None:
    queue: asyncio.Queue[list[T]] = asyncio.Queue(1)

    async def feed() -> None:
        if isinstance(items, Iterable):
            for item in items:
                await queue.put([item])
        else:
            async for item in items:
                await queue.put([item])
        for _ in range(width):
            await queue.put([])

    async def worker() -> None:
        while taken := await queue.get():
            await work(taken[0])

    await together([feed(), *(worker() for _ in range(width))])


def run_to_end(coroutine: Coroutine[object, object, T]) -> T:
    """Ctrl-C, SIGTERM and SIGHUP cancel the work, which cleans up on its way out."""

    async def guarded() -> T:
        task, loop = asyncio.ensure_future(coroutine), asyncio.get_running_loop()

        def interrupt() -> None:
            # Only once: a second signal must not cut the cleaning short.
            if not task.cancelling():
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup a hang-up stays ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, interrupt)
        try:
            return await task
        except asyncio.CancelledError:
            raise CannotRun("interrupted") from None

    return uvloop.run(guarded())
