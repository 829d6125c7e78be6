"""Keeps embedded guests apart from the host and from each other."""

import functools
import os
import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from adx_shim import disk, limits
from adx_shim.engine import bubblewrap, roots
from adx_shim.engine.backends import Reach
from adx_shim.engine.bubblewrap import NOBODY, SYSTEM_DIRECTORIES, SYSTEM_LINKS, Command
from adx_shim.engine.channel import Launch
from adx_shim.engine.images import Unpacked
from adx_shim.engine.interpreter import Interpreter, View
from adx_shim.errors import ApiError, Refused
from adx_shim.spec import Image, Spec

DEFAULT_CWD = "/workspace"

# The overlay's own scratch directory, beside the environment's files.
_WORK = "work"
# What root in an image needs to install packages and serve port 80. They hold in its own namespaces only.
_ROOT_CAPABILITIES = ("CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_CHOWN", "CAP_NET_BIND_SERVICE")


class Materials(NamedTuple):
    """What a guest's files are made of. `memory` is its limit in MiB."""

    root: Path
    volumes: Mapping[str, Path] = {}
    images: Mapping[Image, Unpacked] = {}
    memory: int = limits.MIN_MEMORY

    @property
    def tmpfs_bytes(self) -> int:
        """Its files are memory that no kill frees, so they may not fill the limit."""
        return self.memory * limits.MIB // 2


def variables(spec: Spec, home: str, of_image: Mapping[str, str] | None = None) -> Mapping[str, str]:
    """What commands get: a small clean default, which the environment's own `env` joins or replaces."""
    path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    defaults = {"PATH": path, "HOME": home, "LANG": "C.UTF-8", **(of_image or {})}
    return ({} if spec.env_replaces else defaults) | (spec.env or {})


class Unconfined:
    """Guests are plain processes of the service's user, and their paths are the host's."""

    network: Reach = "unconfined"
    # Whether Linux counts each guest's processes apart from its user's others.
    counts_apart = False

    def furnish(self, root: Path) -> None:
        root.mkdir()

    def launch(self, spec: Spec, materials: Materials) -> Launch:
        if materials.volumes:
            raise ApiError(501, "volumes are mounted by bubblewrap, and this shim runs with --isolation none")
        root = materials.root
        cwd = os.path.join(root, spec.cwd) if spec.cwd else str(root)
        return Launch((), None, cwd, variables(spec, str(root)), None)


class Bubblewrap(Unconfined):
    """Each guest gets its own writable root, over an image or around the host's system directories."""

    def __init__(self, etc: Path, host_network: bool) -> None:
        self.network = "host" if host_network else "none"
        self._etc = etc
        self._interpreter = Interpreter()
        self._shown = [*SYSTEM_DIRECTORIES, *self._interpreter.directories]
        for shown in self._shown:
            if etc.is_relative_to(shown):
                raise Refused(f"every environment can read {shown}; choose a --state-dir outside it")
        # A root service needs no user namespace for a guest without an image, and starts faster so.
        self._namespace_always = os.geteuid() != 0

    def prepare(self, scratch: Path, wants_counts: bool) -> None:
        """Write the guests' /etc, and refuse unless an interpreter starts in a root made in `scratch`.

        `wants_counts` asks for a user namespace around each guest, where Linux counts its processes.
        """
        try:
            disk.remove(draft := scratch / "etc")
            roots.write_etc(draft, self.network == "host")
            disk.remove(self._etc)
            draft.rename(self._etc)
            self._probe(scratch)
        except OSError as error:
            if error.errno not in disk.FULL:
                raise Refused(
                    f"bubblewrap cannot run here ({error.strerror}). {bubblewrap.REMEDIES}"
                ) from None
            # The shim must start on a full disk, since deleting through it is the way out.
            if not self._etc.exists():
                raise
        if wants_counts and not self._namespace_always:
            self._namespace_always = True
            try:
                self._probe(scratch)
            except OSError:
                self._namespace_always = False
        release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
        self.counts_apart = self._namespace_always and release >= (5, 14)

    def furnish(self, root: Path) -> None:
        roots.make_directory(root)

    def overlap(self, path: str, has_image: bool) -> str | None:
        """What of the shim's own a mount at `path` would lie in or cover."""
        own = () if has_image else (*self._shown, *SYSTEM_LINKS, self._interpreter.prefix, "/etc")
        return next((taken for taken in (*own, "/proc", "/dev") if overlaps(path, taken)), None)

    def launch(self, spec: Spec, materials: Materials) -> Launch:
        """Nothing may be running in the root, which is repaired here."""
        image = materials.images.get(spec.image) if spec.image else None
        for path in materials.volumes:
            mounted = (mount.target for mount in spec.mounts if overlaps(path, mount.target))
            if taken := self.overlap(path, image is not None) or next(mounted, None):
                raise ApiError(400, f"a volume cannot be mounted at {path!r}, which overlaps {taken}")

        command = Command()
        command.add("--as-pid-1", "--unshare-uts", "--hostname", "adx", "--chdir", "/")
        if self.network != "host" or spec.network.block:
            command.add("--unshare-net")
        materials.root.chmod(0o755)
        targets = [*materials.volumes, *(mount.target for mount in spec.mounts)]
        if image:
            self._lay_over_image(command, materials.root, image, targets)
        else:
            self._surround_system(command, materials.root, targets)
        view = self._in_image if image else self._interpreter.beside_system()
        _make_dev(command, view, materials)
        _mount(command, spec, materials)

        if image or self._namespace_always:
            wrapper, drop_to = command.as_guest(), None
        else:
            wrapper, drop_to = command.as_service(), NOBODY
        base = image.config.cwd if image and image.config.cwd else DEFAULT_CWD
        return Launch(
            (*wrapper, *view.python[:-1]),
            view.python[-1],
            os.path.join(base, spec.cwd) if spec.cwd else base,
            variables(spec, image.config.home, image.config.env) if image else variables(spec, roots.HOME),
            drop_to,
            {"links": image.config.links if image else SYSTEM_LINKS, "tar": view.tar},
        )

    def _surround_system(self, command: Command, root: Path, targets: list[str]) -> None:
        if not os.listdir(root):
            roots.furnish(root)
        for path in (*self._shown, "/etc", "/proc", "/dev", *targets):
            roots.make_mount_point(root, path)
        roots.restore_links(root, SYSTEM_LINKS)
        command.bind(root, "/", writable=True)
        if self._interpreter.directories:
            # The interpreter may start as root, so nothing that a guest once wrote may lie on its paths.
            command.add("--tmpfs", self._interpreter.prefix)
        for path in self._shown:
            command.bind(path, path)
        command.bind(self._etc, "/etc")

    def _lay_over_image(self, command: Command, root: Path, image: Unpacked, targets: list[str]) -> None:
        for path in targets:
            roots.clear_mount_point(root, image.root, path)
        if not (work := root.with_name(_WORK)).exists():
            roots.make_directory(work)
        root.parent.chmod(0o755)
        command.overlay([image.root, image.top], root, work)
        command.add("--uid", str(image.config.uid), "--gid", str(image.config.gid))
        for capability in () if image.config.uid else _ROOT_CAPABILITIES:
            command.add("--cap-add", capability)

    @functools.cached_property
    def _in_image(self) -> View:
        return self._interpreter.alone()

    def _probe(self, scratch: Path) -> None:
        root = scratch / "probe"
        try:
            disk.remove(root)
            self.furnish(root)
            launch = self.launch(Spec(), Materials(root))
            drop = f"os.setgid({NOBODY}); os.setuid({NOBODY})" if launch.drop_to else "pass"
            script = f"import os; {drop}; import select, threading"
            disk.run([*launch.wrapper, str(launch.python), "-I", "-S", "-c", script])
        finally:
            disk.remove(root)


def overlaps(first: str, second: str) -> bool:
    return Path(first).is_relative_to(second) or Path(second).is_relative_to(first)


def _make_dev(command: Command, view: View, materials: Materials) -> None:
    command.add("--proc", "/proc", "--dev", "/dev")
    command.tmpfs("/dev/shm", materials.tmpfs_bytes)
    for target, source in view.mounts.items():
        command.add("--perms", "0755", "--dir", os.path.dirname(target))
        command.bind(source, target)
    command.add("--remount-ro", "/dev", "--setenv", "LD_LIBRARY_PATH", view.library_path)


def _mount(command: Command, spec: Spec, materials: Materials) -> None:
    for path, directory in materials.volumes.items():
        bubblewrap.hand_over(directory)
        command.bind(directory, path, writable=True)
    for mount in spec.mounts:
        if mount.image:
            command.bind(materials.images[mount.image].root, mount.target)
        else:
            command.tmpfs(mount.target, materials.tmpfs_bytes)
