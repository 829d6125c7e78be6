"""Environments on a yr cluster."""

import asyncio
import contextlib
import logging
import posixpath
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from pathlib import Path

import msgspec
import yr
from msgspec.structs import replace

from adx_shim import disk, limits
from adx_shim.engine import driver, options
from adx_shim.engine.backends import FILES, Node, Reach
from adx_shim.engine.channel import Guest, GuestFailed, Launch
from adx_shim.engine.cluster_actor import ClusterActor
from adx_shim.engine.cluster_link import ClusterLink, FirstActorLink
from adx_shim.engine.holdings import Holdings
from adx_shim.engine.isolation import DEFAULT_CWD, variables
from adx_shim.errors import ApiError
from adx_shim.spec import Spec

log = logging.getLogger(__name__)

_LINKS = {1: FirstActorLink, 2: ClusterLink}
# Two exchanges, a repeat of each, and room for repeats that were themselves cut off and for `end`.
_CONCURRENCY = 8
# The shim expires checkpoints itself. yr reads -1, which its SDK calls "for ever", as seven days.
_CHECKPOINT_SECONDS = 2**31 - 1


class Pointer(msgspec.Struct, frozen=True):
    """Where a cluster keeps an environment: in an instance, else in a checkpoint, else nowhere yet."""

    # A name and its namespace. A restored instance has an id in place of the name, and no namespace.
    instance: tuple[str, str] | None = None
    checkpoint: str | None = None
    # A paused home only borrows the checkpoint of its restore point.
    owns_checkpoint: bool = False
    # Which class the instance runs, and the default working directory in it.
    actor: int = 1
    directory: str = "/tmp/workspace"
    # That directory may be on the node itself, and would then outlast the instance.
    owns_directory: bool = False

    @property
    def instance_id(self) -> str | None:
        return "-".join(filter(None, reversed(self.instance))) if self.instance else None

    @staticmethod
    def read(directory: Path) -> "Pointer":
        return msgspec.json.decode((directory / FILES).read_bytes(), type=Pointer)

    async def write(self, directory: Path) -> None:
        await disk.in_thread(disk.write_atomically, directory / FILES, msgspec.json.encode(self))


class Cluster:
    """An environment is a detached yr instance, and a saved copy is a yr checkpoint.

    Only `discard`, `way_back`, and a pause with no work to keep, end an instance. With `sandboxed`, none is
    accepted outside a sandbox.
    """

    limit_mechanism = "cluster"
    runs_probes = False

    def __init__(self, holdings: Path, sandboxed: bool) -> None:
        self.network: Reach = "sandbox" if sandboxed else "unconfined"
        self._sandboxed = sandboxed
        self._instances = Holdings(holdings / "instances", _terminate)
        self._checkpoints = Holdings(holdings / "checkpoints", yr.delete_checkpoint)

    def release_orphans(self, collections: Iterable[Path]) -> None:
        """Free what a crash left on the cluster: whatever no pointer below `collections` leads to."""
        try:
            # An environment may itself have that name, so the search starts inside the homes.
            found = [file for top in collections for file in top.glob(f"*/**/{FILES}")]
            pointers = [Pointer.read(file.parent) for file in found]
        except (OSError, msgspec.DecodeError) as error:
            log.error("nothing is freed on the cluster, because a file named %s is damaged: %s", FILES, error)
            return
        self._instances.release_all_but({pointer.instance_id for pointer in pointers})
        self._checkpoints.release_all_but({pointer.checkpoint for pointer in pointers})

    def why_not(self, topic: str, spec: Spec, restoring: bool) -> str | None:
        return options.why_not(topic, spec, restoring)

    async def prepare(self, spec: Spec) -> Spec:
        if spec.idle_action == "pause" and (executor := options.executor(spec)) != options.SANDBOXD:
            raise ApiError(501, f"idleAction pause needs checkpoints, which yr's {executor} executor lacks")
        return spec

    async def furnish(self, home: Path, saved: Path | None) -> None:
        # Restored at once, so that a reload that fails has not yet given up the instance that it replaces.
        await (self._restore(Pointer.read(saved), home) if saved else Pointer().write(home))

    async def launch(
        self, identifier: str, spec: Spec, home: Path, volumes: Mapping[str, Path], trace_id: str | None
    ) -> Guest:
        if volumes:
            raise ApiError(501, "volumes are directories of this machine, which a cluster cannot mount")
        # Never a fresh instance for one that is lost: that would pass an empty environment off as this one.
        pointer = await self._running(home) or await self._create(identifier, spec, home, trace_id)
        cwd = posixpath.join(pointer.directory, spec.cwd) if spec.cwd else pointer.directory
        launch = Launch((), None, cwd, variables(spec, pointer.directory), None)
        with _asking("reach the instance"):
            return await Guest.start(launch, _LINKS[pointer.actor](pointer.instance_id or ""))

    async def save(self, guest: Guest | None, home: Path, into: Path, seconds: int, pause: bool) -> int:
        if not ((pointer := await self._running(home)) and (instance := pointer.instance_id)):
            raise ApiError(409, "the environment has no instance to save")
        stays_frozen = False
        try:
            if guest:  # Or a write could be answered after the checkpoint, and lost with the instance.
                async with asyncio.timeout(seconds):
                    await guest.freeze()
            saved = await self._checkpoint(pointer, instance, into)
            if pause and not (guest and await _holds_work(guest)):
                await saved.write(home)
                if guest:
                    await guest.stop()
                await self._instances.release(instance)
            stays_frozen = pause
        except Exception:
            await self.discard(into)
            raise
        finally:
            if guest and guest.alive and not stays_frozen:
                await guest.thaw()
        return 1  # The SDK does not tell a checkpoint's size.

    def way_back(self, home: Path) -> Callable[[], Awaitable[None]] | None:
        before = Pointer.read(home)

        async def release_restored() -> None:
            if instance := Pointer.read(home).instance_id:
                await before.write(home)
                await self._instances.release(instance)

        return None if before.instance else release_restored

    async def discard(self, directory: Path) -> None:
        try:
            pointer = Pointer.read(directory)
        except (OSError, msgspec.DecodeError):  # The next start frees whatever it led to.
            return
        if pointer.checkpoint and pointer.owns_checkpoint:
            await self._checkpoints.release(pointer.checkpoint)
        elif instance := pointer.instance_id:
            if pointer.owns_directory:
                proxy = driver.proxy_for(ClusterActor, instance)
                with contextlib.suppress(driver.ClusterError, TimeoutError):
                    async with asyncio.timeout(limits.CLUSTER_ANSWER_SECONDS):
                        await driver.persist(lambda: driver.invoke(proxy.erase, pointer.directory))
            await self._instances.release(instance)

    async def leave(self, guest: Guest) -> None:
        await guest.stop()

    async def nodes(self, state: Path) -> list[Node]:
        none = {"CPU": 0.0, "Memory": 0.0, "Disk": 0.0}
        with _asking("list its nodes"):
            nodes = await driver.persist(lambda: driver.ask(yr.resources))
        return [
            Node(node["id"], node["status"], none | node["capacity"], none | node["allocatable"])
            for node in nodes
        ]

    async def _running(self, home: Path) -> Pointer | None:
        """The home's pointer, to an instance. None if it has had none yet."""
        pointer = Pointer.read(home)
        if pointer.instance:
            return pointer
        return await self._restore(pointer, home) if pointer.checkpoint else None

    async def _checkpoint(self, pointer: Pointer, instance: str, into: Path) -> Pointer:
        """Give `into` a new checkpoint to own, and return a pointer that borrows it."""
        snapshot = driver.proxy_for(ClusterActor, instance).snapshot
        with _asking("take a checkpoint"):
            checkpoint = await driver.persist(lambda: driver.ask(snapshot, _CHECKPOINT_SECONDS, True))
        saved = replace(pointer, instance=None, checkpoint=checkpoint)
        async with self._checkpoints.adding(checkpoint):
            await replace(saved, owns_checkpoint=True).write(into)
        return saved

    async def _restore(self, saved: Pointer, home: Path) -> Pointer:
        snapstart = ClusterActor.snapstart  # type: ignore[attr-defined]
        with _asking("restore the checkpoint"):
            instance = (await driver.persist(lambda: driver.ask(snapstart, saved.checkpoint))).instance_id
        pointer = replace(saved, instance=(instance, ""), checkpoint=None, owns_checkpoint=False)
        async with self._instances.adding(instance):
            await pointer.write(home)
        return pointer

    async def _create(self, identifier: str, spec: Spec, home: Path, trace_id: str | None) -> Pointer:
        """The pointer comes first, so that the `discard` of a failed create finds whatever was made."""
        name = options.instance_name(identifier)
        asked = options.invoke_options(spec, name, self._sandboxed, trace_id)
        asked.concurrency = _CONCURRENCY
        pointer = Pointer((name, options.NAMESPACE), actor=max(_LINKS))
        self._instances.add(pointer.instance_id or "")
        await pointer.write(home)

        async def attempt() -> bytes:
            # A repeat meets the instance that the first attempt made, if any. A create's error shows in
            # the first call.
            proxy = await driver.ask(ClusterActor.options(asked).invoke)  # type: ignore[attr-defined]
            try:
                return await driver.invoke(proxy.prepare, DEFAULT_CWD)
            finally:
                driver.forget(proxy.instance_id)

        with _asking("create the instance", creating=True):
            async with asyncio.timeout(spec.create_seconds):
                by_sandboxd, writable = await driver.persist(attempt)
        if self._sandboxed and not by_sandboxd and options.executor(spec) == options.SANDBOXD:
            raise ApiError(
                501,
                "this cluster cannot isolate the environment: it started a plain process, which ignores any "
                "image. Give its function a rootfs, create with the runtime docker or supervisor, or start "
                "the shim with --isolation none.",
            )
        if writable and "rootfs" in asked.custom_extensions:
            pointer = replace(pointer, directory=DEFAULT_CWD)
        else:
            pointer = replace(pointer, directory=f"/tmp/adx-{name}", owns_directory=True)
        await pointer.write(home)
        return pointer


async def _holds_work(guest: Guest) -> bool:
    """Whether it has a process or a command's result. A restored instance gets a new guest, without them."""
    processes, commands = [
        msgspec.json.decode((await guest.call(operation)).body)
        for operation in ("lifecycle.count_processes", "commands.listing")
    ]
    return bool(processes != {"count": 0} or commands != {"processes": []})


def _terminate(instance: str) -> None:
    driver.proxy_for(ClusterActor, instance).terminate()


@contextlib.contextmanager
def _asking(purpose: str, creating: bool = False) -> Iterator[None]:
    """Turn yr's failure into the answer that tells a caller what to do about it."""
    try:
        yield
    except TimeoutError:
        raise ApiError(504, f"yr could not {purpose} in time") from None
    except driver.ClusterError as error:
        message = f"yr could not {purpose}: {error}"
        if error.undelivered:
            raise ApiError(503, message) from error
        if error.timed_out:
            raise ApiError(504, message) from error
        if error.exhausted:
            raise ApiError(429, message) from error
        if error.invalid and creating:
            raise ApiError(400, message) from error
        if "is not supported" in message:  # Its code is a general one.
            raise ApiError(501, message) from error
        raise GuestFailed(message) from error
