"""Frames on the channel between host and guest.

Options travel to the guest marshalled. The guest is untrusted, so only JSON and raw bytes come back.
"""

import struct

# Kinds of frame. A call's final reply carries its HTTP status in place of a kind.
CALL = 1  # To the guest: an operation and its options.
PIECE = 2  # Either way: part of a stream.
ACK = 3  # Either way: one piece was consumed.
CANCEL = 4  # To the guest: the caller has gone.
BUSY = 5  # To the host: background work began (a payload) or has all ended (none).

# Pieces that may be in flight on one stream, and their usual size. Their product bounds its memory.
WINDOW = 4
PIECE_BYTES = 2**20

# The first byte of a piece that goes to a terminal.
KEYS = b"k"
RESIZE = b"r"

_HEADER = struct.Struct("<QHI")
header = _HEADER.pack


def frame(call_id: int, kind: int, payload: bytes = b"") -> bytes:
    return header(call_id, kind, len(payload)) + payload


class Frames:
    """Cuts a byte stream into (call id, kind, payload)."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def pop(self) -> tuple[int, int, bytes] | None:
        buffer = self._buffer
        if len(buffer) < _HEADER.size:
            return None
        call_id, kind, size = _HEADER.unpack_from(buffer)
        end = _HEADER.size + size
        if len(buffer) < end:
            return None
        payload = bytes(memoryview(buffer)[_HEADER.size : end])
        del buffer[:end]
        return call_id, kind, payload
