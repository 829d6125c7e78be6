"""Snapshots that are made to order: a seed environment is created, copied and deleted again."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from adx_shim import limits
from adx_shim.environments import tasks
from adx_shim.environments.registry import Environments
from adx_shim.errors import ApiError
from adx_shim.spec import Spec

# Long enough that a plain seed is ready by the first answer, and that a caller who polls does not spin.
_PATIENCE_SECONDS = 2.0


class Preparation(msgspec.Struct, frozen=True):
    # Of the request, which a replay must repeat.
    digest: str
    seed: str
    # The seed's own volume, if it mounts one.
    volume: str | None
    unapplied: list[str] = []
    snapshot_id: str | None = None
    failure: str | None = None

    @property
    def finished(self) -> bool:
        return bool(self.snapshot_id or self.failure)


class Order(NamedTuple):
    digest: str
    volume: str | None
    volume_mode: int
    # Gives the seed's specification and the fields that were ignored. It may have to pull an image.
    admit: Callable[[], Awaitable[tuple[Spec, list[str]]]]


class Preparations:
    """One that a restart cut off is cleared away at once, and begins again when it is replayed.

    `explain` words a failure for the caller.
    """

    def __init__(self, environments: Environments, explain: Callable[[Exception], str]) -> None:
        self._environments = environments
        self._explain = explain
        self._state = state = environments.state
        self._all = {home.name: found for home, found in state.records(state.preparations, Preparation)}
        self._registering = asyncio.Lock()
        self._work: dict[str, asyncio.Task[None]] = {}
        for identifier, found in self._all.items():
            if not found.finished:
                self._begin(identifier, self._clear(found))

    async def ensure(self, identifier: str, order: Order) -> Preparation:
        """Begin the preparation unless that was done before, and say how it stands after a short wait."""
        async with self._registering:
            if identifier not in self._all:
                await self._register(identifier, order)
        found = self._all[identifier]
        if found.digest != order.digest:
            raise ApiError(409, f"preparation {identifier} was asked for with another input; use a new UUID")
        if not found.finished:
            work = self._work.get(identifier) or self._begin(identifier, self._prepare(identifier, order))
            if (await asyncio.wait([work], timeout=_PATIENCE_SECONDS))[0]:
                work.result()
        return self._current(self._all[identifier])

    def _begin(self, identifier: str, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = self._work[identifier] = tasks.spawn(work)
        task.add_done_callback(lambda _: self._work.pop(identifier))
        return task

    def _current(self, found: Preparation) -> Preparation:
        if found.snapshot_id and found.snapshot_id not in self._environments.snapshots:
            return replace(found, snapshot_id=None, failure=f"its snapshot {found.snapshot_id} was deleted")
        return found

    async def _register(self, identifier: str, order: Order) -> None:
        home = self._state.preparations / identifier
        self._state.require_vacant(home, "preparation")
        if order.volume and order.volume in self._environments.volumes:
            raise ApiError(409, f"volume {order.volume} exists already, and a seed needs one of its own")
        if len(self._all) >= limits.MAX_SNAPSHOTS:
            await self._forget_one()
        preparation = Preparation(order.digest, f"seed-{os.urandom(8).hex()}", order.volume)
        async with self._state.draft() as draft:
            await self._state.write_record(draft, preparation)
            self._state.preparations.mkdir(exist_ok=True)
            draft.rename(home)
        self._all[identifier] = preparation

    async def _forget_one(self) -> None:
        spent = next((key for key, found in self._all.items() if self._current(found).failure), None)
        if spent is None:
            raise ApiError(
                429, f"there are {limits.MAX_SNAPSHOTS} preparations already; delete some of their snapshots"
            )
        del self._all[spent]
        await self._state.remove(self._state.preparations / spent)

    async def _prepare(self, identifier: str, order: Order) -> None:
        preparation = self._all[identifier]
        try:
            with self._state.unnamed():
                spec, unapplied = await order.admit()
            snapshot_id = await self._capture(preparation.seed, spec, order)
            preparation = replace(preparation, snapshot_id=snapshot_id, unapplied=unapplied)
        except Exception as error:
            preparation = replace(preparation, failure=self._explain(error))
        # Before the outcome is stored, since only what is unfinished is cleared after a crash.
        await self._clear(preparation)
        await self._state.write_record(self._state.preparations / identifier, preparation)
        self._all[identifier] = preparation

    async def _capture(self, seed_id: str, spec: Spec, order: Order) -> str:
        snapshots = self._environments.snapshots
        if taken := snapshots.page("", 1, None, seed_id)[0]:  # Just before a crash.
            return taken[0].id
        if order.volume:
            await self._environments.volumes.create(order.volume, order.volume_mode)
        seed = await self._environments.create(replace(spec, name=seed_id, idle_seconds=0))
        return (await seed.snapshot(snapshots, spec.name, spec.copy_seconds)).id

    async def _clear(self, preparation: Preparation) -> None:
        with contextlib.suppress(ApiError):
            await self._environments.delete(preparation.seed)
        if preparation.volume:
            with contextlib.suppress(ApiError):
                await self._environments.volumes.delete(preparation.volume)
