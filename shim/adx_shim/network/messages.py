"""HTTP/1.1 over a stream, as a proxy needs it."""

import asyncio
import re
from collections.abc import Callable, Iterable

import h11

from adx_shim.network.streams import Stream

Fields = list[tuple[bytes, bytes]]

# Four times what common servers take.
MAX_HEAD_BYTES = 128 * 2**10
# One read can hold thousands of tiny chunks, which must not keep the event loop from other callers.
_EVENTS_PER_TURN = 32
_HOP_BY_HOP = frozenset(
    b"connection expect keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade".split()
)
_CONTROL = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]")


class Conversation:
    """One side of an HTTP connection."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], stream: Stream) -> None:
        self.state = h11.Connection(role, MAX_HEAD_BYTES)
        self.stream = stream
        self._events = 0

    async def receive(self, before_waiting: Callable[[], None] = lambda: None) -> h11.Event:
        self._events += 1
        if not self._events % _EVENTS_PER_TURN:
            await asyncio.sleep(0)
        while not isinstance(event := self.state.next_event(), h11.Event):
            before_waiting()
            self.state.receive_data(await self.stream.read())
        return event

    async def send(self, *events: h11.Event) -> None:
        await self.stream.write(b"".join([self.state.send(event) or b"" for event in events]))


def field(fields: Iterable[tuple[bytes, bytes]], name: bytes) -> bytes:
    """The values of a header, joined. Empty if it is absent."""
    return b", ".join([value for key, value in fields if key.lower() == name])


def end_to_end(fields: Fields, *, without: Iterable[bytes] = ()) -> Fields:
    """Leave out the headers that describe one connection."""
    named = {token.strip() for token in field(fields, b"connection").lower().split(b",")}
    # A length that is kept is checked against the body, so it is never dropped on a peer's word alone.
    dropped = _HOP_BY_HOP.union(named - {b"content-length", b"host"}, without)
    if field(fields, b"transfer-encoding"):
        dropped |= {b"content-length"}
    return [(name, _CONTROL.sub(b" ", value)) for name, value in fields if name.lower() not in dropped]


def upgrade_of(fields: Fields) -> bytes:
    """The protocol that a request asks to change to, if any."""
    return field(fields, b"upgrade") if b"upgrade" in field(fields, b"connection").lower() else b""
