"""Environments in this process's yr, each a directory on this machine."""

import dataclasses
import logging
import os
import platform
import shutil
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from adx_shim import disk, limits
from adx_shim.engine import mounts, roots
from adx_shim.engine.backends import FILES, CannotApply, Node
from adx_shim.engine.cgroups import Allowance
from adx_shim.engine.channel import Guest, GuestFailed
from adx_shim.engine.copying import Copier
from adx_shim.engine.images import Images, Unpacked
from adx_shim.engine.isolation import Bubblewrap, Materials, Unconfined
from adx_shim.engine.limiter import Limiter
from adx_shim.engine.local_link import LocalLink
from adx_shim.engine.registries import ImageFailed
from adx_shim.spec import Image, Spec, Workload

_NEEDS_BUBBLEWRAP = "it needs bubblewrap; start the shim without --isolation none"
_ONE_USER = "an environment has one user, who owns all its files; leave it out"
_NO_QUOTA = "the shim sets no disk quota; put --state-dir on a filesystem of the size that you allow"
_NOT_SERVED = {
    "rootfs": "one machine takes its root from an image; give image, or a rootfs with imageurl alone",
    "rootfs.readonly": "an environment's root is always writable; mount an image to have read-only files",
    "runtime": "one machine has no runtimes to choose from; leave it out, or use a cluster",
    "extra_config": "only a cluster's runtime reads it; leave it out",
    "namespace": "the shim has the one namespace `default`; put yours into name",
    **dict.fromkeys(("user", "group", "extra_config.user", "process.user"), _ONE_USER),
    **dict.fromkeys(("storageMb", "storage_limit_mb"), _NO_QUOTA),
    "xpu": "environments get no GPU or NPU; leave it out",
    "scheduleAffinities": "one machine has no nodes to choose from; leave it out",
    "dataPlane": "the shim serves loopback without TLS; leave it out, and use --token",
    "pauseOptions.storage": "restore points stay on this machine; ask for local",
    "failover": "an environment that fails keeps its files and goes back to no restore point; use reload",
    "restartPolicy": "an entrypoint that exits is not started again; leave it out",
    "healthcheckProbe": "nothing would act on a failed check; use readinessProbe",
    "lifecycle": "every environment outlives its client; say detached, or leave it out",
}

log = logging.getLogger(__name__)


class Embedded:
    """An environment is its files. Its guest can be started again at any time."""

    def __init__(self, isolation: Unconfined, limiter: Limiter, images: Images) -> None:
        self.limit_mechanism = limiter.mechanism
        self.network = isolation.network
        self.runs_probes = isinstance(isolation, Bubblewrap)
        self._isolation = isolation
        self._limiter = limiter
        self._images = images
        self._copier = Copier(confined=isinstance(isolation, Bubblewrap))

    def why_not(self, topic: str, spec: Spec, restoring: bool) -> str | None:
        match topic:
            case "env":
                return None
            case "cpu" | "cpu_limit" | "memory" | "mem_limit":
                return self._limiter.why_not(topic, spec.resources)
            case "image" | "mounts":
                if not isinstance(self._isolation, Bubblewrap):
                    return _NEEDS_BUBBLEWRAP
                return mounts.why_not(spec, self._isolation) if topic == "mounts" else None
            case "inheritEntrypoint":
                if not isinstance(self._isolation, Bubblewrap):
                    return _NEEDS_BUBBLEWRAP
                can_run = spec.image or (spec.workload and spec.workload.commands)
                return None if can_run else "only an image has an entrypoint; give one, or process.commands"
            case "process" | "readinessProbe":
                return None if spec.workload else "it is for an entrypoint; set inheritEntrypoint"
        return _NOT_SERVED.get(topic, "one machine does not serve it; leave it out")

    async def prepare(self, spec: Spec) -> Spec:
        if spec.image:
            spec = replace(spec, image=await self._pin(spec.image, "image"))
        if spec.workload:
            image = await self._images.unpacked(spec.image) if spec.image else None
            spec = replace(spec, workload=_completed(spec.workload, image))
        pinned = [
            replace(mount, image=await self._pin(mount.image, "mounts")) if mount.image else mount
            for mount in spec.mounts
        ]
        return replace(spec, mounts=tuple(pinned))

    async def furnish(self, home: Path, saved: Path | None) -> None:
        if saved is None:
            await disk.in_thread(self._isolation.furnish, home / FILES)
        else:
            await self._copier.restore(saved, home)

    async def launch(
        self, identifier: str, spec: Spec, home: Path, volumes: Mapping[str, Path], trace_id: str | None
    ) -> Guest:
        allowance = self._limiter.allowance(spec.resources)
        materials = Materials(home / FILES, volumes, await self._unpacked(spec), allowance.memory)
        try:
            return await self._start(identifier, spec, materials, allowance, trace_id)
        except GuestFailed:
            # In an image /etc is writable, and the guest's loader obeys it like any other.
            if not (spec.image in materials.images and roots.displace_preload(materials.root)):
                raise
        log.warning("%s did not start, so its /etc/ld.so.preload was moved aside", identifier)
        return await self._start(identifier, spec, materials, allowance, trace_id)

    async def _start(
        self, identifier: str, spec: Spec, materials: Materials, allowance: Allowance, trace_id: str | None
    ) -> Guest:
        launch = await disk.in_thread(self._isolation.launch, spec, materials)
        confinement = self._limiter.confine(identifier, allowance, self._isolation.counts_apart)
        launch = dataclasses.replace(
            launch,
            wrapper=(*confinement.entry, *launch.wrapper),
            settings={**launch.settings, **confinement.settings},
        )
        try:
            guest = await Guest.start(launch, await LocalLink.create(trace_id))
        except BaseException:
            confinement.release()
            raise
        guest.when_ended(confinement.release)
        return guest

    async def save(self, guest: Guest | None, home: Path, into: Path, seconds: int, pause: bool) -> int:
        return await self._copier.save(guest, home, into, seconds, pause)

    def way_back(self, home: Path) -> None:
        return None

    async def discard(self, directory: Path) -> None:
        pass

    async def leave(self, guest: Guest) -> None:
        await guest.stop()

    async def nodes(self, state: Path) -> list[Node]:
        page, space = os.sysconf("SC_PAGE_SIZE"), shutil.disk_usage(state)
        capacity: dict[str, float] = {
            "CPU": len(os.sched_getaffinity(0)) * 1000,
            "Memory": os.sysconf("SC_PHYS_PAGES") * page // limits.MIB,
            "Disk": space.total // limits.MIB,
        }
        # Nothing is reserved for an environment, so only the disk runs down.
        return [Node(platform.node() or "local", 0, capacity, capacity | {"Disk": space.free // limits.MIB})]

    async def _pin(self, image: Image, topic: str) -> Image:
        try:
            return await self._images.pin(image)
        except ImageFailed as failure:
            raise CannotApply(topic, str(failure)) from None

    async def _unpacked(self, spec: Spec) -> dict[Image, Unpacked]:
        wanted = (spec.image, *(mount.image for mount in spec.mounts))
        try:
            return {image: await self._images.unpacked(image) for image in wanted if image and image.digest}
        except ImageFailed as failure:
            raise GuestFailed(f"the environment's image must be pulled again, but {failure}") from None


def _completed(workload: Workload, image: Unpacked | None) -> Workload:
    """Take from the image what the request left open."""
    command, cwd = (image.config.command, image.config.cwd) if image else ([], "")
    if not (workload.commands or command):
        raise CannotApply("inheritEntrypoint", "the image has no Entrypoint or Cmd; give process.commands")
    return replace(workload, commands=workload.commands or (tuple(command),), cwd=workload.cwd or cwd or "/")
