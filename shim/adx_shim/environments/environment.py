"""One environment: its record, its guest, and the changes between running and paused."""

import asyncio
import contextlib
import logging
import os
import re
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from types import TracebackType

import msgspec
from msgspec.structs import replace

from adx_shim import limits
from adx_shim.engine.backends import FILES, Backend
from adx_shim.engine.channel import Guest, GuestFailed
from adx_shim.environments.snapshots import Snapshot, Snapshots
from adx_shim.environments.state import DEBRIS, StateDirectory
from adx_shim.environments.tasks import spawn, uninterrupted
from adx_shim.environments.volumes import Volumes
from adx_shim.errors import ApiError
from adx_shim.network.tunnel import Tunnel
from adx_shim.spec import Spec

# Holds the files that a reload is putting in place. Its appearance commits the reload.
_INCOMING = "incoming"
# A resume adds this to the restore point's name and writes no record, so that it works on a full disk.
_RESUMED = ".resumed"
# All that a crash can leave in a home. Anything else was put there by someone who wants it.
_LEFTOVER = re.compile(rf"restore-[0-9a-f]+({re.escape(_RESUMED)})?|(record|{FILES})\.draft|{DEBRIS}")

log = logging.getLogger(__name__)


class RestorePoint(msgspec.Struct, frozen=True):
    directory: str
    size: int
    expires_at: int | None


class Record(msgspec.Struct, frozen=True):
    spec: Spec
    paused: bool = False
    restore_point: RestorePoint | None = None
    # Counts the changes of this record.
    revision: int = 0


def not_found(identifier: str, reason: str | None = None) -> ApiError:
    message = f"sandbox {identifier} not found"
    return ApiError(404, f"{message}: {reason}" if reason else message, "ENVIRONMENT_NOT_FOUND")


class Environment:
    """Entering it gives a running guest, and holds off idle reaping until the block ends."""

    def __init__(
        self,
        identifier: str,
        record: Record,
        volumes: Volumes,
        state: StateDirectory,
        backend: Backend,
    ) -> None:
        self.id = identifier
        self.record = record
        self.guest: Guest | None = None
        # Tells this environment from others that had or will have its id.
        self.life = os.urandom(8).hex()
        # Names the guest that was started last, and counts those started in place of one that had died.
        self.runtime_id = ""
        self.restarts = 0
        self.tunnel = Tunnel()
        self.gone = False
        # Why it is gone, unless someone asked for that.
        self.why_gone: str | None = None
        self._home = state.environments / identifier
        self._volumes = volumes
        self._state = state
        self._backend = backend
        self._lock = asyncio.Lock()
        self._stopped: Guest | None = None
        self._erasing: asyncio.Task[None] | None = None
        self._calls = 0
        self._last_used = time.monotonic()

    async def __aenter__(self) -> Guest:
        guest = self.guest
        self._calls += 1
        if guest and guest.alive and not self.record.paused and not self._lock.locked():
            return guest
        try:
            return await self.resume()
        except BaseException:
            self._calls -= 1
            raise

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._calls -= 1
        self._last_used = time.monotonic()
        if self.gone and isinstance(error, GuestFailed):
            raise not_found(self.id, self.why_gone)

    async def observe(self) -> Guest:
        """Return the guest for a health check or a subscription, which must not end a pause."""
        return self._live_guest or await self._run_unless_paused()

    async def settled(self) -> None:
        """Wait for the change under way."""
        async with self._lock:
            pass

    @property
    def status(self) -> str:
        return "paused" if self.record.paused else "running"

    @property
    def changing(self) -> bool:
        return self._lock.locked()

    @property
    def died(self) -> bool:
        """Whether its guest has ended unasked, so that the next call starts another."""
        return self.guest is not None and not self.guest.alive and self.guest is not self._stopped

    @property
    def _live_guest(self) -> Guest | None:
        return self.guest if self.guest and self.guest.alive else None

    def idle_too_long(self) -> bool:
        limit = self.record.spec.idle_seconds
        # A pause is a wish to keep the environment, so a paused one is never reaped.
        if not limit or self.record.paused:
            return False
        if self._calls or (self.guest and self.guest.busy):
            self._last_used = time.monotonic()
        return time.monotonic() - self._last_used > limit

    def restore_point_expired(self) -> bool:
        point = self.record.restore_point
        # In a cluster the restore point is all there is of a paused environment.
        return bool(point and point.expires_at and point.expires_at < time.time() and not self.record.paused)

    def recover(self) -> None:
        """Finish or drop what a crash interrupted."""
        if (self._home / _INCOMING).exists():
            self._finish_reload()
        point = self.record.restore_point
        if point and not (self._home / point.directory).exists():
            if self.record.paused:
                self.record = _resumed(self.record)
            point = self.record.restore_point
        if point and not (self._home / point.directory).exists():
            self.record = replace(self.record, restore_point=None)
        for name in filter(_LEFTOVER.fullmatch, os.listdir(self._home)):
            if not (point and name == point.directory):
                self._state.withdraw(self._home / name)

    async def build(self, saved: Path | None, trace_id: str | None) -> None:
        """Make the environment. It is marked as debris until its record, which comes last, is there."""
        self._state.require_vacant(self._home, "sandbox")
        self._home.mkdir()
        try:
            (self._home / DEBRIS).touch()
            await self._backend.furnish(self._home, saved)
            guest = await self._run(trace_id)
            if (reply := await guest.call("lifecycle.enter")).status != 200:
                raise ApiError(reply.status, msgspec.json.decode(reply.body)["error"])
            await self._commit(self.record)
            (self._home / DEBRIS).unlink()
        except Exception:
            await self._stop()
            await self._state.remove(self._home, self._backend.discard)
            raise
        self._last_used = time.monotonic()

    @uninterrupted
    async def resume(self, idle_seconds: int | None = None) -> Guest:
        async with self._change():
            if idle_seconds is not None:
                await self._commit(
                    replace(self.record, spec=replace(self.record.spec, idle_seconds=idle_seconds))
                )
            async with self._waking():
                return await self._run()

    async def amend(
        self, change: Callable[[Spec], Spec], relaunch: Callable[[Spec], bool] | None = None
    ) -> None:
        """Store a changed specification. If `relaunch` is true of the old one, its processes end."""
        async with self._change():
            old = self.record.spec
            await self._commit(replace(self.record, spec=change(old)))
            if relaunch and relaunch(old) and self._live_guest:
                await self._stop()
                if not self.record.paused:
                    await self._run()

    async def pause(self, retention_seconds: int | None, copy_seconds: int) -> RestorePoint:
        async with self._change():
            old = self.record.restore_point
            if old and self.record.paused:
                directory, size = old.directory, old.size
            else:
                directory = f"restore-{os.urandom(4).hex()}"
                await self._erased()
                async with self._state.draft() as draft:
                    size = await self._save(draft, copy_seconds, pause=True)
                    draft.rename(self._home / directory)
            point = RestorePoint(directory, size, retention_seconds and int(time.time()) + retention_seconds)
            try:
                await self._commit(replace(self.record, paused=True, restore_point=point))
            except OSError:
                if not self.record.paused:
                    await self._thaw()
                    await self._state.remove(self._home / directory)
                raise
            self._stopped = self.guest if self.died else self._stopped  # A cluster's pause ends the guest.
            if old and old.directory != directory:
                replaced = self._state.withdraw(self._home / old.directory)
                await self._backend.discard(replaced)
                self._erase_behind(replaced)
            return point

    async def reload(self) -> None:
        """Go back to the files of the last pause, with no processes."""
        async with self._change():
            point = self.record.restore_point
            if point is None or self.restore_point_expired():
                raise ApiError(409, f"sandbox {self.id} has no restore point to reload; a pause makes one")
            await self._erased()
            async with self._state.draft() as draft:
                await self._backend.furnish(draft, self._home / point.directory)
                await self._stop()
                await self._backend.discard(self._home)
                draft.rename(self._home / _INCOMING)
            self._erase_behind(self._finish_reload())
            await self._run()

    async def snapshot(self, snapshots: Snapshots, name: str | None, seconds: int) -> Snapshot:
        async with self._change():
            snapshot = None
            try:
                async with self._waking():
                    snapshot = await snapshots.add(
                        name, self.id, self.record.spec, lambda draft: self._save(draft, seconds, pause=False)
                    )
                    if self.record.paused:  # Only now, since a failure changes nothing.
                        await self._run()
            except Exception as error:
                if snapshot is None:
                    raise
                # The snapshot stands, and the next call meets this again.
                log.error("%s stays paused after its snapshot: %r", self.id, error)
            return snapshot

    async def expire_restore_point(self) -> None:
        async with self._lock:
            if not self.gone and self.restore_point_expired() and (point := self.record.restore_point):
                # Nothing is written, so that a full disk gets its space back. `recover` does the same.
                self.record = replace(self.record, restore_point=None)
                await self._state.remove(self._home / point.directory, self._backend.discard)

    async def destroy(self, why: str | None = None) -> None:
        async with self._change():
            withdrawn = self._state.withdraw(self._home)
            self.gone, self.why_gone = True, why
            self.tunnel.close()
            await self._stop()
            await self._backend.discard(withdrawn)
            if point := self.record.restore_point:
                await self._backend.discard(withdrawn / point.directory)
            await asyncio.gather(self._state.erase(withdrawn), self._erased())

    @contextlib.asynccontextmanager
    async def _change(self) -> AsyncIterator[None]:
        async with self._lock:
            if self.gone:
                raise not_found(self.id, self.why_gone)
            try:
                with self._state.unnamed():
                    yield
            finally:
                self._last_used = time.monotonic()

    @contextlib.asynccontextmanager
    async def _waking(self) -> AsyncIterator[None]:
        """If the block fails and leaves the environment paused, it holds no more than it did before."""
        way_back = self._backend.way_back(self._home) if self.record.paused else None
        try:
            yield
        except Exception:
            if way_back and self.record.paused:
                await self._stop()
                await way_back()
            raise

    @uninterrupted
    async def _run_unless_paused(self) -> Guest:
        async with self._change():
            if self.record.paused:
                raise ApiError(409, f"sandbox {self.id} is paused", "ENVIRONMENT_PAUSED")
            return await self._run()

    async def _run(self, trace_id: str | None = None) -> Guest:
        if not (guest := self._live_guest):
            if self.guest:
                # Waits until its last process has left the files, which the launch then repairs.
                await self.guest.stop()
            spec = self.record.spec
            volumes = {path: self._volumes.directory(name) for path, name in spec.volumes.items()}
            died = self.died
            guest = self.guest = await self._backend.launch(self.id, spec, self._home, volumes, trace_id)
            self.runtime_id = f"{self.id}-{os.urandom(4).hex()}"
            self.restarts += died
            if spec.tunnel:
                await self.tunnel.open(guest, spec.tunnel, new=(self._home / DEBRIS).exists())
            if spec.workload:  # After the tunnel, which it may call at once.
                seconds = min(spec.ready_seconds or limits.DEFAULT_READY_SECONDS, spec.create_seconds)
                options = msgspec.to_builtins(spec.workload) | {"ready_seconds": seconds}
                await guest.call("workload.start", options)
        if self.record.paused and (point := self.record.restore_point):
            (self._home / point.directory).rename(self._home / f"{point.directory}{_RESUMED}")
            self.record = _resumed(self.record)
            await self._thaw()
        return guest

    async def _thaw(self) -> None:
        if guest := self._live_guest:
            await guest.thaw()

    async def _stop(self) -> None:
        self._stopped = self.guest
        if self.guest:
            await self.guest.stop()

    async def _save(self, into: Path, seconds: int, pause: bool) -> int:
        # A paused guest is frozen already, and must not be thawed after the copy.
        guest = None if self.record.paused else self._live_guest
        return max(1, await self._backend.save(guest, self._home, into, seconds, pause))

    async def _commit(self, record: Record) -> None:
        record = replace(record, revision=self.record.revision + 1)
        await self._state.write_record(self._home, record)
        self.record = record

    def _erase_behind(self, withdrawn: Path) -> None:
        """The answer need not wait for replaced files to go. The next copy does, so they cannot pile up."""
        self._erasing = spawn(self._state.erase(withdrawn))

    async def _erased(self) -> None:
        if self._erasing:
            await self._erasing

    def _finish_reload(self) -> Path:
        """Put incoming files in place, and withdraw the old ones.

        Each step is one rename, so this can be run again after a crash.
        """
        incoming, files = self._home / _INCOMING, self._home / FILES
        if (incoming / FILES).exists():
            if files.exists():
                files.rename(incoming / "old")
            (incoming / FILES).rename(files)
        return self._state.withdraw(incoming)


def _resumed(record: Record) -> Record:
    point = record.restore_point
    if point:
        point = replace(point, directory=f"{point.directory}{_RESUMED}")
    return replace(record, paused=False, restore_point=point, revision=record.revision + 1)
