"""The state directory.

    state.json            the format, and the mode that the contents belong to
    environments/ID/      record.json, the files, and perhaps a restore point
    snapshots/ID/         record.json and the files
    volumes/ID/           record.json and the files
    preparations/ID/      record.json
    scratch/              whatever is being made or removed

A thing exists while its directory holds a record, and it appears or disappears by one rename. The
next start clears what a crash left, but only what is marked as such: a directory that has merely
lost its record may hold someone's work.
"""

import asyncio
import contextlib
import fcntl
import logging
import os
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from adx_shim import disk, limits, migration
from adx_shim.environments import tasks
from adx_shim.errors import ApiError, Refused

FORMAT = 2
RECORD = "record.json"
# In a directory without a record, this says that it was not finished yet, or is deleted already.
DEBRIS = "debris"
# A shim that was killed a moment ago may still be on its way out.
_LOCK_PATIENCE_SECONDS = 1.0

T = TypeVar("T")
log = logging.getLogger(__name__)


class _Marker(msgspec.Struct):
    format: int
    mode: str = ""


class StateDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.environments = path / "environments"
        self.snapshots = path / "snapshots"
        self.volumes = path / "volumes"
        self.preparations = path / "preparations"
        self.scratch = path / "scratch"

    def claim(self, mode: str) -> None:
        """Make the directory this shim's own for as long as this process and its forks live."""
        marker = self.path / "state.json"
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.path.stat().st_uid != os.geteuid():
            raise Refused(f"the state directory {self.path} belongs to another user")
        if not marker.exists() and set(os.listdir(self.path)) - {"state.draft", "lost+found"}:
            raise Refused(f"{self.path} holds other files; give --state-dir a new or empty directory")
        if not try_lock(self.path, _LOCK_PATIENCE_SECONDS):
            raise Refused(f"another shim is using {self.path}; stop it, or choose another --state-dir")
        self.path.chmod(0o700)

        wanted = _Marker(FORMAT, mode)
        found = self._read_marker(marker) if marker.exists() else None
        if found and not 1 <= found.format <= FORMAT:
            raise Refused(f"{self.path} has format {found.format}, and this version reads 1 to {FORMAT}")
        # Files that a confined guest shaped must never be handed to an unconfined one.
        collections = (self.environments, self.snapshots, self.volumes)
        if found and found.mode != mode and any(map(self.homes, collections)):
            raise Refused(
                f"{self.path} was made with isolation {found.mode}, not {mode}; choose another --state-dir"
            )
        if found != wanted:
            try:
                disk.write_atomically(marker, msgspec.json.encode(wanted))
            except OSError as error:
                # The new number only keeps older versions out, so it can wait for the next start.
                if not (found and found.mode == mode and error.errno in disk.FULL):
                    raise
        for directory in (*collections, self.scratch):
            directory.mkdir(exist_ok=True)

    @staticmethod
    def homes(collection: Path) -> list[Path]:
        return sorted(collection.iterdir()) if collection.exists() else []

    def records(self, collection: Path, kind: type[T]) -> Iterator[tuple[Path, T]]:
        """Clear the debris of a collection, and read the rest. What cannot be read is left alone."""
        for home in self.homes(collection):
            try:
                if _is_debris(home):
                    self.withdraw(home)
                    continue
                record = msgspec.json.decode(migration.upgrade((home / RECORD).read_bytes()), type=kind)
            except (OSError, ValueError, RecursionError) as error:
                self.leave_alone(home, f"its record cannot be read: {error}")
            else:
                yield home, record

    @staticmethod
    def leave_alone(home: Path, reason: str) -> None:
        log.error("%s is left alone, because %s", home, reason)

    def damage(self, home: Path) -> str | None:
        """What to tell of a home that was left alone. Ask only about one that no known thing has."""
        if not os.path.lexists(home):
            return None
        return (
            f"its record is missing or damaged, and its files are kept in {home.relative_to(self.path)} "
            "of the state directory; put the record back and restart the shim, or move that directory away"
        )

    def require_vacant(self, home: Path, what: str) -> None:
        if damage := self.damage(home):
            raise ApiError(409, f"the name is taken by a damaged {what}: {damage}")

    @contextlib.contextmanager
    def unnamed(self) -> Iterator[None]:
        """Take this directory's path out of the block's failures, which may quote other programs."""
        try:
            yield
        except Exception as error:
            if str(self.path) in str(error) and len(error.args) == 1:
                error.args = (str(error).replace(str(self.path), "<state directory>"),)
            raise

    async def write_record(self, home: Path, record: msgspec.Struct) -> None:
        await disk.in_thread(disk.write_atomically, home / RECORD, msgspec.json.encode(record))

    @contextlib.asynccontextmanager
    async def draft(self) -> AsyncIterator[Path]:
        """A new directory, which is removed unless the block renames it."""
        directory = self.scratch / uuid.uuid4().hex
        directory.mkdir()
        try:
            yield directory
        finally:
            if directory.exists():
                await self.erase(directory)

    def condemn(self, home: Path) -> None:
        """End a thing's existence while its files stay in place."""
        (home / RECORD).rename(home / DEBRIS)

    def withdraw(self, path: Path) -> Path:
        """Take `path` out of the state at once. Return where it lies until it is erased."""
        return path.rename(self.scratch / uuid.uuid4().hex)

    async def remove(self, path: Path, discard: Callable[[Path], Awaitable[None]] | None = None) -> None:
        """Withdraw and erase `path`. In between, `discard` frees what it holds elsewhere."""
        withdrawn = self.withdraw(path)
        if discard:
            await discard(withdrawn)
        await self.erase(withdrawn)

    async def erase(self, withdrawn: Path) -> None:
        """Wait a while, so that the space is usually free by the answer. A large tree goes on after it."""

        async def remove() -> None:
            try:
                await disk.in_thread(disk.remove, withdrawn)
            except OSError as error:
                log.error("%s stays until the next start: %s", withdrawn, error)

        await asyncio.wait([tasks.spawn(remove())], timeout=limits.ERASE_SECONDS)

    @staticmethod
    def _read_marker(marker: Path) -> _Marker:
        try:
            return msgspec.json.decode(marker.read_bytes(), type=_Marker)
        except msgspec.DecodeError as error:
            raise Refused(f"{marker} is damaged: {error}") from None


def _is_debris(home: Path) -> bool:
    names = set(os.listdir(home))
    if DEBRIS in names:
        return RECORD not in names
    # A create that was cut off before it left its mark has made no file yet.
    return all(name == "root" and (home / name).is_dir() and not os.listdir(home / name) for name in names)


def try_lock(directory: Path, patience: float = 0) -> bool:
    """Lock `directory` until the process ends."""
    descriptor = os.open(directory, os.O_RDONLY)
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return False
            time.sleep(0.02)
