"""gunicorn's ASGI worker, taught to take turns over the state and to stop promptly."""

import asyncio
import ctypes
import logging
import mmap
import os
import signal
import sys
import time
import weakref
from typing import Any

from gunicorn.arbiter import Arbiter
from gunicorn.workers.gasgi import ASGIWorker

from adx_shim import limits
from adx_shim.environments.state import StateDirectory, try_lock
from adx_shim.errors import Refused
from adx_shim.http.connection import Connection
from adx_shim.settings import Settings

_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.02

log = logging.getLogger(__name__)


def application(*_: object) -> None:
    """gunicorn insists on an application by name. The worker builds the real one."""
    raise Refused("run the shim as `adx-shim serve`, or as `gunicorn -c python:adx_shim.server`")


class Worker(ASGIWorker):  # type: ignore[misc]
    """The stock worker waits for idle connections when it stops, and would be killed before cleaning up."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # One byte that the master shares, and that the worker sets once yr has loaded and it serves.
        self.served = mmap.mmap(-1, 1)

    def run(self) -> None:
        # Without this a worker would outlive a killed master, and keep the state locked.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        self._connections = weakref.WeakSet[Connection]()
        status = 0
        try:
            self.loop.run_until_complete(self._serve_in_turn(Settings.load()))
        except (Refused, OSError) as refusal:
            print(f"adx-shim: {refusal}", file=sys.stderr, flush=True)
            status = Arbiter.WORKER_BOOT_ERROR
        except Exception:  # Any other status would have gunicorn start one worker after another.
            log.exception("the worker failed")
            status = Arbiter.WORKER_BOOT_ERROR
        # A normal exit would wait for yr's threads, and for copies that outlasted the drain.
        os._exit(status)

    async def _serve_in_turn(self, settings: Settings) -> None:
        # Imported after the fork, which the threads that yr starts would not survive.
        from adx_shim import service

        state = StateDirectory(settings.state_path)
        # After SIGHUP the old worker still drains. Callers wait in the listen queue meanwhile.
        while not try_lock(state.environments):
            if not await self._still_wanted():
                return
        async with service.opened(settings, state) as (self.asgi, summary):
            servers = [
                await self.loop.create_server(self._connect, sock=listener.sock, backlog=self.cfg.backlog)
                for listener in self.sockets
            ]
            for listener in self.sockets:
                log.info("serving %s %s", listener, summary)
            self.served[0] = 1
            while await self._still_wanted():
                pass
            for server in servers:
                server.close()
            await self._drain(limits.DRAIN_SECONDS)
            for connection in list(self._connections):
                if connection.idle:
                    connection.transport.close()
        # Calls that were cut off by the end of their guest now send their error.
        await self._drain(1)
        self.asgi.log.flush()

    def _connect(self) -> Connection:
        connection = Connection(self)
        self._connections.add(connection)
        return connection

    async def _still_wanted(self) -> bool:
        self.notify()
        await asyncio.sleep(5 * _POLL_SECONDS)
        return bool(self.alive and self.ppid == os.getppid())

    async def _drain(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            # Also lets a connection that was only just accepted bring its request.
            await asyncio.sleep(_POLL_SECONDS)
            if not self.asgi.in_flight or self._quick_shutdown or time.monotonic() > deadline:
                return
