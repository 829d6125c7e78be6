"""The link to an actor in this process's yr."""

import asyncio
from collections.abc import Callable
from typing import Any, Self

import yr

from adx_shim.engine import runtime
from adx_shim.engine.actor import GuestActor
from adx_shim.engine.channel import GuestFailed, Order, Outcome

# One exchange that listens, one that writes, and stop(), which must get past both.
_CONCURRENCY = 3


class LocalLink:
    """The actor holds nothing of its environment, so it ends with its guest."""

    interrupted = False

    def __init__(self, proxy: Any) -> None:
        self._proxy = proxy

    @classmethod
    async def create(cls, trace_id: str | None) -> Self:
        options = yr.InvokeOptions(trace_id=trace_id or "", concurrency=_CONCURRENCY)
        return cls(await asyncio.to_thread(GuestActor.options(options).invoke))  # type: ignore[attr-defined]

    async def start(self, wrapper: list[str], python: str | None, bundle: bytes, greeting: bytes) -> None:
        try:
            await runtime.result(self._proxy.start.invoke(wrapper, python, bundle, greeting))
        except Exception as error:
            raise GuestFailed(runtime.cause(error)) from error

    def exchange(self, order: Order, trace_id: str | None, done: Callable[[Outcome], None]) -> None:
        runtime.when_done(runtime.traced(self._proxy.exchange, trace_id).invoke(order), done)

    async def stop(self, patience: float) -> str:
        try:
            return str(await runtime.result(self._proxy.stop.invoke(patience)))
        except Exception as error:
            return runtime.cause(error)

    async def close(self) -> None:
        # This would leave running calls unanswered.
        await asyncio.to_thread(self._proxy.terminate)
        runtime.release(self._proxy.instance_id)
