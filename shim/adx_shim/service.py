"""A shim's worker from start to stop."""

import contextlib
import gc
import logging
import os
import resource
from collections.abc import AsyncIterator, Iterator

from adx_shim import limits
from adx_shim.engine import runtime
from adx_shim.engine.backends import Backend
from adx_shim.engine.bubblewrap import guest_uid
from adx_shim.engine.cluster import Cluster
from adx_shim.engine.embedded import Embedded
from adx_shim.engine.images import Images
from adx_shim.engine.isolation import Bubblewrap, Unconfined
from adx_shim.engine.limiter import Limiter
from adx_shim.environments.registry import Environments
from adx_shim.environments.state import StateDirectory
from adx_shim.errors import Refused
from adx_shim.http import app
from adx_shim.http.guards import Guards
from adx_shim.http.log import TIME_FORMAT
from adx_shim.settings import Settings


@contextlib.asynccontextmanager
async def opened(settings: Settings, state: StateDirectory) -> AsyncIterator[tuple[Guards, str]]:
    """Yield the application, and how it is set up, for the log."""
    _prepare_process()
    with _backend(settings, state) as backend:
        async with _serving(settings, state, backend) as application:
            limited = f"limits={backend.limit_mechanism} ignored={','.join(settings.ignored) or 'none'}"
            yield application, f"dialect={settings.dialect} isolation={settings.mode} {limited}"


@contextlib.asynccontextmanager
async def _serving(settings: Settings, state: StateDirectory, backend: Backend) -> AsyncIterator[Guards]:
    try:
        runtime.start(settings.yr_address)
    except Exception as error:  # The SDK has no exception of its own for this.
        raise Refused(f"yr did not start at {settings.yr_address or 'this machine'}: {error}") from None
    environments = Environments(state, backend)
    if isinstance(backend, Cluster):
        backend.release_orphans((state.environments, state.snapshots))
    await environments.open()
    # What is loaded by now lives for ever, so no collection need look at it.
    gc.freeze()
    try:
        yield app.build(settings, environments)
    finally:
        await environments.close()
        runtime.stop()


def _prepare_process() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", TIME_FORMAT))
    log = logging.getLogger("adx_shim")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, limits.OPEN_FILES)), hard))


@contextlib.contextmanager
def _backend(settings: Settings, state: StateDirectory) -> Iterator[Backend]:
    if settings.mode == "cluster":
        # yr would write its logs into the current directory.
        os.environ.setdefault("YR_LOG_PATH", str(state.path / "yr-logs"))
        yield Cluster(state.path / "yr-holdings", sandboxed=settings.isolation != "none")
        return
    etc = state.path / "etc"
    confined = settings.mode == "bubblewrap"
    isolation = Bubblewrap(etc, host_network=settings.network == "host") if confined else Unconfined()
    with contextlib.closing(Limiter(guest_uid() if confined else os.geteuid())) as limiter:
        if isinstance(isolation, Bubblewrap):
            isolation.prepare(state.scratch, wants_counts=not limiter.has_cgroups)
        yield Embedded(isolation, limiter, Images(state.path / "images", state.scratch, etc, settings.pull))
