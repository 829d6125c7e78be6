"""Holds a large body or answer for which memory has no room."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import AsyncIterator
from pathlib import Path

from adx_shim import disk, limits


class Spool:
    """Pieces in order, each in memory or in a file with no name. That lasts as long as this object."""

    def __init__(self, directory: Path) -> None:
        self.in_memory = self._on_disk = 0
        self._directory = directory
        self._pieces: list[bytes | range] = []
        self._file: io.FileIO | None = None

    @property
    def size(self) -> int:
        return self.in_memory + self._on_disk

    def keep(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self.in_memory += len(piece)

    async def store(self, piece: bytes) -> bool:
        """Add a piece on the disk, unless that is nearly full or refuses it."""
        try:
            if await disk.in_thread(self._write, piece) < len(piece):
                return False
        except OSError:
            return False
        self._pieces.append(range(self._on_disk, self._on_disk + len(piece)))
        self._on_disk += len(piece)
        return True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self._pieces:
            yield await disk.in_thread(self._read, piece) if isinstance(piece, range) else piece

    def _write(self, piece: bytes) -> int:
        if shutil.disk_usage(self._directory).free < limits.SPOOL_RESERVE_BYTES:
            return 0
        if not self._file:
            self._file = tempfile.TemporaryFile(buffering=0, dir=self._directory)  # noqa: SIM115
            weakref.finalize(self, disk.close_behind, self._file).atexit = False
        return os.pwrite(self._file.fileno(), piece, self._on_disk)

    def _read(self, place: range) -> bytes:
        assert self._file
        return os.pread(self._file.fileno(), len(place), place.start)
