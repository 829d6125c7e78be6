"""Starts and stops yr, and turns local mode's object references into asyncio futures."""

import asyncio
import concurrent.futures
import contextlib
from typing import Any

import yr

from adx_shim.engine import driver, local_mode

# Where local mode keeps its results.
_retained: list[dict[str, Any]] = []


def start(address: str | None) -> None:
    """Join the cluster at `address`, or run yr inside this process if it is None."""
    if address is None:
        _retained[:] = local_mode.start()
    else:
        driver.start(address)


def stop() -> None:
    # On a cluster this would only wait to end instances that are not detached, and ours all are.
    if _retained:
        yr.finalize()
    _retained.clear()


def traced(method: Any, trace_id: str | None) -> Any:
    return method.options(yr.InvokeOptions(trace_id=trace_id)) if trace_id else method


def cause(error: Exception) -> str:
    """yr puts a whole traceback in the text of an actor's error."""
    return str(getattr(error, "cause", None) or error)


def release(object_id: str) -> None:
    for retained in _retained:
        retained.pop(object_id, None)


def when_done(reference: Any, callback: Any) -> None:
    """Call `callback(finished_future)` on the running loop, with no thread waiting meanwhile."""
    loop = asyncio.get_running_loop()
    object_id = reference.id

    def finished(future: concurrent.futures.Future[Any]) -> None:
        release(object_id)
        with contextlib.suppress(RuntimeError):  # The loop closed first.
            loop.call_soon_threadsafe(callback, future)

    # get_future() would wrap yr's future in a reference cycle, which holds each payload until the garbage
    # collector next runs.
    reference.on_complete(finished)


async def result(reference: Any) -> Any:
    finished: asyncio.Queue[concurrent.futures.Future[Any]] = asyncio.Queue()
    when_done(reference, finished.put_nowait)
    return (await finished.get()).result()
