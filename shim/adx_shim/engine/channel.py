"""The host's side of the channel to a guest.

Calls are tagged frames in one byte stream, which crosses yr in `exchange` calls. While answers are
due, one exchange listens; frames that wait together cross together. So a lone call costs one yr
call, and a slow call holds no thread and delays no other.
"""

import asyncio
import contextlib
import dataclasses
import functools
import itertools
import marshal
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol, Self

from adx_shim.engine import runtime
from adx_shim.engine.bundle import guest_bundle
from adx_shim.guest import wire

# Far below the 100 MiB that a cluster carries in one call.
MAX_EXCHANGE_BYTES = 4 * 2**20
# A guest that owes answers is pinged this often, and given up after this many silent rounds. The
# longest honest silence is encoding the largest answer, a few seconds on a busy machine.
PING_SECONDS = 4.0
MAX_SILENT_PINGS = 5
# A guest exits within milliseconds of losing its channel, unless it is stopped.
EXIT_PATIENCE_SECONDS = 2.0


class GuestFailed(Exception):
    """The guest could not start, or died."""


class GuestStopped(GuestFailed):
    """The guest was stopped on purpose."""


@dataclasses.dataclass(frozen=True)
class Launch:
    """How to start a guest. `python` None means the interpreter of the actor's own node."""

    wrapper: tuple[str, ...]
    python: str | None
    cwd: str
    env: Mapping[str, str]
    drop_to: int | None
    # More for `guest.main`.
    settings: Mapping[str, object] = dataclasses.field(default_factory=dict)


# The argument of `GuestActor.exchange`.
Order = tuple[int, bytes, int]


class Outcome(Protocol):
    def result(self) -> bytes: ...


class Link(Protocol):
    """The methods of `GuestActor`, called through yr."""

    @property
    def interrupted(self) -> bool:
        """Whether the actor is out of reach just now, so that silence is not its guest's fault."""

    async def start(self, wrapper: list[str], python: str | None, bundle: bytes, greeting: bytes) -> None: ...

    def exchange(self, order: Order, trace_id: str | None, done: Callable[[Outcome], None]) -> None:
        """`done` is called on the running loop, at the latest soon after `stop`."""

    async def stop(self, patience: float) -> str:
        """End the guest, and return its complaint. Never raises."""

    async def close(self) -> None:
        """Let go of the actor, once every exchange is done."""


class Reply(NamedTuple):
    """An HTTP status with a JSON body, or `wire.PIECE` with part of a stream."""

    status: int
    body: bytes


class Call:
    """One operation in the guest. Pieces may flow both ways before its final reply."""

    __slots__ = ("_credit", "_guest", "_id", "_replies", "_trace_id", "_waiters", "ended")

    def __init__(self, guest: "Guest", call_id: int, trace_id: str | None) -> None:
        self._guest = guest
        self._id = call_id
        self._trace_id = trace_id
        self._replies: deque[Reply] = deque()
        self._credit = wire.WINDOW
        self._waiters: list[asyncio.Future[None]] = []
        self.ended = False

    async def receive(self) -> Reply:
        while not self._replies:
            await self._change()
        reply = self._replies.popleft()
        if not self.ended:
            self.post(wire.ACK)
        return reply

    async def send(self, piece: bytes) -> None:
        """Wait for room, then send. A call that has ended drops the piece."""
        while not (self._credit or self.ended):
            await self._change()
        if not self.ended:
            self._credit -= 1
            self.post(wire.PIECE, piece)

    def close(self) -> None:
        """Tell the guest that nobody waits any more."""
        if self._guest._calls.pop(self._id, None):
            self.post(wire.CANCEL)

    def post(self, kind: int, payload: bytes = b"") -> None:
        self._guest._post(wire.frame(self._id, kind, payload), self._trace_id)

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind == wire.ACK:
            self._credit += 1
        else:
            self._replies.append(Reply(kind, payload))
            if kind != wire.PIECE:
                self.ended = True
                del self._guest._calls[self._id]
        self.wake()

    def wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()

    def _change(self) -> asyncio.Future[None]:
        self._guest.require_alive()
        waiter = self._guest._loop.create_future()
        self._waiters.append(waiter)
        return waiter


class Guest:
    """A running guest. `busy` says that a background command or a terminal is running in it."""

    def __init__(self, link: Link) -> None:
        self.busy = False
        self._link = link
        self._loop = asyncio.get_running_loop()
        self._calls: dict[int, Call] = {}
        self._call_ids = itertools.count(1)
        self._turns = itertools.count()
        self._outgoing: deque[tuple[str | None, bytes | memoryview]] = deque()
        self._incoming = wire.Frames()
        self._listening = self._writing = self._pump_due = self._watching = False
        self._exchanges = 0
        self._drained = asyncio.Event()
        self._silent_pings = 0
        self._end: tuple[type[GuestFailed], str] | None = None
        self._teardown: asyncio.Task[str] | None = None
        self._when_ended: list[Callable[[], None]] = []

    @classmethod
    async def start(cls, launch: Launch, link: Link) -> Self:
        """Have the actor start a guest, in place of any that it has, and wait until that answers."""
        settings = {"cwd": launch.cwd, "env": dict(launch.env), "drop_to": launch.drop_to}
        greeting = wire.frame(0, wire.CALL, marshal.dumps({**settings, **launch.settings}))
        guest = cls(link)
        try:
            await link.start(list(launch.wrapper), launch.python, guest_bundle(), greeting)
            await guest._await_first_answer()
        except BaseException:
            await guest.stop()
            raise
        return guest

    @property
    def alive(self) -> bool:
        return self._end is None

    def when_ended(self, callback: Callable[[], None]) -> None:
        """Call `callback` once the guest's last process has gone."""
        self._when_ended.append(callback)

    def require_alive(self) -> None:
        if self._end:
            raise self._end[0](self._end[1])

    async def call(
        self, operation: str, options: dict[str, Any] | None = None, trace_id: str | None = None
    ) -> Reply:
        """Run `module.function` of the guest package, with `options` as its keyword arguments."""
        call = self._open(operation, options or {}, trace_id)
        try:
            return await call.receive()
        finally:
            call.close()

    @contextlib.contextmanager
    def stream(self, operation: str, options: dict[str, Any], trace_id: str | None) -> Iterator[Call]:
        call = self._open(operation, options, trace_id)
        try:
            yield call
        finally:
            call.close()

    async def freeze(self) -> None:
        """Stop every process, and hold the guest's own writes, until `thaw`."""
        await self._control("lifecycle.freeze")

    async def thaw(self) -> None:
        await self._control("lifecycle.thaw")

    async def stop(self) -> None:
        """Fail the calls in flight, and end every process. The files stay."""
        await asyncio.shield(self._finish(GuestStopped, "the environment was stopped"))

    async def _await_first_answer(self) -> None:
        try:
            await self._control("lifecycle.ping")
        except GuestFailed as error:
            complaint = await asyncio.shield(self._finish(GuestFailed, "the guest did not start"))
            raise GuestFailed(complaint or str(error)) from error

    async def _control(self, operation: str) -> None:
        reply = await self.call(operation)
        if reply.status != 200:
            raise GuestFailed(reply.body.decode(errors="replace"))

    def _open(self, operation: str, options: dict[str, Any], trace_id: str | None) -> Call:
        self.require_alive()
        call_id = next(self._call_ids)
        call = self._calls[call_id] = Call(self, call_id, trace_id)
        call.post(wire.CALL, marshal.dumps((operation, options)))
        return call

    def _post(self, frame: bytes, trace_id: str | None) -> None:
        self._outgoing.append((trace_id, frame))
        self._pump_soon()

    def _pump_soon(self) -> None:
        if not self._pump_due:
            self._pump_due = True
            self._loop.call_soon(self._pump)

    def _pump(self) -> None:
        self._pump_due = False
        while self._end is None:
            listen = not self._listening and bool(self._calls or self.busy)
            write = not self._writing and bool(self._outgoing)
            if not (listen or write):
                return
            self._exchange(*(self._next_batch() if write else (None, b"")), listen)

    def _next_batch(self) -> tuple[str | None, bytes]:
        """Take the frames at the head of the queue that share a trace id, since a yr call has one."""
        trace_id, room, parts = self._outgoing[0][0], MAX_EXCHANGE_BYTES, []
        while room and self._outgoing and self._outgoing[0][0] == trace_id:
            part = self._outgoing.popleft()[1]
            if len(part) > room:
                self._outgoing.appendleft((trace_id, memoryview(part)[room:]))
                part = memoryview(part)[:room]
            parts.append(part)
            room -= len(part)
        return trace_id, b"".join(parts)

    def _exchange(self, trace_id: str | None, data: bytes, listen: bool) -> None:
        order = (next(self._turns) if data else 0, data, MAX_EXCHANGE_BYTES if listen else 0)
        try:
            self._link.exchange(order, trace_id, functools.partial(self._exchanged, listen))
        except Exception as error:
            self._finish(GuestFailed, f"yr refused the call: {runtime.cause(error)}")
            return
        self._exchanges += 1
        if listen:
            self._listening = True
        else:
            self._writing = True
        if not self._watching:
            self._watching = True
            self._loop.call_later(PING_SECONDS, self._watch)

    def _exchanged(self, listened: bool, outcome: Outcome) -> None:
        self._exchanges -= 1
        if self._end:
            if not self._exchanges:
                self._drained.set()
            return
        try:
            if listened:
                self._listening = False
                self._silent_pings = 0
                self._incoming.feed(outcome.result())
                while frame := self._incoming.pop():
                    self._route(*frame)
            else:
                self._writing = False
                outcome.result()
        except Exception as error:
            self._finish(
                GuestFailed, f"the environment's guest process died or was cut off: {runtime.cause(error)}"
            )
        if self._calls or self._outgoing or self.busy:
            self._pump_soon()

    def _route(self, call_id: int, kind: int, payload: bytes) -> None:
        if kind == wire.BUSY:
            self.busy = bool(payload)
        elif call := self._calls.get(call_id):
            call.deliver(kind, payload)

    def _watch(self) -> None:
        self._watching = self.alive and self._listening
        if not self._watching:
            return
        if self._silent_pings >= MAX_SILENT_PINGS:
            self._finish(GuestFailed, "the environment's guest process stopped answering")
            return
        if not self._link.interrupted:
            self._silent_pings += 1
            self._post(wire.frame(0, wire.CALL, marshal.dumps(("lifecycle.ping", {}))), None)
        self._loop.call_later(PING_SECONDS, self._watch)

    def _finish(self, kind: type[GuestFailed], reason: str) -> asyncio.Task[str]:
        if self._teardown is None:
            self._end = (kind, reason)
            self.busy = False
            self._outgoing.clear()
            for call in self._calls.values():
                call.wake()
            self._calls.clear()
            self._teardown = self._loop.create_task(self._tear_down())
        return self._teardown

    async def _tear_down(self) -> str:
        complaint = await self._link.stop(EXIT_PATIENCE_SECONDS)
        for callback in self._when_ended:
            callback()
        if self._exchanges:
            await self._drained.wait()
        await self._link.close()
        return complaint
