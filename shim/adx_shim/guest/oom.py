"""Whom Linux kills when memory runs out: commands first, then their guest, and the service last."""

from __future__ import annotations

import contextlib
import os
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_GUEST, _COMMAND = b"500", b"1000"

_score = -1
_lock = threading.Lock()
_starting = 0


def rank_guest() -> None:
    """Call this before changing user, after which the file cannot be opened."""
    global _score
    with contextlib.suppress(OSError):
        _score = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    _count(0)


@contextlib.contextmanager
def ranking_commands() -> Iterator[None]:
    """A process inherits its score. One set afterwards would miss the children that it forks at once."""
    _count(1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _starting
    with _lock, contextlib.suppress(OSError):
        _starting += change
        os.write(_score, _COMMAND if _starting else _GUEST)
