"""Environments on a yr cluster."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import yr

from adx_shim import disk
from adx_shim.engine import options
from adx_shim.engine.actor import GuestActor
from adx_shim.engine.backends import FILES, Node, Reach
from adx_shim.engine.channel import Guest, GuestFailed, Launch
from adx_shim.engine.isolation import DEFAULT_CWD, variables
from adx_shim.errors import ApiError
from adx_shim.spec import Spec


class _Pointer(msgspec.Struct):
    """Where a cluster keeps an environment: in an instance, else in a checkpoint, else nowhere yet."""

    instance: tuple[str, str] | None = None
    checkpoint: str | None = None
    # A home only borrows the checkpoint of the saved copy that it starts from.
    owns_checkpoint: bool = False

    @staticmethod
    def read(directory: Path) -> "_Pointer":
        return msgspec.json.decode((directory / FILES).read_bytes(), type=_Pointer)

    async def write(self, directory: Path) -> None:
        await disk.in_thread(disk.write_atomically, directory / FILES, msgspec.json.encode(self))


class Cluster:
    """An environment is a detached yr instance, and a saved copy is a yr checkpoint."""

    limit_mechanism = "cluster"
    network: Reach = "unconfined"

    def why_not(self, topic: str, spec: Spec, restoring: bool) -> str | None:
        passed_on = ("image", "rootfs", "runtime", "cpu", "memory", "ports", "mounts", "env")
        if topic not in (*passed_on, "extra_config", "extra_config.user"):
            return "yr has no option for it; leave it out"
        return "a checkpoint is restored as it was; leave it out" if restoring else None

    async def prepare(self, spec: Spec) -> Spec:
        return spec

    async def furnish(self, home: Path, saved: Path | None) -> None:
        await _Pointer(checkpoint=_Pointer.read(saved).checkpoint if saved else None).write(home)

    async def launch(
        self, identifier: str, spec: Spec, home: Path, volumes: Mapping[str, Path], trace_id: str | None
    ) -> Guest:
        if volumes:
            raise ApiError(501, "volumes are directories of this machine, which a cluster cannot mount")
        pointer = _Pointer.read(home)
        if pointer.instance:
            # Never a fresh instance in its place: that would pass an empty environment off as this one.
            return await Guest.attach(await _ask("find the instance", yr.get_instance, *pointer.instance))
        if pointer.checkpoint:
            proxy = await _ask("restore the checkpoint", GuestActor.snapstart, pointer.checkpoint)  # type: ignore[attr-defined]
            guest = await Guest.attach(proxy)
            instance = (await _ask("name the instance", lambda: proxy.real_id), "")
        else:
            mapped = options.invoke_options(spec, identifier, trace_id)
            mapped.custom_extensions["lifecycle"] = "detached"
            cwd = spec.cwd or f"/tmp{DEFAULT_CWD}"
            guest = await Guest.start(Launch((), None, cwd, variables(spec, cwd), None), mapped)
            instance = (mapped.name, mapped.namespace)
        try:
            await _Pointer(instance).write(home)
        except OSError:
            await guest.stop()
            raise
        return guest

    async def save(self, guest: Guest | None, home: Path, into: Path, seconds: int, pause: bool) -> int:
        if guest:
            proxy = guest.proxy
        elif instance := _Pointer.read(home).instance:
            proxy = await _ask("find the instance", yr.get_instance, *instance)
        else:
            raise ApiError(409, "the environment has no running instance to save; resume it first")
        # The shim expires checkpoints itself, so yr keeps them for ever.
        checkpoint = await _ask("take a checkpoint", proxy.snapshot, -1, True)
        await _Pointer(checkpoint=checkpoint, owns_checkpoint=True).write(into)
        if pause:
            await _Pointer(checkpoint=checkpoint).write(home)
            await (guest.stop() if guest else _ask("stop the instance", proxy.terminate))
        return 1  # yr does not tell a checkpoint's size.

    async def discard(self, directory: Path) -> None:
        pointer = _Pointer.read(directory)
        if pointer.owns_checkpoint:
            await _ask("delete the checkpoint", yr.delete_checkpoint, pointer.checkpoint)
        elif instance := pointer.instance:
            await _ask("stop the instance", lambda: yr.get_instance(*instance).terminate())

    async def leave(self, guest: Guest) -> None:
        pass

    async def nodes(self, state: Path) -> list[Node]:
        none = {"CPU": 0.0, "Memory": 0.0, "Disk": 0.0}
        return [
            Node(node["id"], node["status"], none | node["capacity"], none | node["allocatable"])
            for node in await _ask("list its nodes", yr.resources)
        ]


async def _ask(purpose: str, call: Any, *arguments: object) -> Any:
    try:
        return await disk.in_thread(call, *arguments)
    except Exception as error:  # The SDK raises plain RuntimeError, ValueError and others alike.
        raise GuestFailed(f"yr could not {purpose}: {error}") from error
