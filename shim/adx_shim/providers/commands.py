"""What each declared command does. Its input has passed the manifest's schema."""

from typing import Any

from adx_shim import limits
from adx_shim.environments.registry import Environments
from adx_shim.environments.snapshots import Snapshot
from adx_shim.environments.volumes import Volume
from adx_shim.spec import Spec

Result = dict[str, Any]


class Commands:
    def __init__(self, environments: Environments) -> None:
        self._environments = environments
        self._snapshots = environments.snapshots
        self._volumes = environments.volumes

    async def sandbox_pause(self, sandbox_id: str, request_timeout: int | None = None) -> Result:
        environment = self._environments.use(sandbox_id)
        spec = environment.record.spec
        await environment.pause(spec.retention_seconds, request_timeout or spec.copy_seconds)
        return {"sandbox_id": sandbox_id, "state": "paused"}

    async def sandbox_resume(self, sandbox_id: str, timeout: int | None = None) -> Result:
        await self._environments.use(sandbox_id).resume(idle_seconds=timeout)
        return {"sandbox_id": sandbox_id, "state": "running"}

    async def snapshot_create(
        self, sandbox_id: str, name: str | None = None, request_timeout: int = limits.DEFAULT_COPY_SECONDS
    ) -> Result:
        source = self._environments.use(sandbox_id)
        return _snapshot_view(await source.snapshot(self._snapshots, name, request_timeout))

    async def snapshot_list(
        self,
        sandbox_id: str | None = None,
        name: str | None = None,
        limit: int = limits.DEFAULT_PAGE_SIZE,
        next_token: str = "",
    ) -> Result:
        found, token = self._snapshots.page(next_token, limit, name, sandbox_id)
        return {"snapshots": [_snapshot_view(snapshot) for snapshot in found], "next_token": token}

    async def snapshot_restore(
        self, snapshot_id: str, timeout: int = 0, metadata: dict[str, str] | None = None
    ) -> Result:
        made = await self._environments.create(Spec(idle_seconds=timeout, labels=metadata or {}), snapshot_id)
        return {"sandbox_id": made.id, "state": "running"}

    async def snapshot_delete(self, snapshot_id: str) -> Result:
        await self._snapshots.delete(snapshot_id)
        return {"snapshot_id": snapshot_id, "deleted": True}

    async def volumes_create(self, name: str) -> Result:
        return self._volume_view(await self._volumes.create(name))

    async def volumes_list(self) -> Result:
        return {"volumes": [self._volume_view(volume) for volume in self._volumes.all()]}

    async def volumes_delete(self, name: str) -> Result:
        await self._volumes.delete(name)
        return {"name": name, "deleted": True}

    def _volume_view(self, volume: Volume) -> Result:
        return {
            "name": volume.name,
            "created_at": volume.created_at,
            "mounted_by": self._volumes.users(volume.name),
        }


def _snapshot_view(snapshot: Snapshot) -> Result:
    return {
        "snapshot_id": snapshot.id,
        "name": snapshot.name,
        "sandbox_id": snapshot.source,
        "size": snapshot.size,
        "created_at": snapshot.created_at,
    }
