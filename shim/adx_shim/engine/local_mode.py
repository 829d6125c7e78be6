"""Every reach into the private parts of yr's local mode, which is why the SDK's version is pinned.

As shipped, it keeps each result for ever, and no public call frees all of one.
"""

from typing import Any

import yr

# Without an address, init runs `yr start` even in local mode. This one is never dialled.
_NO_CLUSTER = "127.0.0.1:1"


def start() -> list[dict[str, Any]]:
    """Run yr inside this process. Return the maps in which it keeps results, by object id."""
    yr.init(yr.Config(local_mode=True, server_address=_NO_CLUSTER, log_level="ERROR"))
    runtime = yr.runtime_holder.global_runtime.get_runtime()
    store = runtime._LocalModeRuntime__local_store
    return [
        store._LocalObjectStore__object_map,
        store._LocalObjectStore__obj_future_map,
        runtime._LocalModeRuntime__object_ids,
    ]
