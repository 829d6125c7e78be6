"""Where an upload waits until it is whole. Neither a snapshot nor a crash may keep any of it.

While the body arrives it has no name. It gets one only inside `Changing`, which a snapshot waits for,
and a note then says where that is, so that the next guest can clear it away after a crash.
"""

from __future__ import annotations

import contextlib
import fcntl
import os

from . import directories
from .lifecycle import Changing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .server import Call

SPARE_DIRECTORY = "/var/tmp"
_NOTE = ".adx-note."


def unnamed(call: Call, directory: str) -> int:
    """Open a file that vanishes with its descriptor."""
    with contextlib.suppress(OSError):
        return os.open(directory, os.O_RDWR | os.O_TMPFILE, 0o666)
    with Changing(call), named(directory) as name:  # Not every filesystem has O_TMPFILE.
        return os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)


@contextlib.contextmanager
def named(directory: str) -> Iterator[str]:
    """A free name in `directory`. Whatever has it at the end of the block is removed."""
    token = os.urandom(8).hex()
    path, note = os.path.join(os.path.abspath(directory), _name(token)), f"{SPARE_DIRECTORY}/{_NOTE}{token}"
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # An upload must work without it.
            file = held.enter_context(open(note, "xb", 0))
            held.callback(_discard, note)
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(os.fsencode(path))
        held.callback(_discard, path)
        yield path


def sweep() -> None:
    """Clear away what a guest left when it was killed. Without isolation, others may be at work."""
    with contextlib.suppress(OSError):
        for name in os.listdir(SPARE_DIRECTORY):
            if name.startswith(_NOTE):
                with contextlib.suppress(OSError, ValueError):
                    _follow(f"{SPARE_DIRECTORY}/{name}", name.removeprefix(_NOTE))


def _follow(note: str, token: str) -> None:
    with open(os.open(note, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb", 0) as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(file.fileno()).st_uid == os.geteuid():
            path = os.fsdecode(os.read(file.fileno(), 4096))
            if os.path.basename(path) == _name(token):
                _discard(path)
            os.unlink(note)


def _name(token: str) -> str:
    return f".adx-upload.{token}.tmp"


def _discard(path: str) -> None:
    with contextlib.suppress(OSError):
        directories.remove(path)
