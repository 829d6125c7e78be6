"""Starts and stops yr, and turns its object references into asyncio futures."""

import asyncio
import concurrent.futures
import contextlib
from typing import Any

import yr
from yr.local_mode.worker import Worker

# Without an address, init runs `yr start` even in local mode. This one is never dialled.
_NO_CLUSTER = "127.0.0.1:1"

# Local mode keeps every result for ever in three private maps. Empty on a cluster.
_retained: list[dict[str, Any]] = []


def start(address: str | None) -> None:
    """Join the cluster at `address`, or run yr inside this process if it is None."""
    if address is not None:
        yr.init(yr.Config(server_address=address))
        return
    yr.init(yr.Config(local_mode=True, server_address=_NO_CLUSTER, log_level="ERROR"))
    # An instance's own thread only passes each call on to its pool, at the price of a thread switch.
    Worker.submit = lambda worker, task: worker.pool.submit(worker._execute, task)
    local = yr.runtime_holder.global_runtime.get_runtime()
    store = local._LocalModeRuntime__local_store
    _retained[:] = (
        store._LocalObjectStore__object_map,
        store._LocalObjectStore__obj_future_map,
        local._LocalModeRuntime__object_ids,
    )


def stop() -> None:
    yr.finalize()
    _retained.clear()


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

    if _retained:
        # Local mode passes its own future. get_future() would wrap that in a reference cycle, which
        # holds each payload until the garbage collector next runs.
        reference.on_complete(finished)
    else:
        reference.get_future().add_done_callback(finished)


async def result(reference: Any) -> Any:
    finished: asyncio.Queue[concurrent.futures.Future[Any]] = asyncio.Queue()
    when_done(reference, finished.put_nowait)
    return (await finished.get()).result()
