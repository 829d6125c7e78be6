"""Requests to a yr cluster, through the SDK's driver.

Every reach into the private parts of that driver is here, which is one reason for the SDK's pin.
"""

import asyncio
import contextlib
import signal
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

import yr
from yr.err_type import ErrorCode
from yr.exception import YRError
from yr.fnruntime import split_buffer

from adx_shim import disk, limits

T = TypeVar("T")

# The SDK's default is 400, and every answer needs the interpreter's lock anyway.
_HTTP_THREADS = 2
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.01, 1.0

# yr's error codes, of which the SDK's own enum lacks several.
# A rate limit, an instance in poor health or busy, and four kinds of broken connection.
_UNDELIVERED = {1005, 1009, 1021, 3001, 3002, 3004, 3006}
# Not found, exited, evicted.
_GONE = {1003, 1007, 1013}
# A bad parameter, or resources outside the cluster's bounds.
_INVALID = {1001, 1006}
# No room, or too many creates.
_EXHAUSTED = {1002, 1012}
# The SDK stops waiting for a checkpoint, a restore or a kill after 30 s, which cannot be changed.
_TIMED_OUT = 4002
# The SDK reports any HTTP error as an invalid parameter, even that of a proxy whose frontend restarts.
_HTTP_ERROR = "failed response status_code: "


class ClusterError(Exception):
    """yr's error, in its own words."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{message} (yr error {code})")
        self.undelivered = code in _UNDELIVERED or any(f"{_HTTP_ERROR}{s}" in message for s in ("5", "429"))
        self.timed_out = code == _TIMED_OUT
        self.gone = code in _GONE
        self.invalid = code in _INVALID and _HTTP_ERROR not in message
        self.exhausted = code in _EXHAUSTED


def start(address: str) -> None:
    # yr's own handlers would end the process at once, with no drain.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    # Results then come with the answer. Through the data system, each call would block the loop.
    yr.init(yr.Config(server_address=address, bypass_datasystem=True, http_ioc_threads_num=_HTTP_THREADS))
    for number, handler in handlers.items():
        signal.signal(number, handler)
        signal.siginterrupt(number, False)


def proxy_for(actor: Any, instance: str) -> Any:
    """A handle by the instance's id alone.

    `yr.get_instance` cannot find a restored instance, and unpickles a class that the sandbox supplies.
    """
    return yr.InstanceProxy(
        instance, actor.user_class_descriptor, actor.__user_class_methods__, actor.__base_cls__, "", False
    )


def forget(object_id: str) -> None:
    """The SDK never frees a result that bypassed the data system, nor the record of a create."""
    _native().decrease_global_reference([object_id])


async def invoke(method: Any, *arguments: object) -> bytes:
    """Call an actor's method once, and return its answer as it came, without deserialising it."""
    loop = asyncio.get_running_loop()
    answers: asyncio.Queue[bytes | Exception] = asyncio.Queue()

    def arrived(object_id: str, error: Any, buffer: Any) -> None:
        answer: bytes | Exception
        try:
            if error.error_code != ErrorCode.ERR_OK:
                raise ClusterError(error.error_code, error.msg)
            answer = bytes(split_buffer(buffer)[1])
        except Exception as failure:
            answer = failure
        with contextlib.suppress(RuntimeError):  # The loop closed first.
            loop.call_soon_threadsafe(answers.put_nowait, answer)
            loop.call_soon_threadsafe(forget, reference.id)

    with _translated():
        reference = method.invoke(*arguments)
    _native().get_async(reference.id, arrived)
    if isinstance(answer := await answers.get(), Exception):
        raise answer
    return answer


async def ask(call: Callable[..., T], *arguments: object) -> T:
    """Make one of the SDK's blocking calls."""
    with _translated():
        return await disk.in_thread(call, *arguments)


async def persist(
    attempt: Callable[[], Awaitable[T]],
    seconds: float = limits.CLUSTER_RETRY_SECONDS,
    on_failure: Callable[[], object] = lambda: None,
) -> T:
    """Repeat `attempt` while yr cannot deliver it, for up to `seconds` after the first failure."""
    pause, deadline = _FIRST_PAUSE_SECONDS, None
    while True:
        try:
            return await attempt()
        except ClusterError as error:
            deadline = deadline or time.monotonic() + seconds
            if not error.undelivered or time.monotonic() > deadline:
                raise
        on_failure()
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _native() -> Any:
    return yr.runtime_holder.global_runtime.get_runtime().libruntime


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except YRError as error:
        raise ClusterError(error.code, str(error)) from error
