"""All environments of a shim: made, found, deleted and reaped."""

import asyncio
import contextlib
import hashlib
import logging
import os
import re
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple

from adx_shim import limits
from adx_shim.engine.backends import Backend
from adx_shim.environments import tasks
from adx_shim.environments.environment import Environment, Record, not_found
from adx_shim.environments.paging import page
from adx_shim.environments.snapshots import Snapshots
from adx_shim.environments.state import StateDirectory
from adx_shim.environments.volumes import Volumes
from adx_shim.errors import ApiError
from adx_shim.network import addresses
from adx_shim.spec import Spec, inherit

log = logging.getLogger(__name__)

# With a port after them, these ids would spell a path of the API.
RESERVED = ("direct", "tunnel")
_ID = re.compile("[A-Za-z0-9-]+")


def identifier_for(name: str | None, has_ports: bool = False) -> str:
    """Turn a name into an id of letters, digits and hyphens, which the official client leaves alone."""
    if not name:
        return f"sbx-{os.urandom(8).hex()}"
    plain = re.sub("[^A-Za-z0-9-]", "-", name)
    if plain == name and len(name) <= limits.MAX_ID_LENGTH and not (has_ports and name in RESERVED):
        return name
    # The digest keeps "a.b" and "a_b" apart.
    suffix = f"-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return plain[: limits.MAX_ID_LENGTH - len(suffix)] + suffix


class _Deleted(NamedTuple):
    life: str
    why: str | None


class Environments:
    """Guests of the environments found at start are launched on first use."""

    def __init__(self, state: StateDirectory, backend: Backend) -> None:
        self.state = state
        self.backend = backend
        self.snapshots = Snapshots(state, backend)
        self.volumes = Volumes(state, self._users_of, self._damaged)
        self._all: dict[str, Environment] = {}
        self._being_made: dict[str, Spec] = {}
        self._deleted = OrderedDict[str, _Deleted]()
        self._sweeper: asyncio.Task[None] | None = None
        for home, record in state.records(state.environments, Record):
            if not _ID.fullmatch(home.name):  # Such as someone's backup, which idleness must not delete.
                state.leave_alone(home, "its name is no id")
                continue
            environment = Environment(home.name, record, self.volumes, state, backend)
            try:
                environment.recover()
                self._all[home.name] = environment
            except OSError as error:
                state.leave_alone(home, f"it cannot be put in order: {error}")

    async def open(self) -> None:
        self._sweeper = asyncio.create_task(self._sweep())
        for debris in self.state.scratch.iterdir():
            tasks.spawn(self.state.erase(debris))

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        await tasks.settle(limits.DRAIN_SECONDS)
        guests = [environment.guest for environment in self._all.values() if environment.guest]
        await asyncio.gather(*map(self.backend.leave, guests), return_exceptions=True)

    def use(self, identifier: str) -> Environment:
        """Find an environment. `async with environments.use(identifier) as guest` runs work in it."""
        environment = self._all.get(identifier)
        if environment is None or environment.gone:
            raise not_found(identifier, self._why_missing(identifier))
        return environment

    def life(self, identifier: str) -> str | None:
        """What request ids belong to: the environment that has this id, or else the last that had it."""
        found = self._all.get(identifier) or self._deleted.get(identifier)
        return found.life if found else None

    def page(self, token: str, size: int) -> tuple[list[Environment], str]:
        return page(self._existing(), token, size)

    async def create(
        self, spec: Spec, snapshot_id: str | None = None, trace_id: str | None = None
    ) -> Environment:
        """Make an environment. A snapshot gives it its files, variables and engine options."""
        if snapshot_id:
            spec = inherit(self.snapshots.get(snapshot_id).spec, spec)
        identifier = identifier_for(spec.name, bool(spec.ports))
        if (namesake := self._all.get(identifier)) and namesake.gone:
            await namesake.settled()
        if identifier in self._all or identifier in self._being_made:
            raise ApiError(409, f"the name {spec.name} is taken by sandbox {identifier}")
        if len(self._all) + len(self._being_made) >= limits.MAX_ENVIRONMENTS:
            raise ApiError(
                429, f"there are {limits.MAX_ENVIRONMENTS} environments already; delete some first"
            )
        if spec.tunnel and addresses.shares_loopback(spec, self.backend.network):
            others = [found.record.spec for found in self._all.values()]
            spec = addresses.with_own_port(spec, [*others, *self._being_made.values()])
        environment = Environment(identifier, Record(spec), self.volumes, self.state, self.backend)
        self._being_made[identifier] = spec
        try:
            async with (
                self.snapshots.reading(snapshot_id) if snapshot_id else contextlib.nullcontext() as saved
            ):
                with self.state.unnamed():
                    await environment.build(saved, trace_id)
                self._all[identifier] = environment
        finally:
            del self._being_made[identifier]
        return environment

    async def delete(self, identifier: str, why: str | None = None) -> None:
        environment = self.use(identifier)
        try:
            await environment.destroy(why)
        finally:
            if environment.gone and self._all.get(environment.id) is environment:
                del self._all[identifier]
                self._deleted[identifier] = _Deleted(environment.life, environment.why_gone)
                self._deleted.move_to_end(identifier)
                if len(self._deleted) > limits.MAX_REPLAY_ANSWERS:
                    self._deleted.popitem(last=False)

    def _why_missing(self, identifier: str) -> str | None:
        if identifier in self._all:
            return self._all[identifier].why_gone
        if identifier in self._deleted:
            return self._deleted[identifier].why
        if identifier in self._being_made or not _ID.fullmatch(identifier):
            return None
        return self.state.damage(self.state.environments / identifier)

    def _damaged(self) -> list[Path]:
        """Looked up each time, so that moving one away takes effect at once."""
        known = self._all.keys() | self._being_made.keys()
        return [home for home in self.state.homes(self.state.environments) if home.name not in known]

    def _existing(self) -> dict[str, Environment]:
        return {key: found for key, found in self._all.items() if not found.gone}

    def _users_of(self, volume: str) -> list[str]:
        specs = {key: found.record.spec for key, found in self._existing().items()} | self._being_made
        return sorted(key for key, spec in specs.items() if volume in spec.volumes.values())

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(limits.SWEEP_SECONDS)
            for environment in self._all.values():
                if not environment.changing and (
                    environment.idle_too_long() or environment.restore_point_expired()
                ):
                    tasks.spawn(self._tidy(environment))

    async def _tidy(self, environment: Environment) -> None:
        spec = environment.record.spec
        try:
            # Asked again, since a call may have arrived after the sweep.
            if environment.changing or not environment.idle_too_long():
                await environment.expire_restore_point()
                return
            log.info("%s was idle for %d s: %s", environment.id, spec.idle_seconds, spec.idle_action)
            if spec.idle_action == "pause":
                await environment.pause(spec.retention_seconds, spec.copy_seconds)
            else:
                why = f"it was deleted for being idle for {spec.idle_seconds} s, its idleTimeoutSeconds"
                await self.delete(environment.id, why)
        except Exception as error:  # Nobody waits for this, and a later sweep tries again.
            log.error("%s could not be tidied: %s", environment.id, error)
