"""The cache of unpacked images.

images/names/HASH     the digest that a name last stood for
images/DIGEST/        config.json, and root, which environments share and never change
images/top/           the few files that the shim lays over every image
"""

import asyncio
import functools
import hashlib
import os
import platform
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec

from adx_shim import disk, limits
from adx_shim.engine import roots
from adx_shim.engine.bubblewrap import Command, hand_over
from adx_shim.engine.interpreter import SYSTEM
from adx_shim.engine.registries import TAG, ImageFailed, Reference
from adx_shim.spec import Image

_CONFIG = "config.json"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# Runs in a sandbox that sees only the draft, so an image's links lead nowhere. apt would fail to
# become its own user, of which a namespace with one user has none.
_UNPACK = f"""
cd /draft
"$1" --log=error raw unpack --rootless --image layout:{TAG} root
chmod u+rwx root
echo 'APT::Sandbox::User "root";' 2>/dev/null >root/etc/apt/apt.conf.d/00adx || true
for name in passwd group; do timeout 5 head -c 1M root/etc/$name >$name 2>/dev/null || true; done
"""


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """How an image wants to be run."""

    env: dict[str, str]
    cwd: str
    command: list[str]
    uid: int
    gid: int
    home: str
    # The links in / that lead to programs, such as /bin.
    links: dict[str, str]


class Unpacked(NamedTuple):
    root: Path
    top: Path
    config: Config


class Images:
    """`pull` is `missing`, `always` or `never`. `etc` is that of the environments without an image."""

    def __init__(self, directory: Path, scratch: Path, etc: Path, pull: str) -> None:
        self._directory = directory
        self._scratch = scratch
        self._etc = etc
        self._pull = pull
        self._top_is_fresh = False
        self._pulls: dict[str, asyncio.Task[None]] = {}
        self._turns = asyncio.Semaphore(limits.MAX_PULLS)

    async def pin(self, image: Image) -> Image:
        """Return the image with its digest, once it is in the cache. Raise `ImageFailed` otherwise."""
        reference = Reference.parse(image.name)
        pointer = self._directory / "names" / hashlib.sha256(image.name.encode()).hexdigest()
        known = reference.digest or (pointer.read_text() if pointer.exists() else None)
        digest = known
        if not (digest and self._holds(digest)) or (self._pull == "always" and not reference.digest):
            await self._require_means(reference)
            digest = reference.digest or await disk.in_thread(reference.resolve)
        pinned = Image(image.name, digest)
        await self.unpacked(pinned)
        if digest != known:
            await disk.in_thread(self._remember, pointer, digest)
        return pinned

    async def unpacked(self, image: Image) -> Unpacked:
        """Find a pinned image, and pull it again if the cache has lost it."""
        assert image.digest
        if not self._holds(image.digest):
            await self._require_means(reference := Reference.parse(image.name))
            if image.digest not in self._pulls:
                self._pulls[image.digest] = asyncio.create_task(self._fetch(reference, image.digest))
            # A caller that gives up leaves the pull to the next one.
            await asyncio.shield(self._pulls[image.digest])
        if not self._top_is_fresh:
            self._write_top()
        home = self._home(image.digest)
        config = msgspec.json.decode((home / _CONFIG).read_bytes(), type=Config)
        return Unpacked(home / "root", self._directory / "top", config)

    def _home(self, digest: str) -> Path:
        return self._directory / digest.replace(":", "-")

    def _holds(self, digest: str) -> bool:
        return (self._home(digest) / _CONFIG).exists()

    async def _require_means(self, reference: Reference) -> None:
        if self._pull == "never":
            raise ImageFailed(
                f"the image {reference.name} is not cached; start the shim without --pull never"
            )
        if missing := [tool for tool in ("skopeo", "umoci", "setpriv") if not shutil.which(tool)]:
            raise ImageFailed(f"images need {' and '.join(missing)}; install that")
        if obstacle := await disk.in_thread(lambda: self._overlay_obstacle):
            raise ImageFailed(obstacle)

    @functools.cached_property
    def _overlay_obstacle(self) -> str | None:
        trial = self._new_draft()
        try:
            for name in ("lower", "upper", "work"):
                roots.make_directory(trial / name)
            command = Command()
            command.overlay([trial / "lower"], trial / "upper", trial / "work")
            command.show_system()
            disk.run([*command.as_guest(), "true"])
        except OSError as error:
            if error.errno in disk.FULL:
                raise
            return (
                f"no writable layer can be made here ({error.strerror}); images need bubblewrap 0.11 or "
                "newer, user namespaces, and a --state-dir on a local disk that is no overlay itself"
            )
        finally:
            disk.remove(trial)
        return None

    async def _fetch(self, reference: Reference, digest: str) -> None:
        try:
            async with self._turns:
                await disk.in_thread(self._add, reference, digest)
        finally:
            del self._pulls[digest]

    def _add(self, reference: Reference, digest: str) -> None:
        draft = self._new_draft()
        try:
            reference.pull(digest, draft)
            stated = _stated_config(draft / "layout")
            _unpack(reference, draft)
            (draft / _CONFIG).write_bytes(msgspec.json.encode(_config(stated, draft)))
            for spent in ("layout", "passwd", "group"):
                disk.remove(draft / spent)
            # A power cut must not leave an image that is there and lacks its content.
            disk.run(["sync", "--file-system", draft])
            self._directory.mkdir(exist_ok=True)
            disk.remove(self._home(digest))
            draft.rename(self._home(digest))
        finally:
            disk.remove(draft)

    def _new_draft(self) -> Path:
        hand_over(draft := Path(tempfile.mkdtemp(dir=self._scratch)))
        return draft

    def _remember(self, pointer: Path, digest: str) -> None:
        pointer.parent.mkdir(exist_ok=True)
        draft = self._scratch / os.urandom(16).hex()
        disk.write_atomically(draft, digest.encode())
        draft.replace(pointer)

    def _write_top(self) -> None:
        """Only what has changed is written, so that an environment starts on a full disk."""
        top = self._directory / "top"
        for name, mode in {"": 0o755, "etc": 0o755, "proc": 0o555, "dev": 0o755, "tmp": 0o1777}.items():
            if not (top / name).exists():
                roots.make_directory(top / name, mode)
        for name in ("hostname", "hosts", "resolv.conf"):
            source, target = self._etc / name, top / "etc" / name
            if not source.exists():
                target.unlink(missing_ok=True)
            elif not target.exists() or target.read_bytes() != source.read_bytes():
                shutil.copy(source, target)
                hand_over(target)
        self._top_is_fresh = True


class _RunConfig(msgspec.Struct, rename="pascal"):
    env: list[str] | None = None
    working_dir: str | None = None
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None
    user: str | None = None


class _Stated(msgspec.Struct):
    os: str = "linux"
    architecture: str = ""
    config: _RunConfig | None = None


def _stated_config(layout: Path) -> _RunConfig:
    def blob(descriptor: dict[str, str]) -> bytes:
        return (layout / "blobs" / descriptor["digest"].replace(":", "/")).read_bytes()

    try:
        manifest = blob(msgspec.json.decode((layout / "index.json").read_bytes())["manifests"][0])
        stated = msgspec.json.decode(blob(msgspec.json.decode(manifest)["config"]), type=_Stated)
    except (msgspec.DecodeError, LookupError):
        raise ImageFailed("what the name stands for is no container image; choose another") from None
    here = _ARCHITECTURES.get(platform.machine(), platform.machine())
    if (stated.os or "linux", stated.architecture or here) != ("linux", here):
        raise ImageFailed(f"the image is for {stated.os}/{stated.architecture}; choose one for linux/{here}")
    return stated.config or _RunConfig()


def _unpack(reference: Reference, draft: Path) -> None:
    umoci = os.path.realpath(shutil.which("umoci") or "umoci")
    command = Command()
    command.add("--unshare-net", "--die-with-parent", "--dev", "/dev", "--proc", "/proc")
    command.show_system()
    command.bind(umoci, "/umoci")
    command.bind(draft, "/draft", writable=True)
    disk.run(["chmod", "-R", "a+rX", draft / "layout"])
    hand_over(draft / "layout")
    try:
        disk.run([*command.as_guest(), "sh", "-ec", _UNPACK, "sh", "/umoci"], limits.PULL_SECONDS)
    except OSError as error:
        if error.errno in disk.FULL or "no space left" in str(error):
            raise OSError(disk.FULL[0], error.strerror) from None
        raise ImageFailed(
            f"the image {reference.name} could not be unpacked ({error.strerror}); rebuild it"
        ) from None


def _config(stated: _RunConfig, draft: Path) -> Config:
    user, _, group = (stated.user or "0").partition(":")
    account = _look_up(draft / "passwd", user or "0", ["root", "", "0", "0", "", "/root"])
    root = draft / "root"
    pairs = (entry.partition("=") for entry in stated.env or () if "\0" not in entry)
    return Config(
        env={name: value for name, _, value in pairs if name},
        cwd=os.path.join("/", stated.working_dir) if stated.working_dir else "",
        command=[*(stated.entrypoint or ()), *(stated.cmd or ())],
        uid=int(account[2]),
        gid=int(_look_up(draft / "group", group, ["root", "", "0", "0", "", ""])[2] if group else account[3]),
        home=account[5] or "/",
        links={path: os.readlink(root / path[1:]) for path in SYSTEM if (root / path[1:]).is_symlink()},
    )


def _look_up(table: Path, key: str, root: list[str]) -> list[str]:
    """The line of a passwd or group file for a name or a number. A number needs none."""
    lines = [[*line.split(":"), *[""] * 5] for line in table.read_text(errors="replace").splitlines()]
    for fields in (*lines, root):
        if key in (fields[0], fields[2]) and fields[2].isdecimal():
            return [*fields[:3], fields[3] if fields[3].isdecimal() else "0", *fields[4:]]
    if key.isdecimal():
        return ["", "", key, "0", "", ""]
    raise ImageFailed(f"the image runs as {key!r}, which its /etc/{table.name} lacks; rebuild it")
