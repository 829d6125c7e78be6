"""Named directories that environments mount, and that outlive them."""

import hashlib
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from adx_shim import limits
from adx_shim.environments.state import RECORD, StateDirectory
from adx_shim.errors import ApiError

_FORBIDDEN = ("bin", "opt", "var", "dev")


class Volume(msgspec.Struct, frozen=True):
    name: str
    created_at: int


def check_name(name: str) -> None:
    if not name or name != name.strip() or "\0" in name or len(name.encode()) > limits.MAX_NAME_BYTES:
        raise ApiError(
            400,
            f"a volume's name must be 1 to {limits.MAX_NAME_BYTES} bytes, "
            "without NUL or surrounding whitespace",
        )


def check_mounts(mounts: Mapping[str, str]) -> None:
    if len(mounts) > limits.MAX_VOLUME_MOUNTS:
        raise ApiError(400, f"an environment can mount at most {limits.MAX_VOLUME_MOUNTS} volumes")
    for path, name in mounts.items():
        check_name(name)
        if fault := _fault_of(path, mounts):
            raise ApiError(400, f"a volume cannot be mounted at {path!r}: the path {fault}")


def _fault_of(path: str, mounts: Mapping[str, str]) -> str | None:
    steps = path.split("/")[1:]
    if not path.startswith("/") or not all(steps):
        return "must be absolute, below /, and without an empty or trailing step"
    if any(step.startswith(".") for step in steps):
        return "must have no step that starts with a dot"
    if path != path.strip() or "\0" in path:
        return "must have no NUL or surrounding whitespace"
    if steps[0] in _FORBIDDEN:
        return f"must lie outside /{steps[0]}"
    if len(path.encode()) > limits.MAX_PATH_BYTES or any(
        len(step.encode()) > limits.MAX_NAME_BYTES for step in steps
    ):
        return "is too long"
    if any(path.startswith(f"{other}/") for other in mounts):
        return "lies inside another volume"
    return None


class Volumes:
    """`users` gives the environments that mount a volume, and `damaged` the homes that cannot be read."""

    def __init__(
        self, state: StateDirectory, users: Callable[[str], list[str]], damaged: Callable[[], list[Path]]
    ) -> None:
        self._state = state
        self.users = users
        self._damaged = damaged
        self._all: dict[str, Volume] = {}
        for home, volume in state.records(state.volumes, Volume):
            if home == self._home(volume.name):
                self._all[volume.name] = volume
            else:
                state.leave_alone(home, "its record is that of another volume")

    def __contains__(self, name: str) -> bool:
        return name in self._all

    def all(self) -> list[Volume]:
        return [self._all[name] for name in sorted(self._all)]

    def directory(self, name: str) -> Path:
        if name not in self._all:
            damage = self._state.damage(self._home(name))
            raise ApiError(404, f"volume {name} not found{f': {damage}' if damage else ''}")
        return self._home(name) / "files"

    async def create(self, name: str, mode: int = 0o755) -> Volume:
        check_name(name)
        volume = Volume(name, int(time.time()))
        async with self._state.draft() as draft:
            (draft / "files").mkdir()
            os.chmod(draft / "files", mode)
            await self._state.write_record(draft, volume)
            if name in self._all:
                raise ApiError(409, f"volume {name} exists already")
            self._state.require_vacant(self._home(name), "volume")
            if len(self._all) >= limits.MAX_VOLUMES:
                raise ApiError(429, f"there are {limits.MAX_VOLUMES} volumes already; delete some first")
            draft.rename(self._home(name))
            self._all[name] = volume
        return volume

    async def delete(self, name: str) -> None:
        home = self.directory(name).parent
        if users := self.users(name):
            raise ApiError(409, f"volume {name} is mounted by {', '.join(users)}; delete those first")
        for other in self._damaged():
            if _may_mount(other, self._all[name]):
                raise ApiError(
                    409, f"volume {name} may be mounted by sandbox {other.name}: {self._state.damage(other)}"
                )
        withdrawn = self._state.withdraw(home)
        del self._all[name]
        await self._state.erase(withdrawn)

    def _home(self, name: str) -> Path:
        # A name may hold any character, a slash included.
        return self._state.volumes / hashlib.sha256(name.encode()).hexdigest()[:32]


def _may_mount(home: Path, volume: Volume) -> bool:
    """Whether a damaged environment may need `volume`, by what can still be told of it."""
    try:
        return volume.name in msgspec.json.decode((home / RECORD).read_bytes())["spec"]["volumes"].values()
    except (OSError, ValueError, RecursionError, LookupError, TypeError, AttributeError):
        # Mounts are chosen at create, so a volume that is younger than the home is none of them.
        return home.is_dir() and volume.created_at <= home.stat().st_ctime
