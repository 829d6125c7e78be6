"""Starts our shim before the rest of the harness is loaded, since each takes about half a second."""

import contextlib
import gc
from collections.abc import Iterator

from adx_conformance.run.settings import Settings
from adx_conformance.targets import processes


@contextlib.contextmanager
def shim_ahead(settings: Settings) -> Iterator[processes.Process | None]:
    # A run keeps most of what it loads, so the collector would look at the same objects again and again.
    gc.set_threshold(100_000, 50, 100)
    is_ours = settings.has_shim and not settings.shim
    shim = processes.shim(settings.dialect or "py", settings.isolation) if is_ours else None
    try:
        yield shim
    finally:
        if shim:
            shim.stop()
