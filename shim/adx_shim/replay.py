"""Request ids: the same id and request gets the first answer again, and the work runs once."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

# The official client retries within seconds; ten minutes also covers a person retrying by hand.
MAX_AGE_SECONDS = 600.0
# The official client gives every call an id, so these two bound what steady traffic costs.
MAX_ANSWERS = 10_000
MAX_BYTES = 64 * 2**20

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

    def __init__(self, size_of: Callable[[T], int] = lambda _: 0) -> None:
        self._size_of = size_of
        self._attempts: dict[Hashable, _Attempt[T]] = {}
        self._answered: OrderedDict[Hashable, tuple[float, int]] = OrderedDict()
        self._bytes = 0

    async def run(
        self, key: Hashable, request: bytes, work: Callable[[], Awaitable[T]], *, abandon: bool = False
    ) -> T:
        """Answer `request`, calling `work` only if `key` is new.

        The work outlives a caller that goes away, so that a retry finds its answer. With `abandon`
        it is cancelled once nobody waits.
        """
        self._evict()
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
        self._evict(room_for=size)
        self._answered[key] = (time.monotonic() + MAX_AGE_SECONDS, size)
        self._bytes += size

    def _evict(self, room_for: int | None = None) -> None:
        now = time.monotonic()
        while self._answered:
            key, (expires, size) = next(iter(self._answered.items()))
            crowded = room_for is not None and (
                len(self._answered) >= MAX_ANSWERS or self._bytes + room_for > MAX_BYTES
            )
            if expires > now and not crowded:
                break
            del self._answered[key], self._attempts[key]
            self._bytes -= size
