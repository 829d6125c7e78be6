"""Reusable copies of environments."""

import asyncio
import contextlib
import hashlib
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import msgspec

from adx_shim import limits
from adx_shim.engine.backends import Backend
from adx_shim.environments.paging import page
from adx_shim.environments.state import StateDirectory
from adx_shim.errors import ApiError
from adx_shim.spec import Spec


class Snapshot(msgspec.Struct, frozen=True):
    id: str
    name: str | None
    source: str
    spec: Spec
    size: int
    created_at: int
    # The digest of the token that protects it from deletion.
    protection: str | None = None


class Snapshots:
    def __init__(self, state: StateDirectory, backend: Backend) -> None:
        self._state = state
        self._backend = backend
        self._all: dict[str, Snapshot] = {}
        for home, snapshot in state.records(state.snapshots, Snapshot):
            if home.name == snapshot.id:
                self._all[snapshot.id] = snapshot
            else:
                state.leave_alone(home, "its record is that of another snapshot")
        self._protecting = asyncio.Lock()
        self._readers = Counter[str]()

    def __contains__(self, identifier: str) -> bool:
        return identifier in self._all

    def get(self, identifier: str) -> Snapshot:
        if identifier not in self._all:
            raise ApiError(404, f"snapshot {identifier} not found")
        return self._all[identifier]

    def page(
        self, token: str, size: int, name: str | None, source: str | None = None
    ) -> tuple[list[Snapshot], str]:
        """List snapshots, oldest first."""
        chosen = {
            key: snapshot
            for key, snapshot in self._all.items()
            if (not name or snapshot.name == name) and (not source or snapshot.source == source)
        }
        return page(chosen, token, size)

    async def add(
        self, name: str | None, source: str, spec: Spec, save: Callable[[Path], Awaitable[int]]
    ) -> Snapshot:
        """Publish what `save` puts into the directory that it is given."""
        self._require_room()
        async with self._state.draft() as draft:
            size = await save(draft)
            # The time leads, so that ids sort by age.
            identifier = f"snap-{time.time_ns() // 1000:014x}{os.urandom(4).hex()}"
            snapshot = Snapshot(identifier, name or None, source, spec, size, int(time.time()))
            try:
                await self._state.write_record(draft, snapshot)
                self._require_room()  # Others may have been added during the copy.
                draft.rename(self._state.snapshots / identifier)
            except Exception:
                await self._backend.discard(draft)
                raise
        self._all[identifier] = snapshot
        return snapshot

    @contextlib.asynccontextmanager
    async def reading(self, identifier: str) -> AsyncIterator[Path]:
        """Keep a snapshot's files in place for the block, even if it is deleted meanwhile."""
        self.get(identifier)
        self._readers[identifier] += 1
        try:
            yield self._state.snapshots / identifier
        finally:
            self._readers[identifier] -= 1
            if not self._readers[identifier]:
                del self._readers[identifier]
                if identifier not in self._all:
                    await self._remove(identifier)

    async def protect(self, identifier: str, token: str) -> Snapshot:
        """From now on, only a delete that brings `token` removes it."""
        async with self._protecting:
            snapshot = self.get(identifier)
            if snapshot.protection is None:
                snapshot = msgspec.structs.replace(snapshot, protection=_digest(token))
                await self._state.write_record(self._state.snapshots / identifier, snapshot)
                self._all[identifier] = snapshot
            _require_protection(snapshot, token)
            return snapshot

    async def delete(self, identifier: str, token: str | None = None) -> Snapshot:
        async with self._protecting:
            snapshot = self.get(identifier)
            _require_protection(snapshot, token)
            self._state.condemn(self._state.snapshots / identifier)
            del self._all[identifier]
        if identifier not in self._readers:
            await self._remove(identifier)
        return snapshot

    def _require_room(self) -> None:
        if len(self._all) >= limits.MAX_SNAPSHOTS:
            raise ApiError(429, f"there are {limits.MAX_SNAPSHOTS} snapshots already; delete some first")

    async def _remove(self, identifier: str) -> None:
        await self._state.remove(self._state.snapshots / identifier, self._backend.discard)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _require_protection(snapshot: Snapshot, token: str | None) -> None:
    """Refuse unless `token` is exactly what protects the snapshot, None being no protection."""
    if snapshot.protection == (token and _digest(token)):
        return
    if token is None:
        fault = "is protected; retire it with its token, by a DELETE of its snapshot-protections entry"
    elif snapshot.protection is None:
        fault = "is not protected; delete it like any other"
    else:
        fault = "is protected by another token"
    raise ApiError(409, f"snapshot {snapshot.id} {fault}")
