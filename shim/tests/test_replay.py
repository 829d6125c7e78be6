import asyncio
import functools
import weakref

import pytest

from adx_shim import limits
from adx_shim.replay import ReplayCache, ReplayConflict


class Work:
    """Counts its runs, and answers each with its number once released."""

    def __init__(self, held=False):
        self.runs = 0
        self.released = asyncio.Event()
        if not held:
            self.released.set()

    async def __call__(self):
        self.runs += 1
        number = self.runs
        await self.released.wait()
        return number


def ten_bytes(answer):
    return 10


def run_async(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


async def turns():
    for _ in range(5):
        await asyncio.sleep(0)


@run_async
async def test_duplicates_run_once_and_another_request_conflicts():
    cache, work = ReplayCache(ten_bytes), Work(held=True)
    racing = asyncio.gather(*(cache.run("a", b"1", work) for _ in range(5)))
    await turns()
    work.released.set()
    assert await racing == [1] * 5
    assert await cache.run("a", b"1", work) == 1
    assert await cache.run("b", b"1", work) == 2
    with pytest.raises(ReplayConflict):
        await cache.run("a", b"2", work)


@run_async
async def test_work_outlives_its_caller_unless_it_may_be_abandoned():
    for abandon, answer in ((False, 1), (True, 2)):
        cache, work = ReplayCache(ten_bytes), Work(held=True)
        caller = asyncio.ensure_future(cache.run("a", b"", work, abandon=abandon))
        await turns()
        caller.cancel()
        await turns()
        work.released.set()
        assert await cache.run("a", b"", work, abandon=abandon) == answer


@run_async
async def test_a_failure_does_not_use_up_the_id():
    async def fail():
        raise OSError

    cache = ReplayCache(ten_bytes)
    with pytest.raises(OSError, match=r"^$"):
        await cache.run("a", b"1", fail)
    assert await cache.run("a", b"2", Work()) == 1


@pytest.mark.parametrize(("limit", "value"), [("MAX_REPLAY_ANSWERS", 2), ("MAX_REPLAY_BYTES", 20)])
def test_the_oldest_answer_leaves_first(monkeypatch, limit, value):
    async def answers():
        cache, work = ReplayCache(ten_bytes), Work()
        return [await cache.run(key, b"", work) for key in "abcbca"]

    monkeypatch.setattr(limits, limit, value)
    assert asyncio.run(answers()) == [1, 2, 3, 2, 3, 4]


@run_async
async def test_old_answers_are_freed_with_no_further_request(monkeypatch):
    async def answer():
        return Work()

    monkeypatch.setattr(limits, "REPLAY_SECONDS", 0.01)
    cache = ReplayCache(ten_bytes)
    for key in "aab":
        kept = weakref.ref(await cache.run(key, b"", answer))
        await asyncio.sleep(0.03)
        await turns()
        assert kept() is None
