"""Links to actors on a cluster. Nothing here ends an instance, which is its environment's only copy."""

import asyncio
import contextlib
import functools
import itertools
import secrets
from collections.abc import Callable
from typing import Any

from adx_shim import limits
from adx_shim.engine import driver, runtime
from adx_shim.engine.actor import GuestActor
from adx_shim.engine.channel import Order, Outcome
from adx_shim.engine.cluster_actor import DONE, RUNNING, ClusterActor

# Beyond its own patience, how long a `stop` may take to cross. The next start stops that guest anyway.
_STOP_CROSSING_SECONDS = 2.0


class ClusterLink:
    """An exchange whose connection fails is repeated, so the guest and its calls carry on."""

    _actor: Any = ClusterActor

    def __init__(self, instance: str) -> None:
        self._proxy = driver.proxy_for(self._actor, instance)
        self._life = secrets.token_hex(8)
        self._numbers = itertools.count()
        self._exchanges: set[asyncio.Task[bytes]] = set()
        self._repeating: set[int] = set()

    @property
    def interrupted(self) -> bool:
        return bool(self._repeating)

    async def start(self, wrapper: list[str], python: str | None, bundle: bytes, greeting: bytes) -> None:
        await self._call("begin", self._life, (wrapper, python, bundle, greeting))

    def exchange(self, order: Order, trace_id: str | None, done: Callable[[Outcome], None]) -> None:
        task = asyncio.create_task(self._exchange(next(self._numbers), order, trace_id))
        self._exchanges.add(task)
        task.add_done_callback(self._forget)
        task.add_done_callback(done)

    async def stop(self, patience: float) -> str:
        complaint = ""
        with contextlib.suppress(driver.ClusterError, TimeoutError):
            async with asyncio.timeout(patience + _STOP_CROSSING_SECONDS):
                complaint = await self._end(patience)
        for task in self._exchanges:
            task.cancel()
        return complaint

    async def close(self) -> None:
        pass

    async def _call(self, method: str, *arguments: object) -> bytes:
        async with asyncio.timeout(limits.CLUSTER_ANSWER_SECONDS):
            return await driver.persist(lambda: driver.invoke(getattr(self._proxy, method), *arguments))

    async def _exchange(self, number: int, order: Order, trace_id: str | None) -> bytes:
        relay = functools.partial(
            driver.invoke, runtime.traced(self._proxy.relay, trace_id), (self._life, number, order)
        )
        answer = RUNNING
        while answer == RUNNING:
            answer = await driver.persist(
                relay, limits.RECONNECT_SECONDS, lambda: self._repeating.add(number)
            )
            self._repeating.discard(number)
        if not answer.startswith(DONE):
            raise EOFError(answer[1:].decode(errors="replace"))
        return answer[1:]

    async def _end(self, patience: float) -> str:
        return (await self._call("end", self._life, patience)).decode(errors="replace")

    def _forget(self, task: asyncio.Task[bytes]) -> None:
        self._exchanges.discard(task)
        if not task.cancelled():
            task.exception()  # A channel that has ended does not look, and asyncio would log that.


class FirstActorLink(ClusterLink):
    """For `Pointer.actor` 1: a bare `GuestActor`, whose exchanges cannot be repeated."""

    _actor = GuestActor

    async def start(self, wrapper: list[str], python: str | None, bundle: bytes, greeting: bytes) -> None:
        await self._end(0)
        await self._call("start", wrapper, python, bundle, greeting)

    async def _exchange(self, number: int, order: Order, trace_id: str | None) -> bytes:
        return await driver.invoke(runtime.traced(self._proxy.exchange, trace_id), order)

    async def _end(self, patience: float) -> str:
        await self._call("stop", patience)
        return ""
