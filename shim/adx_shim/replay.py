"""Request ids: the same id and request gets the first answer again, and the work runs once."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from adx_shim import limits

T = TypeVar("T")


class ReplayConflict(Exception):
    """The id was already used for a different request."""


@dataclass(slots=True)
class _Attempt(Generic[T]):
    digest: bytes
    outcome: asyncio.Future[T]
    waiters: int = 0


class ReplayCache(Generic[T]):
    """Keeps answers, oldest out first. Work that raises is not kept, so its retry runs afresh."""

    def __init__(self, size_of: Callable[[T], int]) -> None:
        self._size_of = size_of
        self._attempts: dict[Hashable, _Attempt[T]] = {}
        self._small, self._large = _Shelf(self._attempts.pop), _Shelf(self._attempts.pop)

    async def run(
        self, key: Hashable, request: bytes, work: Callable[[], Awaitable[T]], *, abandon: bool = False
    ) -> T:
        """Answer `request`, calling `work` only if `key` is new.

        The work outlives a caller that goes away, so that a retry finds its answer. With `abandon`
        it is harmless to repeat, and is cancelled once nobody waits.
        """
        digest = hashlib.sha256(request).digest()
        attempt = self._attempts.get(key)
        if attempt is None:
            attempt = self._attempts[key] = _Attempt(digest, asyncio.ensure_future(work()))
            attempt.outcome.add_done_callback(lambda outcome: self._settle(key, outcome))
        elif attempt.digest != digest:
            raise ReplayConflict("this request id was already used for a different request")
        attempt.waiters += 1
        try:
            return await asyncio.shield(attempt.outcome)
        finally:
            attempt.waiters -= 1
            if abandon and not attempt.waiters and attempt.outcome.cancel():
                del self._attempts[key]

    def _settle(self, key: Hashable, outcome: asyncio.Future[T]) -> None:
        failed = outcome.cancelled() or outcome.exception()
        attempt = self._attempts.get(key)
        if attempt is None or attempt.outcome is not outcome:
            return
        if failed:
            del self._attempts[key]
            return
        size = self._size_of(outcome.result())
        (self._large if size > limits.LARGE_ANSWER_BYTES else self._small).add(key, size)


class _Shelf:
    """The keys of answers that are kept, oldest out first. One that exceeds the limit is kept alone."""

    def __init__(self, forget: Callable[[Hashable], object]) -> None:
        self._forget = forget
        self._answered: OrderedDict[Hashable, tuple[float, int]] = OrderedDict()
        self._bytes = 0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, key: Hashable, size: int) -> None:
        self._evict(room_for=size)
        self._answered[key] = (time.monotonic() + limits.REPLAY_SECONDS, size)
        self._bytes += size
        if self._timer is None:
            self._expire()

    def _expire(self) -> None:
        """Runs by the clock, so that a shim which has gone quiet frees its answers too."""
        self._evict()
        self._timer = None
        if self._answered:
            expires, _ = next(iter(self._answered.values()))
            self._timer = asyncio.get_running_loop().call_later(expires - time.monotonic(), self._expire)

    def _evict(self, room_for: int | None = None) -> None:
        now = time.monotonic()
        while self._answered:
            key, (expires, size) = next(iter(self._answered.items()))
            crowded = room_for is not None and (
                len(self._answered) >= limits.MAX_REPLAY_ANSWERS
                or self._bytes + room_for > limits.MAX_REPLAY_BYTES
            )
            if expires > now and not crowded:
                break
            del self._answered[key]
            self._forget(key)
            self._bytes -= size
