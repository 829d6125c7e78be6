"""Sockets on the environment's loopback, each carried by one call.

An empty piece ends one direction. No socket has a thread, since threads count against the
environment's limit on processes: the thread that reads the channel writes, and one poller does the rest.
"""

from __future__ import annotations

import _thread
import contextlib
import functools
import itertools
import select
import socket
import struct
import time
from collections import deque

from . import wire
from .server import Call, Failure, describe

# With the window, this bounds what one socket can hold up.
READ_BYTES = 256 * 2**10
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)

_lock = _thread.allocate_lock()
_polled: dict[int, _Polled] = {}
_accepted: dict[int, socket.socket] = {}
_numbers = itertools.count(1)


def connect(call: Call, port: int) -> None:
    # Many servers that listen on "localhost" take only one of the two.
    _Connection(call, None, [(socket.AF_INET6, ("::1", port)), (socket.AF_INET, ("127.0.0.1", port))])


def listen(call: Call, port: int) -> None:
    """Send an empty piece once the port is open, and then a number for each caller, for `adopt`."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
    except OSError as error:
        raise Failure(409, describe(error)) from None
    listener.setblocking(False)
    _Listener(call, listener)


def adopt(call: Call, number: int) -> None:
    _Connection(call, _accepted.pop(number), [])


@functools.cache
def _poller() -> select.epoll:
    poller = select.epoll()

    def poll() -> None:
        while True:
            for descriptor, _ in poller.poll():
                with _lock:
                    if polled := _polled.get(descriptor):
                        polled.advance()

    _thread.start_new_thread(poll, ())
    return poller


class _Polled(Call):
    """Takes the place of the call that opened it. Its state is guarded by `_lock`."""

    socket: socket.socket

    def __init__(self, call: Call) -> None:
        super().__init__(call.server, call.id)
        _poller()  # If no thread can be started, the call fails here.
        self.server.calls[self.id] = self
        self.reading = False
        self._room = wire.WINDOW
        self._events = 0

    def advance(self) -> None:
        """Do what can be done without waiting, and have the poller wait for the rest."""
        raise NotImplementedError

    def deliver(self, kind: int, payload: bytes) -> None:
        with _lock:
            if not self.answered:
                self._take(kind, payload)
                self.advance()

    def _take(self, kind: int, payload: bytes) -> None:
        if kind == wire.ACK:
            self._room += 1
        else:
            self.cancelled = True

    def _pass_on(self, piece: bytes) -> None:
        self._room -= 1
        self.server.write(self.id, wire.PIECE, piece)

    def _await(self, events: int) -> None:
        if events == self._events:
            return
        descriptor = self.socket.fileno()
        if not events:  # A socket that stayed registered would report a hang-up without end.
            _poller().unregister(descriptor)
            del _polled[descriptor]
        elif self._events:
            _poller().modify(descriptor, events)
        else:
            _polled[descriptor] = self
            _poller().register(descriptor, events)
        self._events = events

    def _end(self, error: OSError | None = None) -> None:
        self._await(0)
        self.socket.close()
        self.answer(*(({"error": describe(error)}, 502) if error else (b"{}", 200)))


class _Listener(_Polled):
    def __init__(self, call: Call, listener: socket.socket) -> None:
        super().__init__(call)
        self.socket = listener
        with _lock:
            self._pass_on(b"")
            self.advance()

    def advance(self) -> None:
        if self.cancelled:
            return self._end()
        while self._room:
            try:
                caller = self.socket.accept()[0]
            except BlockingIOError:
                break
            except OSError:  # Out of descriptors or memory. The caller stays in the backlog.
                time.sleep(0.01)
                break
            _accepted[number := next(_numbers)] = caller
            self._pass_on(b"%d" % number)
        return self._await(select.EPOLLIN if self._room else 0)


class _Connection(_Polled):
    def __init__(
        self, call: Call, accepted: socket.socket | None, addresses: list[tuple[int, tuple[str, int]]]
    ) -> None:
        super().__init__(call)
        self._addresses = addresses
        self._unwritten: deque[memoryview] = deque()
        self._written = 0
        self._host_ended = self._read_ended = self._write_ended = False
        with _lock:
            self._use(accepted or self._dial())
            self.advance()

    def advance(self) -> None:
        if self.cancelled and not self._host_ended:
            # What was sent is incomplete, and a plain close could pass for its end.
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            return self._end()
        try:
            self._write()
            self._read()
        except OSError as error:
            if isinstance(error, ConnectionRefusedError) and self._addresses:
                with contextlib.suppress(OSError):  # There may be no IPv6.
                    other = self._dial()
                    self._await(0)
                    self.socket.close()
                    self._use(other)
                    return self.advance()
            return self._end(error)
        if self._write_ended and (self._read_ended or self.cancelled):
            return self._end()
        return self._await(select.EPOLLIN * self._wants_more() | select.EPOLLOUT * bool(self._unwritten))

    def _take(self, kind: int, payload: bytes) -> None:
        if kind == wire.PIECE:
            self._unwritten.append(memoryview(payload))
            self._host_ended = not payload
        else:
            super()._take(kind, payload)

    def _dial(self) -> socket.socket:
        """Begin to connect. A refusal shows at the first read or write."""
        family, address = self._addresses.pop()
        dialled = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            dialled.connect(address)
        except BlockingIOError:
            pass
        except OSError:
            dialled.close()
            raise
        return dialled

    def _use(self, connected: socket.socket) -> None:
        self.socket = connected
        connected.setblocking(False)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _write(self) -> None:
        while self._unwritten:
            piece = self._unwritten[0]
            try:
                if not piece:
                    self._write_ended = True
                    with contextlib.suppress(OSError):
                        self.socket.shutdown(socket.SHUT_WR)
                elif not self._write_ended and (rest := piece[self.socket.send(piece) :]):
                    self._unwritten[0] = rest
                    return
            except BlockingIOError:
                return
            except (BrokenPipeError, ConnectionResetError):
                self._write_ended = True  # Its answer, perhaps the reason, may still wait to be read.
            self._unwritten.popleft()
            self._written += 1
            # In pairs, so that a short request costs no yr call for its acknowledgement.
            if not self._written % 2:
                self.server.write(self.id, wire.ACK, flush=False)
                self.server.write(self.id, wire.ACK)

    def _wants_more(self) -> bool:
        return bool(self._room) and not (self._read_ended or self.cancelled)

    def _read(self) -> None:
        while self._wants_more():
            try:
                piece = self.socket.recv(READ_BYTES)
            except BlockingIOError:
                return
            self._read_ended = not piece
            self._pass_on(piece)
