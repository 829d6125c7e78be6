"""Reads frames and runs operations.

An operation is a function `(call, **options)` in a module of this package. It starts on the thread
that reads the channel, so quick ones cost no thread switch and their replies leave together. Before
anything slow it calls `call.detach()`, and another thread takes over the reading. One that returns
None has answered already, or will later.
"""

from __future__ import annotations

import _thread
import contextlib
import functools
import marshal
import os
import sys
import threading
from _queue import SimpleQueue

from . import limits, repairs, wire

TYPE_CHECKING = False  # Importing typing would slow every start.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    Json = dict[str, Any]


class Cancelled(Exception):
    """The caller has gone."""


class Failure(Exception):
    """Ends an operation with an error body."""

    def __init__(self, status: int, /, error: str, **fields: object) -> None:
        self.status = status
        self.body = {**fields, "error": error}


def describe(error: Exception) -> str:
    """Word an error as execd does."""
    if isinstance(error, OSError) and error.errno:
        return f"{os.strerror(error.errno)} (os error {error.errno})"
    return str(error)


class Call:
    def __init__(self, server: Server, call_id: int) -> None:
        self.server = server
        self.id = call_id
        self.reading = True
        self.answered = False
        self.streaming = False
        self.cancelled = False
        self.on_cancel: Callable[[], object] | None = None
        self.pieces: SimpleQueue[bytes] = SimpleQueue()
        self.acks: SimpleQueue[None] = SimpleQueue()
        self._credit = wire.WINDOW

    def detach(self) -> None:
        if self.reading:
            self.server.hand_over()
            self.reading = False

    def answer(self, body: Json | bytes, status: int = 200) -> None:
        """Send the final reply. An operation that goes on working calls this; others just return."""
        if not self.answered:
            if not self.cancelled:
                payload = body if isinstance(body, bytes) else encode(body)
                self.server.write(self.id, status, payload, flush=not self.reading)
            self.answered = True
            self.server.calls.pop(self.id, None)

    def send(self, piece: bytes) -> None:
        """Send part of a stream, waiting while the host is behind."""
        if self._credit:
            self._credit -= 1
        elif not self.cancelled:
            self.detach()
            self.acks.get()
        self.check()
        self.streaming = True
        self.server.write(self.id, wire.PIECE, piece, flush=not self.reading)

    def answer_in_parts(self, parts: Iterable[bytes]) -> None:
        """Answer with the JSON that `parts` add up to. A large one streams, so its status must be 200."""
        waiting, size = [], 0
        for part in parts:
            waiting.append(part)
            size += len(part)
            if size >= wire.PIECE_BYTES // 2:
                self.send(b"".join(waiting))
                waiting, size = [], 0
        self.answer(b"".join(waiting))

    def data(self, first: bytes, more: int) -> Iterator[bytes]:
        """An argument whose first bytes came with the call, and of which `more` follow as a stream."""
        yield first
        if more:
            yield from iter(self.receive, b"")

    def receive(self) -> bytes:
        """Wait for the next piece. An empty one ends the stream."""
        self.detach()
        piece = self.pieces.get()
        self.check()
        if piece:
            self.server.write(self.id, wire.ACK)
        return piece

    def deliver(self, kind: int, payload: bytes) -> None:
        """Take a frame from the host. This runs on the thread that reads, so it must not wait."""
        if kind == wire.PIECE:
            self.pieces.put(payload)
        elif kind == wire.ACK:
            self.acks.put(None)
        else:
            self.cancel()

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    def cancel(self) -> None:
        self.cancelled = True
        self.pieces.put(b"")
        self.acks.put(None)
        if self.on_cancel:
            self.on_cancel()


class Server:
    def __init__(self, channel: int) -> None:
        self.calls: dict[int, Call] = {}
        self.cwd = "."
        self._channel = channel
        self._frames = wire.Frames()
        self._unsent: list[bytes] = []
        self._write_lock = threading.RLock()
        self._idle: list[_thread.LockType] = []
        self._background = 0

    def write(self, call_id: int, kind: int, payload: bytes = b"", *, flush: bool = True) -> None:
        with self._write_lock:
            self._unsent.append(wire.header(call_id, kind, len(payload)))
            if large := len(payload) > limits.QUICK_BYTES:  # It goes alone, or joining would copy it.
                self._flush()
            self._unsent.append(payload)
            if flush or large:
                self._flush()

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Mark work that keeps the environment from counting as idle."""
        self._count_background(1)
        try:
            yield
        finally:
            self._count_background(-1)

    def hand_over(self) -> None:
        """Have another thread read the channel."""
        self.keep_thread_ready()
        turn = self._idle.pop()
        with contextlib.suppress(Failure):  # One for a pause or a listing, should the limit be reached.
            self.keep_thread_ready()
        turn.release()

    def keep_thread_ready(self) -> None:
        """Make sure that the next `hand_over` cannot fail. Threads count toward the limit on processes."""
        if not self._idle:
            turn = _thread.allocate_lock()
            turn.acquire()
            try:
                _thread.start_new_thread(self._work, (turn,))
            except RuntimeError:
                message = (
                    "the environment has reached its limit on processes or memory; end some of its commands"
                )
                raise Failure(429, message, error_code="RESOURCE_EXHAUSTED") from None
            self._idle.append(turn)

    def next_frame(self) -> tuple[int, int, bytes]:
        while not (frame := self._frames.pop()):
            if self._unsent:
                with self._write_lock:
                    self._flush()
            try:
                data = os.read(self._channel, 120 * 2**10)
            except OSError:
                data = b""
            if not data:
                os._exit(0)  # The kernel, or the keeper, now ends every other process.
            self._frames.feed(data)
        return frame

    def _count_background(self, change: int) -> None:
        with self._write_lock:
            self._background += change
            if self._background == max(change, 0):
                self.write(0, wire.BUSY, b"1" if self._background else b"", flush=change < 0)

    def _flush(self) -> None:
        data = memoryview(b"".join(self._unsent))
        self._unsent.clear()
        try:
            while data:
                data = data[os.write(self._channel, data) :]
        except OSError:
            os._exit(0)

    def _work(self, turn: _thread.LockType) -> None:
        while True:
            turn.acquire()
            while self._serve_frame():
                pass
            if len(self._idle) >= limits.MAX_IDLE_THREADS:
                return
            self._idle.append(turn)

    def _serve_frame(self) -> bool:
        """Handle one frame, and say whether this thread is still the one that reads."""
        call_id, kind, payload = self.next_frame()
        if kind == wire.CALL:
            return self._run(Call(self, call_id), payload)
        if call := self.calls.get(call_id):
            call.deliver(kind, payload)
        return True

    def _run(self, call: Call, request: bytes) -> bool:
        self.calls[call.id] = call
        try:
            name, options = marshal.loads(request)
            repairs.before_call(self.cwd, options)
            try:
                if (result := _operation(name)(call, **options)) is not None:
                    call.answer(result)
            except Failure as failure:
                call.answer(failure.body, failure.status)
        except Cancelled:
            pass
        except Exception as error:
            # Written by hand, since the failure may be that nothing can be imported any more.
            text = ascii(error).replace("\\", "\\\\").replace('"', "'")
            call.answer(f'{{"error":"the guest failed: {text}"}}'.encode(), 500)
        if call.cancelled:
            self.calls.pop(call.id, None)
        return call.reading


@functools.cache
def _operation(name: str) -> Callable[..., Json | bytes | None]:
    """Import on first use, so that an environment starts fast and stays small while idle."""
    module, function = f"{__package__}.{name}".rsplit(".", 1)
    __import__(module)
    return getattr(sys.modules[module], function)  # type: ignore[no-any-return]


@functools.cache
def _encoder() -> Callable[[object], str]:
    import json

    return json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode(body: object) -> bytes:
    return _encoder()(body).encode()
