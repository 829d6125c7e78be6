"""Every reach into the private parts of yr's local mode, which is why the SDK's version is pinned.

As shipped, it keeps each result for ever, and a call costs more than the small read that it carries.
"""

import itertools
import queue
import threading
from typing import Any

import yr
from yr import signature
from yr.libruntime_pb2 import InvokeType, LanguageType
from yr.local_mode import local_client, local_mode_runtime
from yr.local_mode.worker import Worker

# Without an address, init runs `yr start` even in local mode. This one is never dialled.
_NO_CLUSTER = "127.0.0.1:1"


class _Worker(Worker):  # type: ignore[misc]
    """An instance's thread, which runs a call itself when it is free. yr's passes every call to a pool."""

    def start(self) -> None:
        self._queue = queue.SimpleQueue[Any]()
        self._free = threading.Lock()
        super().start()

    def submit(self, task: Any) -> None:
        if self._free.acquire(blocking=False):
            self._queue.put(task)
        else:
            self.pool.submit(self._execute, task)

    def run(self) -> None:
        while task := self._queue.get():
            self._execute(task)
            del task  # It holds the payload and the result.
            self._free.release()


def start() -> list[dict[str, Any]]:
    """Run yr inside this process. Return the maps in which it keeps results, by object id."""
    yr.init(yr.Config(local_mode=True, server_address=_NO_CLUSTER, log_level="ERROR"))
    local_client.Worker = _Worker
    # These ids never leave the process, so they need not be UUIDs.
    next_id = map("local-{}".format, itertools.count()).__next__
    local_mode_runtime.generate_task_id = local_mode_runtime.generate_random_id = next_id
    # The call itself checks its arguments.
    signature.get_signature = lambda *_, **__: None
    # protobuf finds a member only after a failed attribute lookup, four times in each call.
    for enum in (InvokeType, LanguageType):
        vars(enum).update(enum.items())
    runtime = yr.runtime_holder.global_runtime.get_runtime()
    store = runtime._LocalModeRuntime__local_store
    return [
        store._LocalObjectStore__object_map,
        store._LocalObjectStore__obj_future_map,
        runtime._LocalModeRuntime__object_ids,
    ]
