"""Directories as tar streams. An archive is untrusted: nothing in it can write outside the target."""

from __future__ import annotations

import contextlib
import os
import tarfile

from . import wire
from .files import write_all
from .lifecycle import Changing
from .server import Call, Failure
from .transfers import reporting, scratch_beside, stored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .server import Json

# tarfile copies what is left of its buffer at every header, so a larger one is slower.
_BUFFER_BYTES = 2**16


class _Incoming:
    """The host's pieces as a file to read."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._piece = b""
        self._position = 0
        self._ended = False
        self.size = 0

    def read(self, size: int) -> bytes:
        if self._position >= len(self._piece) and not self._ended:
            self._piece, self._position = self._call.receive(), 0
            self._ended = not self._piece
            self.size += len(self._piece)
        self._position += size
        return self._piece[self._position - size : self._position]


class _Outgoing:
    """A file to write whose content goes to the host in pieces."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._begun = False
        self.unsent = bytearray()

    def write(self, data: bytes) -> None:
        self.unsent += data
        if len(self.unsent) >= wire.PIECE_BYTES:
            self.begin()
            self._call.send(bytes(self.unsent))
            self.unsent.clear()

    def tell(self) -> int:
        return 0

    def begin(self) -> None:
        """Put off as long as can be, since a failure is a clean error only until then."""
        if not self._begun:
            self._begun = True
            self._call.send(b"{}")


class _Extraction:
    def __init__(self, call: Call, root: str) -> None:
        self._call = call
        self._root = os.path.realpath(root, strict=True)
        self._resolved: dict[tuple[str, ...], str] = {(): self._root}
        self._directories: list[tuple[str, tarfile.TarInfo]] = []

    def add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        if member.isdir():
            self._directories.append((self._directory(_components(member.name)), member))
            return
        target = self._place(member.name)
        # Renaming into place never follows a link, and leaves the old file if the stream breaks.
        with scratch_beside(target) as scratch:
            if member.isreg():
                self._write(archive, member, scratch)
            source = self._place(member.linkname) if member.islnk() else ""
            with Changing(self._call):
                if member.issym():
                    os.symlink(member.linkname, scratch)
                elif source:
                    os.link(source, scratch, follow_symlinks=False)
                elif member.isfifo():
                    os.mkfifo(scratch, member.mode & 0o777)
                elif not member.isreg():
                    raise tarfile.TarError(f"{member.name} is a device")
                os.utime(scratch, (member.mtime, member.mtime), follow_symlinks=False)
                os.rename(scratch, target)

    def finish(self) -> None:
        """Directories get their modes last, or a read-only one could not be filled."""
        with Changing(self._call):
            for path, member in reversed(self._directories):
                with contextlib.suppress(PermissionError):  # One that was there, and is not ours.
                    os.utime(path, (member.mtime, member.mtime))
                    os.chmod(path, member.mode & 0o755)

    def _write(self, archive: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
        content = archive.extractfile(member)
        assert content
        with Changing(self._call):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, member.mode & 0o777)
        with open(descriptor, "wb", 0):
            while data := content.read(min(member.size, wire.PIECE_BYTES)):
                with Changing(self._call):
                    write_all(descriptor, data)

    def _place(self, name: str) -> str:
        *parents, last = _components(name) or (".",)
        return os.path.join(self._directory(tuple(parents)), last)

    def _directory(self, components: tuple[str, ...]) -> str:
        """Make a directory and return its real path, which must lie in the target."""
        if components not in self._resolved:
            path = os.path.join(self._directory(components[:-1]), components[-1])
            if os.path.islink(path):
                path = os.path.realpath(path, strict=True)
                if os.path.commonpath((self._root, path)) != self._root:
                    raise tarfile.TarError(f"{'/'.join(components)} leads outside the target")
            with Changing(self._call):
                os.makedirs(path, exist_ok=True)
            self._resolved[components] = path
        return self._resolved[components]


def _components(name: str) -> tuple[str, ...]:
    """As in GNU tar, a leading `/` is dropped and `..` is refused."""
    components = tuple(part for part in name.split("/") if part not in ("", "."))
    if ".." in components:
        raise tarfile.TarError(f"{name} leads outside the target")
    return components


def upload(call: Call, path: str) -> Json:
    incoming = _Incoming(call)
    with reporting("tar extract"):
        with Changing(call):
            os.makedirs(path, exist_ok=True)
        extraction = _Extraction(call, path)
        try:
            with tarfile.open(fileobj=incoming, mode="r|", bufsize=_BUFFER_BYTES) as archive:  # type: ignore[call-overload]
                while member := archive.next():
                    extraction.add(archive, member)
                    archive.members.clear()
            extraction.finish()
        except (tarfile.TarError, OverflowError) as error:
            raise ValueError(error) from None
    while incoming.read(wire.PIECE_BYTES):  # The padding counts towards the size.
        pass
    return stored(path, "dir", incoming.size)


def download(call: Call, path: str) -> bytes:
    if not os.path.isdir(path):
        raise Failure(404, "directory not found")
    call.detach()
    outgoing = _Outgoing(call)
    with reporting("tar download"):
        archive = tarfile.TarFile(fileobj=outgoing, mode="w", format=tarfile.GNU_FORMAT, copybufsize=2**18)  # type: ignore[arg-type]

        def forget_earlier(member: tarfile.TarInfo) -> tarfile.TarInfo:
            archive.members.clear()  # type: ignore[attr-defined]
            return member

        archive.add(os.path.realpath(path), arcname=".", filter=forget_earlier)
        archive.close()
    outgoing.begin()
    return bytes(outgoing.unsent)
