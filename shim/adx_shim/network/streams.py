"""A byte stream to a socket in an environment, and copying between two streams."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterator
from typing import Any, Protocol, TypeVar

import msgspec

from adx_shim.engine.channel import Call, Guest, GuestFailed
from adx_shim.guest import wire

T = TypeVar("T")


class Stream(Protocol):
    """Each method raises OSError once the connection is broken."""

    async def read(self) -> bytes:
        """Empty at the end."""

    async def write(self, data: bytes) -> None: ...

    async def end(self) -> None:
        """Say that nothing more will be written."""


class GuestStream:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._at_end = self._ended = False

    async def read(self) -> bytes:
        if self._at_end:
            return b""
        try:
            status, piece = await self._call.receive()
        except GuestFailed as error:
            raise ConnectionAbortedError(str(error)) from None
        self._at_end = status != wire.PIECE or not piece
        if status != wire.PIECE:
            raise ConnectionError(complaint(piece))
        return piece

    async def write(self, data: bytes) -> None:
        if self._call.ended:
            raise BrokenPipeError("the connection was closed")
        for start in range(0, len(data), wire.PIECE_BYTES):
            await self._send(data[start : start + wire.PIECE_BYTES])

    async def end(self) -> None:
        if not self._ended:
            self._ended = True
            await self._send(b"")

    async def _send(self, piece: bytes) -> None:
        try:
            await self._call.send(piece)
        except GuestFailed as error:
            raise ConnectionAbortedError(str(error)) from None


class _Complaint(msgspec.Struct):
    error: str = "the connection was closed"


def complaint(reply: bytes) -> str:
    return msgspec.json.decode(reply, type=_Complaint).error


@contextlib.contextmanager
def connect(guest: Guest, port: int, trace_id: str | None) -> Iterator[GuestStream]:
    """Unless the stream was ended, leaving the block resets the connection."""
    with guest.stream("network.connect", {"port": port}, trace_id) as call:
        yield GuestStream(call)


@contextlib.contextmanager
def adopt(guest: Guest, number: int) -> Iterator[GuestStream]:
    with guest.stream("network.adopt", {"number": number}, None) as call:
        yield GuestStream(call)


async def splice(caller: Stream, server: Stream) -> None:
    """Copy both ways until both have ended, or either has broken."""
    with beside(_copy(caller, server, patient=True)) as asking, beside(_copy(server, caller)) as answering:
        await asyncio.wait([asking, answering], return_when=asyncio.FIRST_EXCEPTION)


async def _copy(source: Stream, sink: Stream, patient: bool = False) -> None:
    while data := await source.read():
        try:
            await sink.write(data)
        except OSError:
            if patient:  # A server may answer and close before it has read everything.
                return
            raise
    await sink.end()


@contextlib.contextmanager
def beside(work: Coroutine[Any, Any, T]) -> Iterator[asyncio.Task[T]]:
    """Run `work` for no longer than the block. Its failure counts only where the block awaits it."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())


async def first_of(one: Coroutine[Any, Any, T], other: Coroutine[Any, Any, T]) -> T:
    with beside(one) as first, beside(other) as second:
        await asyncio.wait([first, second], return_when=asyncio.FIRST_COMPLETED)
        return (first if first.done() else second).result()
